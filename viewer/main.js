/** Starts the viewer, and redraws whatever a change touches. */

import { readAddress, writeAddress } from "#address";
import { axisOf, OWN } from "#axis";
import { follow } from "#chain";
import { byId, fill, setText } from "#dom";
import { drawFlames } from "#flame";
import { counted } from "#format";
import { applyKeys, listen } from "#input";
import { showLegend } from "#legend";
import { model, names } from "#model";
import { markSelected, showFindings } from "#panel";
import { showRange } from "#range";
import { arrange, revealChain } from "#rows";
import { drawOverview, drawRuler } from "#ruler";
import { improve, loadModel, offline, server } from "#source";
import { announce, changes, setAxis, setWait, showAll, state } from "#state";
import { showSteps } from "#steps";
import { applyTheme } from "#theme";
import { drawTimeline, keysInView, selection } from "#timeline";

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const [filter, sort, axis, shape] = ["filter", "sort", "axis", "shape"].map(
  (id) => /** @type {HTMLInputElement} */ (byId(id)),
);

let frameDue = false;
let fetching = false;
/** How many answers the panels wait for. */
let pending = 0;
/** Runs while the view is moving. */
let restTimer = 0;
/** Ends when the selected wait has been followed and shown. */
let following = Promise.resolve();

function requestFrame() {
  if (!frameDue) requestAnimationFrame(drawFrame);
  frameDue = true;
}

/**
 * A lost server has its banner; any other error is a fault of the page.
 * @param {Error} error
 */
function fail(error) {
  byId("lost").hidden = !server.lost;
  if (!server.lost) throw error;
}

/** @param {Promise<unknown>} work */
async function track(work) {
  pending++;
  await work.catch(fail).finally(() => {
    pending--;
    requestFrame();
  });
}

function fetchDetail() {
  if (fetching) return;
  const pixel = (state.to - state.from) / byId("plot").clientWidth;
  const work = improve(state.axis, keysInView(), state.from, state.to, pixel, restTimer !== 0);
  fetching = work !== null;
  if (work) track(work.finally(() => (fetching = false)));
}

function drawFrame() {
  frameDue = false;
  applyKeys();
  fetchDetail();
  const coarse = drawTimeline(offline || server.lost || !(fetching || restTimer));
  drawOverview();
  drawRuler(selection());

  let status = state.notice;
  if (model.progress < 1) status ||= `Reading the trace: ${Math.floor(model.progress * 100)}%`;
  const remedy = offline ? "treadle view FILE has every span." : "Zoom in for each span.";
  if (coarse) status ||= `Hatched: shares only. ${server.lost ? "" : remedy}`;
  setText("status", status);
  byId("lost").hidden = !server.lost;
  const reading = model.progress < 1 && !server.lost;
  byId("plot").setAttribute("aria-busy", `${pending > 0 || restTimer !== 0 || reading}`);
}

function showModel() {
  document.title = `${model.title} · treadle`;
  byId("command").textContent = byId("command").title = model.command || model.title;
  byId("facts").textContent = [
    OWN.amount(model.end - model.start),
    counted(model.threads, "thread"),
    counted(model.events, "event"),
  ].join(" · ");
  setText("restart", `treadle view ${model.title}`);

  const options = model.tickMaps.map(({ gil }, _, all) => {
    const { title, process } = names.resources[gil];
    const whose = all.length > 1 ? ` of ${names.processes[process].title}, ${title}` : "";
    return new Option(`Ticks${whose}`, `${gil}`);
  });
  fill(axis, new Option("Time", "0"), ...options).hidden = !options.length;
  document.querySelector("aside")?.classList.toggle("ticks", OWN.inTicks);
  showLegend();
  showFindings();
}

async function showChain() {
  const { wait } = state;
  markSelected();
  const chain = wait && (await follow(wait).finally(() => (state.chain = null)));
  if (state.wait !== wait) return;
  state.chain = chain;
  arrange();
  showSteps();
  revealChain();
}

function rest() {
  restTimer = 0;
  if (pending && !fetching) announce("view");
  else writeAddress();
  requestFrame();
}

/**
 * A menu that the mouse chose from gives the keys back to the picture; under the keys it stays.
 * @param {HTMLInputElement} menu
 * @param {(value: string) => void} choose
 */
function onChoice(menu, choose) {
  let byMouse = false;
  menu.addEventListener("pointerdown", () => (byMouse = true));
  menu.addEventListener("keydown", () => (byMouse = false));
  menu.onchange = () => {
    if (byMouse) menu.blur();
    choose(menu.value);
  };
}

function connectControls() {
  const isDark = () => (state.theme ? state.theme === "dark" : systemDark.matches);
  changes.addEventListener("theme", () => applyTheme(isDark()));
  systemDark.onchange = () => announce("theme");
  byId("theme").onclick = () => {
    state.theme = isDark() ? "light" : "dark";
    announce("theme");
  };
  filter.oninput = () => {
    state.filter = filter.value;
    announce("rows");
  };
  onChoice(sort, (value) => {
    state.sort = value;
    announce("rows");
  });
  onChoice(shape, (value) => {
    state.shape = value;
    announce("flames");
  });
  onChoice(axis, (value) => setAxis(axisOf(Number(value))));
  byId("search").oninput = drawFlames;
  byId("reset").onclick = showAll;
  byId("scroller").onscroll = () => announce("view");
}

/** @param {string} hash */
async function open(hash) {
  const restoreScroll = await readAddress(hash);
  await following;
  if (hash.includes("scroll=")) restoreScroll();
}

function connect() {
  changes.addEventListener("view", () => {
    requestFrame();
    clearTimeout(restTimer);
    restTimer = setTimeout(rest, 200);
  });
  changes.addEventListener("rows", () => {
    [filter.value, sort.value, axis.value] = [state.filter, state.sort, `${state.axis.gil}`];
    arrange();
  });
  changes.addEventListener("wait", () => (following = track(showChain())));
  changes.addEventListener("range", () => track(showRange()));
  changes.addEventListener("flames", drawFlames);
  addEventListener("resize", () => announce("rows"));
  addEventListener("hashchange", () => track(open(location.hash)));
  connectControls();
  listen();
}

async function readOn() {
  // Each answer takes the server from its reading, so slow ones are asked for less often.
  for (let pause = 400; model.progress < 1;) {
    await new Promise((resume) => setTimeout(resume, pause));
    const asked = performance.now();
    await loadModel();
    pause = Math.min(400 + 6 * (performance.now() - asked), 3000);
    showModel();
    announce("rows");
  }
}

async function start() {
  const opened = location.hash;
  await loadModel();
  connect();
  showModel();
  await track(open(opened));
  if (model.progress < 1) {
    writeAddress();
    const early = location.hash;
    await readOn();
    // The address may name a wait or an axis that only exists now.
    writeAddress();
    await track(open(location.hash === early ? opened : location.hash));
  }
  // Nothing else matters in a program that hangs.
  const [worst] = model.figures?.findings ?? [];
  if (worst?.kind === "deadlock" && !opened) setWait(worst.instance);
}

start().catch(fail);
