/** Describing what lies under the pointer. */

import { chip, element, name } from "#dom";
import { count, share } from "#format";
import { ASLEEP, CUT, REQUESTED, RETAKEN } from "#lane";
import { looks, names, processOf, shortName, siteOf } from "#model";
import { fullName, timeOfDay } from "#model";
import { lanesAt, spanAt, spotAt } from "#spot";
import { state } from "#state";
import { colours, threadColour } from "#theme";
import { keysBehind } from "#timeline";
import { showTooltip } from "#tooltip";

/**
 * @import {Child} from "#dom"
 * @import {LaneName} from "#lane"
 * @import {Spot} from "#spot"
 * @typedef {NonNullable<ReturnType<typeof spanAt>>} Span
 * @typedef {[string, ...Child[]]} Pair
 */

/** @param {Pair[]} pairs */
const table = (pairs) =>
  element(
    "table",
    ...pairs.map(([key, ...value]) => element("tr", element("th", key), element("td", ...value))),
  );

/**
 * @param {string} colour
 * @param {Child} title
 * @param {number} [thread]
 */
const heading = (colour, title, thread) => [
  element("div", chip(colour), element("b", title)),
  thread !== undefined &&
    element(
      "small",
      name(fullName(thread)),
      processOf(thread) && " in ",
      processOf(thread) && name(processOf(thread)),
    ),
];

/**
 * More rows for a span's table, and remarks.
 * @param {Spot} spot
 * @param {Span} span
 */
function particulars({ row, lanes, time }, { kind, lane, at }) {
  const [start, end, flags] = [lane.start[at], lane.end[at], lane.flags[at]];
  const { resource, culprit } = lane.cause(at);
  /** @type {Pair[]} */
  const pairs = [];
  const remarks = [];
  /** @type {LaneName[]} */
  const parts = kind === "hold" ? ["offCpu", "collect"] : looks[kind].waiting ? ["inner"] : [];
  for (const part of parts) {
    const covered = lanes[part].covered(start, end);
    if (covered) pairs.push([looks[part].title, state.axis.amount(covered)]);
  }
  if (kind === "hold") {
    const away = lanes.offCpu.longestWithin(time, time);
    if (away >= 0)
      remarks.push(lanes.offCpu.flags[away] & ASLEEP ? "Blocked here." : "Pre-empted here.");
    if (flags & RETAKEN) remarks.push("Taken back past a waiter.");
    if (flags & REQUESTED) remarks.push("Dropped on request.");
  } else if (kind === "gil") {
    const [first, last] = lanes.requests.within(start, end);
    if (first < last && lanes.requests.start[first] >= start)
      pairs.push(["First asked for it", state.axis.exact(lanes.requests.start[first])]);
  } else if (row.type === "thread" && culprit) pairs.push(["Culprit", name(shortName(culprit))]);
  if (names.resources[resource]?.sampled) remarks.push("Its ends are those of samples.");
  return { pairs, remarks };
}

/**
 * @param {Spot} spot
 * @param {Span} span
 */
function titleOf({ row }, { kind, lane, at }) {
  const resource = names.resources[lane.cause(at).resource];
  if (row.type === "cpu") return `On ${row.title}`;
  if (kind === "running" && row.subject?.gil) return "Running without the GIL";
  if (!resource) return looks[kind].title;
  if (kind === "hold")
    return `${resource.shape === "outside" ? "In" : "Holding"} ${resource.phrase}`;
  const verb = { idle: "Idle, waiting", spinning: "Spinning" }[/** @type {string} */ (kind)];
  return `${verb ?? "Waiting"} for ${resource.phrase}`;
}

/**
 * @param {Spot} spot
 * @param {Span} span
 * @returns {Child[]}
 */
function describeSpan(spot, span) {
  const { kind, lane, at } = span;
  const [start, end] = [lane.start[at], lane.end[at]];
  const own = spot.row.subject?.thread;
  const { pairs, remarks } = particulars(spot, span);
  const clock = timeOfDay(state.axis.toOwn(start));
  const site = siteOf(lane.stack[at]);
  const colour = own ? colours[looks[kind].colour] : threadColour(lane.thread[at]);
  return [
    ...heading(colour, titleOf(spot, span), own ?? lane.thread[at]),
    table([
      [lane.flags[at] & CUT ? "At least" : "Length", state.axis.exact(end - start)],
      ["From", state.axis.exact(start)],
      ["To", state.axis.exact(end)],
      ...pairs,
      .../** @type {Pair[]} */ (clock ? [["Time of day", clock]] : []),
    ]),
    remarks.length > 0 && element("p.advice", remarks.join(" ")),
    site && element("div.site", site.title, site.source && element("code", site.source)),
  ];
}

/**
 * The shares of the pixel, or of the merged blocks there if they are wider.
 * @param {Spot} spot
 * @param {string} when
 * @returns {Child[]}
 */
function describeCrowd({ row, lanes, kinds, time, pixel }, when) {
  let [from, to] = [time - pixel / 2, time + pixel / 2];
  for (const lane of kinds.map((kind) => lanes[kind])) {
    const [first, last] = lane.within(time - pixel / 2, time + pixel / 2);
    if (first < last && lane.spans(first) > 1) from = Math.min(from, lane.start[first]);
    if (first < last && lane.spans(last - 1) > 1) to = Math.max(to, lane.end[last - 1]);
  }
  /** @type {Pair[]} */
  const pairs = kinds.flatMap((kind) => {
    const lane = lanes[kind];
    const at = lane.longestWithin(from, to);
    if (at < 0) return [];
    const [first, last] = lane.within(from, to);
    const figures = [
      share(lane.covered(from, to), to - from),
      `${count(lane.spans(first, last))} ×`,
      `longest ${state.axis.amount(lane.longest[at])}`,
    ];
    const whose = row.type === "thread" ? [] : [" by ", name(shortName(lane.thread[at]))];
    return [[row.type === "resource" ? "Held" : looks[kind].title, figures.join(" · "), ...whose]];
  });
  for (const kind of /** @type {LaneName[]} */ (["cpuTime", "queued"])) {
    const covered = lanes[kind].covered(from, to);
    if (covered) pairs.push([looks[kind].title, `about ${share(covered, to - from)}, by counters`]);
  }
  if (!pairs.length) return [];
  const thread = row.subject?.thread;
  const title = `${state.axis.amount(to - from)} at ${when}`;
  return [...heading(thread ? threadColour(thread) : colours.soft, title, thread), table(pairs)];
}

/**
 * @param {Spot} spot
 * @param {string} when
 * @returns {Child[]}
 */
function describeBlank({ row, lanes, kinds, time, pixel }, when) {
  const seen = lanes.sightings.longestWithin(time - 2.5 * pixel, time + pixel);
  if (seen >= 0) {
    const thread = lanes.sightings.thread[seen];
    return heading(threadColour(thread), `Seen on ${row.title} near ${when}`, thread);
  }
  const inside = (/** @type {LaneName} */ kind) =>
    keysBehind(row).some(
      (key) => (lanesAt(key, time)?.[kind].longestWithin(time, time) ?? -1) >= 0,
    );
  const [born, ended] = (!state.axis.gil && row.subject?.life) || [0, 0];
  const owned = names.resources[row.subject?.resource ?? 0]?.shape === "owned";
  let title = looks.unknown.title;
  if (inside("gap")) title = looks.gap.title;
  else if (ended && (time < born || time > ended)) title = time < born ? "Not started" : "Ended";
  else if (!kinds.includes("hold") && inside("pause")) title = looks.pause.title;
  else if (row.type === "cpu" && !looks.sightings.used) title = "No recorded thread runs here";
  else if (row.subject?.resource) title = owned ? "Nobody waits for it" : "Nobody holds it";
  else if (kinds.length === 1 && row.type === "thread") return [];
  return heading(colours.idle, `${title}, at ${when}`, row.subject?.thread);
}

/** @param {MouseEvent} event */
export function hover(event) {
  const spot = spotAt(event);
  if (!spot) return showTooltip(event);
  const span = spanAt(spot);
  const when = state.axis.exact(spot.time, 10 ** Math.floor(Math.log10(Math.max(spot.pixel, 1))));
  const found = span ? describeSpan(spot, span) : describeCrowd(spot, when);
  showTooltip(event, ...(found.length ? found : describeBlank(spot, when)));
}
