/** Starts the viewer, and redraws whatever a change touches. */

import { byId, element, fill, styled } from "#dom";
import { amount, counted } from "#format";
import { applyKeys, listen } from "#input";
import { COLLECT, GAP, OFF_CPU, REQUESTS, RUN, RUNNABLE } from "#lane";
import { CPUS, model } from "#model";
import { showFindings, showFocus, showRange } from "#panel";
import { arrange, gilTitle } from "#rows";
import { drawOverview, drawRuler } from "#ruler";
import { improve, loadModel, offline } from "#source";
import { announce, changes, readAddress, setAxis, showAll, state, writeAddress } from "#state";
import { applyTheme } from "#theme";
import { drawTimeline, keysInView, revealStall, selection } from "#timeline";

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const [filter, sort, axis] = ["filter", "sort", "axis"].map(
  (id) => /** @type {HTMLInputElement} */ (byId(id)),
);

let frameDue = false;
let fetching = false;
let failure = "";
/** Runs while the view is moving. */
let restTimer = 0;

function requestFrame() {
  if (!frameDue) requestAnimationFrame(drawFrame);
  frameDue = true;
}

/** @param {Error} error */
function fail(error) {
  failure = `treadle view does not answer (${error.message}). Start it again for more detail.`;
  byId("status").textContent = failure;
}

function fetchDetail() {
  if (fetching || failure) return;
  const pixel = (state.to - state.from) / byId("plot").clientWidth;
  const work = improve(state.axis, keysInView(), state.from, state.to, pixel, restTimer !== 0);
  fetching = work !== null;
  work?.catch(fail).then(() => {
    fetching = false;
    requestFrame();
  });
}

function drawFrame() {
  frameDue = false;
  applyKeys();
  fetchDetail();
  const coarse = drawTimeline(offline || !(fetching || restTimer));
  drawOverview();
  drawRuler(selection());

  let status = failure;
  if (model.progress < 1) status ||= `Reading the trace: ${Math.floor(model.progress * 100)}%`;
  if (coarse)
    status ||= `Hatched: shares only. ${offline ? "treadle view FILE has every span." : "Zoom in for each span."}`;
  if (byId("status").textContent !== status) byId("status").textContent = status;
  byId("plot").ariaBusy = `${fetching || restTimer !== 0 || model.progress < 1}`;
}

function showLegend() {
  /** @type {[string, string, string, number?][]} words, colour, shape, and the lane it needs */
  const entries = [
    ["Holding the GIL", "hold", "i"],
    ["Waiting for it", "wait", "i"],
    ["Released", "released", "i"],
    ["Holding, off the CPU", "off-cpu", "i", OFF_CPU],
    ["Collector", "collect", "i.thin", COLLECT],
    ["Drop request", "ink", "i.request", REQUESTS],
    ["Stall too thin to see", "alarm", "i.stall"],
    ["On a CPU", "running", "i.thin", RUN],
    ["Waiting for a CPU", "runnable", "i.thin", RUNNABLE],
    ["Events lost", "page", "i.hatch", GAP],
  ];
  if (model.cpuGaps.length) entries.push(["No switch records", "page", "i.hatch"]);
  const used = entries.filter(([, , , kind]) => !kind || model.laneKinds.includes(kind));
  fill(
    byId("legend"),
    ...used.map(([words, colour, shape]) =>
      element("span", styled(element(shape), { backgroundColor: `var(--${colour})` }), words),
    ),
  );
}

function showModel() {
  const threads = new Set(model.rows.filter(([gil, id]) => id && gil !== CPUS).map(([, id]) => id));
  document.title = `${model.title} · treadle`;
  byId("command").textContent = byId("command").title = model.command || model.title;
  byId("facts").textContent = [
    amount(model.end - model.start, model.ticksOnly),
    counted(threads.size, "thread"),
    counted(model.events, "event"),
  ].join(" · ");

  const ticking = [...model.gils.keys()].filter((id) => model.gils[id].ticks.length);
  const named = (/** @type {number} */ id) =>
    ticking.length > 1 ? `Ticks of ${gilTitle(id)}, GIL ${id}` : "Ticks";
  fill(axis, new Option("Time", "0"), ...ticking.map((id) => new Option(named(id), `${id}`)));
  axis.hidden = !ticking.length;
  document.querySelector("aside")?.classList.toggle("ticks", model.ticksOnly);
  showLegend();
  showFindings();
}

function rest() {
  restTimer = 0;
  writeAddress();
  requestFrame();
}

function connect() {
  const isDark = () => (state.theme ? state.theme === "dark" : systemDark.matches);
  changes.addEventListener("view", () => {
    requestFrame();
    clearTimeout(restTimer);
    restTimer = setTimeout(rest, 200);
  });
  changes.addEventListener("rows", () => {
    [filter.value, sort.value, axis.value] = [state.filter, state.sort, `${state.axis}`];
    arrange();
  });
  changes.addEventListener("stall", () => {
    arrange();
    showFocus();
    revealStall();
  });
  changes.addEventListener("range", () => showRange().catch(fail));
  changes.addEventListener("theme", () => applyTheme(isDark()));

  filter.oninput = sort.onchange = () => {
    [state.filter, state.sort] = [filter.value, sort.value];
    sort.blur();
    announce("rows");
  };
  axis.onchange = () => {
    axis.blur();
    setAxis(Number(axis.value));
  };
  byId("reset").onclick = showAll;
  byId("theme").onclick = () => {
    state.theme = isDark() ? "light" : "dark";
    announce("theme");
  };
  systemDark.onchange = () => announce("theme");
  byId("scroller").onscroll = requestFrame;
  addEventListener("resize", () => announce("rows"));
  addEventListener("hashchange", () => readAddress(location.hash));
  listen();
}

async function start() {
  const opened = location.hash;
  await loadModel();
  connect();
  showModel();
  readAddress(opened);
  writeAddress();

  const early = location.hash;
  // Each answer takes the server from its reading, so slow ones are asked for less often.
  for (let pause = 400; model.progress < 1;) {
    await new Promise((resume) => setTimeout(resume, pause));
    const asked = performance.now();
    await loadModel();
    pause = Math.min(400 + 6 * (performance.now() - asked), 3000);
    showModel();
    announce("rows");
    if (model.progress < 1) continue;
    // The address may name a stall or an axis that only exists now.
    writeAddress();
    readAddress(location.hash === early ? opened : location.hash);
  }
}

start().catch(fail);
