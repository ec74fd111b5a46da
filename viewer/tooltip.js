/** What lies under the pointer, and the box that describes it. */

import { byId, chip, element, fill, styled } from "#dom";
import { amount, count, exact, share } from "#format";
import * as kinds from "#lane";
import { model, place, siteOf, threadName } from "#model";
import { rowsBetween } from "#rows";
import { piecesOf } from "#source";
import { inTicks, state } from "#state";
import { colours, threadColour } from "#theme";
import { boxOf } from "#timeline";

/**
 * @import {Child} from "#dom"
 * @import {Lane} from "#lane"
 * @import {Stall} from "#model"
 * @import {Row} from "#rows"
 * @typedef {{row: Row, lanes: Lane[], kinds: number[], time: number, pixel: number}} Spot
 */

const { HOLD, WAIT, RUN, RUNNABLE, OFF_CPU, COLLECT, GAP, REQUESTS, SIGHTINGS } = kinds;

/** @type {Record<number, [string, keyof colours]>} */
const STATES = {
  [HOLD]: ["Holding the GIL", "hold"],
  [WAIT]: ["Waiting for the GIL", "wait"],
  [RUN]: ["On a CPU", "running"],
  [RUNNABLE]: ["Waiting for a CPU", "runnable"],
  [OFF_CPU]: ["Holding, off the CPU", "off-cpu"],
  [COLLECT]: ["Collecting garbage", "collect"],
  [GAP]: ["Events were lost", "soft"],
};

/**
 * @param {number} gil
 * @param {number} thread
 * @param {number} time
 */
const lanesAt = (gil, thread, time) =>
  piecesOf(state.axis, `${gil}.${thread}`, time, time + 1e-3)[0]?.lanes;

/**
 * @param {MouseEvent} event
 * @returns {Spot | null}
 */
function spotAt(event) {
  const { left, top, width } = byId("plot").getBoundingClientRect();
  const y = event.clientY - top + byId("scroller").scrollTop;
  const [row] = rowsBetween(y, y);
  if (!row || row.type === "heading") return null;

  const pixel = (state.to - state.from) / width;
  const time = state.from + (event.clientX - left) * pixel;
  const box = boxOf(row, 0);
  const onStrip =
    row.type === "thread" && y > box.top + box.height && model.laneKinds.includes(RUN);
  const gil = onStrip && !state.axis ? 0 : row.gil;
  const lanes = lanesAt(gil, row.thread, time);
  const shown = gil && row.type !== "cpu" ? [HOLD, WAIT] : [RUN, RUNNABLE];
  return lanes ? { row, lanes, kinds: shown, time, pixel } : null;
}

/**
 * The one span that a spot stands for, unless it is crowded. A thin span beats a wide neighbour.
 * @param {Spot} spot
 */
function spanAt({ lanes, kinds: shown, time, pixel }) {
  const near = [];
  for (const kind of shown) {
    const lane = lanes[kind];
    const [first, last] = lane.within(time - 1.5 * pixel, time + 1.5 * pixel);
    for (let at = first; at < Math.min(last, first + 8); at++) {
      const under = lane.start[at] <= time && time <= lane.end[at];
      const thin = lane.end[at] - lane.start[at] < 2 * pixel;
      if (under && !thin && lane.spans(at) > 1) return undefined;
      if (under || thin) near.push({ kind, lane, at, under, thin });
    }
  }
  const thin = near.filter((each) => each.thin);
  const found = thin.length === 1 ? thin[0] : near.find((each) => each.under && !each.thin);
  return found && found.lane.spans(found.at) === 1 ? found : undefined;
}

/** @param {[string, string][]} pairs */
const table = (pairs) =>
  element(
    "table",
    ...pairs.map(([key, value]) => element("tr", element("th", key), element("td", value))),
  );

/**
 * @param {string} colour
 * @param {string} title
 * @param {string} subject
 */
const heading = (colour, title, subject) =>
  element("div", chip(colour), element("b", title), " ", element("small", subject));

/**
 * @param {Spot} spot
 * @param {NonNullable<ReturnType<typeof spanAt>>} span
 * @returns {Child[]}
 */
function describeSpan({ row, lanes, time }, { kind, lane, at }) {
  const [start, end, flags] = [lane.start[at], lane.end[at], lane.flags[at]];
  const own = row.type === "thread";
  const thread = own ? row.thread : lane.thread[at];
  /** @type {[string, string][]} */
  const pairs = [
    [flags & kinds.CUT ? "At least" : "Length", exact(end - start, inTicks())],
    ["From", exact(start, inTicks())],
    ["To", exact(end, inTicks())],
  ];
  const remarks = [];
  if (kind === HOLD) {
    for (const part of [OFF_CPU, COLLECT]) {
      const covered = lanes[part].covered(start, end);
      if (covered) pairs.push([STATES[part][0], amount(covered, inTicks())]);
    }
    const away = lanes[OFF_CPU].longestWithin(time, time);
    if (away >= 0)
      remarks.push(
        lanes[OFF_CPU].flags[away] & kinds.ASLEEP ? "Blocked here." : "Pre-empted here.",
      );
    if (flags & kinds.RETAKEN) remarks.push("Taken back past a waiter.");
    if (flags & kinds.REQUESTED) remarks.push("Dropped on request.");
  } else if (kind === WAIT) {
    const [first, last] = lanes[REQUESTS].within(start, end);
    if (first < last && lanes[REQUESTS].start[first] >= start)
      pairs.push(["First asked for it", exact(lanes[REQUESTS].start[first], inTicks())]);
  }
  const site = siteOf(lane.stack[at]);
  const [title, colour] = STATES[kind];
  return [
    heading(
      own ? colours[colour] : threadColour(thread),
      row.type === "cpu" ? `On ${row.title}` : title,
      threadName(thread),
    ),
    table(pairs),
    remarks.length > 0 && element("p.advice", remarks.join(" ")),
    site &&
      element(
        "div.frame.user",
        `${site.function} · ${place(site)}`,
        site.source && element("code", site.source),
      ),
  ];
}

/**
 * The shares of the pixel, or of the merged blocks there if they are wider.
 * @param {Spot} spot
 * @returns {Child[]}
 */
function describeCrowd({ row, lanes, kinds: shown, time, pixel }) {
  let [from, to] = [time - pixel / 2, time + pixel / 2];
  for (const lane of shown.map((kind) => lanes[kind])) {
    const [first, last] = lane.within(time - pixel / 2, time + pixel / 2);
    if (first < last && lane.spans(first) > 1) from = Math.min(from, lane.start[first]);
    if (first < last && lane.spans(last - 1) > 1) to = Math.max(to, lane.end[last - 1]);
  }
  /** @type {[string, string][]} */
  const pairs = shown.flatMap((kind) => {
    const lane = lanes[kind];
    const at = lane.longestWithin(from, to);
    if (at < 0) return [];
    const [first, last] = lane.within(from, to);
    const whose = row.type === "thread" ? "" : ` (${threadName(lane.thread[at])})`;
    const longest = `longest ${amount(lane.longest[at], inTicks())}${whose}`;
    const spans = `${count(lane.spans(first, last))} ×`;
    return [
      [STATES[kind][0], `${share(lane.covered(from, to), to - from)} · ${spans} · ${longest}`],
    ];
  });
  const at = exact(time, inTicks(), 10 ** Math.floor(Math.log10(Math.max(pixel, 1))));
  if (pairs.length)
    return [
      element(
        "div",
        element("b", row.title),
        " ",
        element("small", `${amount(to - from, inTicks())} at ${at}`),
      ),
      table(pairs),
    ];

  if (row.type === "cpu" && model.laneKinds.includes(SIGHTINGS)) {
    const seen = lanes[SIGHTINGS].longestWithin(time - 2.5 * pixel, time + pixel);
    if (seen < 0) return [];
    const thread = lanes[SIGHTINGS].thread[seen];
    return [
      heading(threadColour(thread), `Seen on ${row.title}`, `${threadName(thread)}, near ${at}`),
    ];
  }
  const lost = [0, row.gil].some(
    (gil) => (lanesAt(gil, 0, time)?.[GAP].longestWithin(from, to) ?? -1) >= 0,
  );
  const blind = shown[0] === RUN && model.cpuGaps.some(([a, b]) => a <= time && time <= b);
  if (blind) return [heading(colours.running, "No switch records here", `at ${at}`)];
  const idle = { gil: "Nobody holds the GIL", cpu: "No recorded thread runs here" }[
    /** @type {string} */ (row.type)
  ];
  const title = idle ?? (shown[0] === HOLD ? "Neither holding nor waiting" : "Not running");
  return [heading(colours.running, lost ? STATES[GAP][0] : title, `at ${at}`)];
}

/**
 * @param {MouseEvent} event
 * @param {Child[]} content nothing hides it
 */
export function showTooltip(event, ...content) {
  const box = fill(byId("tooltip"), ...content);
  box.hidden = !content.length;
  styled(box, { left: "0", top: "0" });
  const flipped = event.clientY + 18 + box.offsetHeight > innerHeight;
  styled(box, {
    left: `${Math.max(Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 8), 0)}px`,
    top: `${flipped ? event.clientY - box.offsetHeight - 10 : event.clientY + 18}px`,
  });
}

export const hideTooltip = () => (byId("tooltip").hidden = true);

/** @param {MouseEvent} event */
export function hover(event) {
  const spot = spotAt(event);
  const span = spot && spanAt(spot);
  showTooltip(event, ...(spot ? (span ? describeSpan(spot, span) : describeCrowd(spot)) : []));
}

/**
 * Who held the GIL for most of a wait, as far as the exact spans at hand prove it.
 * @param {number} gil
 * @param {number} start
 * @param {number} end
 */
function holderDuring(gil, start, end) {
  /** @type {Map<number, {holder: number, holderStack: number, held: number, longest: number}>} */
  const holders = new Map();
  let unknown = end - start;
  for (const { from, to, lanes } of piecesOf(0, `${gil}.0`, start, end)) {
    const lane = lanes[HOLD];
    const [first, last] = lane.within(from, to);
    unknown -= to - from;
    for (let at = first; at < last; at++) {
      const inside = Math.min(lane.end[at], to) - Math.max(lane.start[at], from);
      if (lane.spans(at) > 1) {
        unknown += inside;
        continue;
      }
      const holder = lane.thread[at];
      const entry = holders.get(holder) ?? { holder, holderStack: 0, held: 0, longest: 0 };
      holders.set(holder, entry);
      entry.held += inside;
      if (inside > entry.longest)
        Object.assign(entry, { longest: inside, holderStack: lane.stack[at] });
    }
  }
  const [best, second] = [...holders.values()].sort((a, b) => b.held - a.held);
  if (!best || best.held <= (second?.held ?? 0) + unknown)
    return { holder: 0, holderStack: 0, held: 0 };
  return { ...best, held: unknown ? 0 : best.held };
}

/**
 * The wait under the pointer, on the trace's own axis.
 * @param {MouseEvent} event
 * @returns {Stall | null}
 */
export function stallAt(event) {
  const spot = state.axis ? null : spotAt(event);
  if (spot?.row.type !== "thread") return null;
  const { gil, thread } = spot.row;
  const reach = 4 * spot.pixel;
  const ranked = model.figures?.stalls.find(
    (stall) =>
      stall.gil === gil &&
      stall.thread === thread &&
      Math.abs(stall.start + stall.wait / 2 - spot.time) <= Math.max(stall.wait / 2, reach),
  );
  const span = spanAt(spot);
  if (ranked || span?.kind !== WAIT) return ranked ?? null;
  const [start, end] = [span.lane.start[span.at], span.lane.end[span.at]];
  const stack = span.lane.stack[span.at];
  return { gil, thread, start, wait: end - start, stack, ...holderDuring(gil, start, end) };
}
