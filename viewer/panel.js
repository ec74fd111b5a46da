/** The side panel: notes, findings, stalls, blame, and whatever is selected. */

import { button, byId, chip, element, fill, styled } from "#dom";
import { showFlames } from "#flame";
import { amount, count, exact, share } from "#format";
import { framesOf, model, place, siteOf, threadName } from "#model";
import { measure } from "#source";
import { setRange, setStall, showAll, showStall, showStretch, state } from "#state";
import { threadColour } from "#theme";

/** @import {Figures, Finding, Stall, Totals} from "#model" */

/** @param {number} value */
const length = (value) => amount(value, model.ticksOnly);

/**
 * The first few items, and a button for the rest.
 * @template T
 * @param {T[]} items
 * @param {number} few
 * @param {(item: T) => HTMLElement} make
 * @returns {HTMLElement[]}
 */
function shortList(items, few, make) {
  const shown = items.slice(0, few).map(make);
  if (items.length <= few) return shown;
  const reveal = () => {
    shown[few - 1].after(...items.slice(few).map(make));
    more.remove();
  };
  const more = button(".more", reveal, `${count(items.length - few)} more`);
  return [...shown, more];
}

/**
 * Only the first card's advice starts out whole, so that the stalls stay in sight.
 * @param {Finding} finding
 * @param {number} rank
 */
function findingCard({ kind, text, advice, start, end }, rank) {
  const show = () => {
    const overlap = (/** @type {Stall} */ stall) =>
      Math.min(stall.start + stall.wait, end) - Math.max(stall.start, start);
    const stall = model.figures?.stalls.find(
      (each) => overlap(each) > Math.max(each.wait, end - start) / 2,
    );
    if (end > start) showStretch(start, end);
    else showAll();
    setStall(stall ?? null);
    card.ariaExpanded = "true";
  };
  const card = button(
    ".finding",
    show,
    element("b", kind),
    element("p", text),
    element("p.advice", advice),
  );
  card.ariaExpanded = `${rank === 0}`;
  return card;
}

/** @type {WeakMap<Element, Stall>} */
const stallOfItem = new WeakMap();

/**
 * @param {Stall} stall
 * @param {number} longest
 */
function stallItem(stall, longest) {
  const where = stall.holderStack ? ` at ${place(siteOf(stall.holderStack))}` : "";
  const partly = stall.held < stall.wait * 0.75 ? `${share(stall.held, stall.wait)} ` : "";
  const item = button(
    ".item",
    () => showStall(stall),
    element("b", length(stall.wait)),
    element("span.cut", threadName(stall.thread)),
    meter(stall.wait / longest),
    element(
      "small.cut",
      stall.holder ? `${partly}behind ${threadName(stall.holder)}${where}` : "holder unknown",
    ),
  );
  stallOfItem.set(item, stall);
  return item;
}

/** @param {number} part */
const meter = (part) => styled(element("i.meter"), { width: `${part * 100}%` });

/**
 * @param {Figures | null} figures
 * @param {string} scope
 */
function showRanked(figures, scope) {
  const { stalls = [], blame = [], wait: total = 0 } = figures ?? {};
  const lines = blame.filter(({ stack }) => stack);
  fill(
    byId("stalls"),
    stalls.length > 0 && element("h2", "Longest stalls", element("small", scope)),
    ...shortList(stalls, 6, (stall) => stallItem(stall, stalls[0].wait)),
  );
  fill(
    byId("blame"),
    lines.length > 0 && element("h2", "Lines that caused waiting", element("small", scope)),
    ...shortList(lines, 5, ({ stack, wait }) => {
      const site = siteOf(stack);
      return element(
        "div.item",
        element("b", length(wait)),
        element(
          "span.cut",
          `${place(site)} `,
          element("small", `${site?.function} · ${share(wait, total)}`),
        ),
        meter(wait / total),
        element("code.cut", site?.source),
      );
    }),
  );
  showFlames(figures, scope);
}

/** Everything that depends only on the model. */
export function showFindings() {
  const findings = model.figures?.findings;
  fill(
    byId("notes"),
    model.notes.length > 0 && element("h2", "About this recording"),
    ...model.notes.map((note) => element("p", note)),
  );
  fill(
    byId("findings"),
    element("h2", "Findings"),
    ...(findings ?? []).map(findingCard),
    !findings?.length &&
      element("p.advice", findings ? "None." : "They follow once the whole trace is read."),
  );
}

/**
 * @param {string} role
 * @param {number} thread
 * @param {string} what
 * @param {number} stack
 */
function party(role, thread, what, stack) {
  const frames = framesOf(stack);
  const site = siteOf(stack);
  const few = Math.max(frames.findLastIndex((frame) => frame.user) + 1, 3);
  return element(
    `div.party.${role}`,
    element("div", element("b", threadName(thread)), ` ${what}`),
    ...shortList(frames, Math.min(few, 8), (frame) => {
      const line = element(
        frame.user ? "div.frame.user" : "div.frame",
        `${frame.function} · ${place(frame)}`,
        frame.source && (frame === site || frame.user) && element("code", frame.source),
      );
      line.title = `${frame.file}\n${frame.source}`;
      return line;
    }),
    !frames.length && element("div.frame", "Its stack was not recorded."),
  );
}

export function showFocus() {
  const { stall } = state;
  for (const item of byId("stalls").children)
    item.ariaCurrent = stall && stallOfItem.get(item) === stall ? "true" : null;
  if (!stall) return void fill(byId("focus"));

  const doing = stall.collecting
    ? ", collecting garbage"
    : stall.native
      ? `, in ${stall.native}`
      : "";
  const held = `held the GIL ${stall.held ? `for ${length(stall.held)} of that` : "longest"}${doing}`;
  fill(
    byId("focus"),
    element(
      "h2",
      `A stall of ${length(stall.wait)}`,
      button("", () => setStall(null), "Close"),
    ),
    element(
      "small",
      `${exact(stall.wait, model.ticksOnly)}, from ${exact(stall.start, model.ticksOnly)}`,
    ),
    party("waiter", stall.thread, "waited", stall.stack),
    stall.holder
      ? party("holder", stall.holder, held, stall.holderStack)
      : element("p.advice", "No holder is known for most of it."),
  );
  byId("focus").scrollIntoView({ block: "nearest" });
}

/**
 * @param {Totals[]} threads
 * @param {boolean} estimated
 */
function totalsTable(threads, estimated) {
  const counted = threads.every(({ takes }) => !Number.isNaN(takes));
  const titles = ["Thread", "Held", "Waited", "Longest", ...(counted ? ["Takes"] : [])];
  /** @param {number} value */
  const cell = (value) => {
    const made = element(
      "td",
      `${estimated ? "≈" : ""}${model.ticksOnly ? count(value) : length(value)}`,
    );
    if (!estimated) made.title = exact(value, model.ticksOnly);
    return made;
  };
  const active = threads.filter(({ held, wait }) => held || wait).sort((a, b) => b.wait - a.wait);
  const rows = shortList(active, 8, ({ thread, held, wait, longest, takes }) =>
    element(
      "tr",
      element("td.cut", chip(threadColour(thread)), threadName(thread)),
      ...[held, wait, longest].map(cell),
      counted && element("td", count(takes)),
    ),
  );
  const more = rows.length > 8 && rows.pop();
  return [
    element("table", element("tr", ...titles.map((title) => element("th", title))), ...rows),
    more,
  ];
}

export async function showRange() {
  const { range } = state;
  if (!range || !model.figures) {
    fill(byId("range"));
    return showRanked(model.figures, "");
  }
  const [from, to] = range;
  const head = [
    element(
      "h2",
      `Selection of ${length(to - from)}`,
      button("", () => setRange(null), "Close"),
    ),
    element("small", `${exact(from, model.ticksOnly)} to ${exact(to, model.ticksOnly)}`),
  ];
  fill(byId("range"), ...head, element("p.advice", "Measuring…")).scrollIntoView({
    block: "nearest",
  });

  const figures = await measure(from, to);
  if (state.range !== range) return;
  const estimated = "estimated" in figures && figures.estimated;
  fill(
    byId("range"),
    ...head,
    ...totalsTable(figures.threads, estimated),
    estimated && element("p.advice", "Estimated: the range cuts through summarised spans."),
    button(".more", () => showStretch(from, to), "Zoom to it"),
  );
  if ("stalls" in figures) showRanked(figures, "in the selection");
  else showRanked(model.figures, "whole recording");
}
