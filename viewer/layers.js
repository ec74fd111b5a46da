/** Which lanes a row draws, where and in what colour. */

import { WAITS } from "#chain";
import { isolated } from "#format";
import { CUT } from "#lane";
import { looks, names, shortName, siteOf } from "#model";
import { state } from "#state";
import { colours } from "#theme";

/**
 * @import {Band, Layer} from "#bands"
 * @import {Lane, LaneName, Lanes} from "#lane"
 * @import {Box} from "#overlays"
 * @import {Row} from "#rows"
 * @import {Piece} from "#source"
 */

const BUSY_WAITS = WAITS.filter((name) => name !== "idle");

/**
 * Where a row's main band goes.
 * @param {Row} row
 * @param {number} scroll
 * @returns {Box}
 */
export function boxOf(row, scroll) {
  const top = row.top - scroll;
  if (row.type !== "thread") return { top: top + (row.height - 16) / 2, height: 16 };
  const margin = row.height > 40 ? 6 : 3;
  return { top: top + margin, height: row.height - 2 * margin - (row.height > 30 ? 3 : 0) };
}

/**
 * The strip under a thread's band, for its waits for a CPU.
 * @param {Box} box
 * @returns {Box}
 */
export const stripOf = ({ top, height }) => ({
  top: top + height + 1,
  height: height > 24 ? 4 : 2,
});

/**
 * The lanes of a row's main band that the pointer can pick, the uppermost first.
 * @param {Row} row
 * @returns {LaneName[]}
 */
export function lanesShown({ type, subject }) {
  if (type !== "thread") return [type === "cpu" ? "running" : "hold"];
  return subject?.gil
    ? [...BUSY_WAITS, "hold", "idle", "running"]
    : [...BUSY_WAITS, "runnable", "running", "idle"];
}

/**
 * @param {Lane} lane
 * @param {number} at
 */
function lineOf(lane, at) {
  const site = siteOf(lane.stack[at]);
  return site ? [site.place, site.source].filter(Boolean) : [];
}

/**
 * @param {Lane} lane
 * @param {number} at
 */
const lengthOf = (lane, at) =>
  `${lane.flags[at] & CUT ? "≥ " : ""}${state.axis.amount(lane.longest[at])}`;

/**
 * @param {Lanes} lanes
 * @param {LaneName} name
 * @returns {Layer}
 */
function stateLayer(lanes, name) {
  const lane = lanes[name];
  const { colour } = looks[name];
  const label = (/** @type {number} */ at) => {
    const resource = names.resources[lane.cause(at).resource];
    const what = resource && !resource.gil ? [isolated(resource.title)] : [];
    const line = lineOf(lane, at);
    if (name === "idle") return ["idle", ...what];
    return [lengthOf(lane, at), ...line.slice(0, 1), ...what, ...line.slice(1)];
  };
  const ink = colours[{ hold: "on-hold", idle: "soft" }[colour] ?? "on-pale"];
  return { lane, colour: colours[colour], ink, label };
}

/**
 * Spans in the colours of their threads.
 * @param {Row} row
 * @param {Lanes} lanes
 * @returns {Layer}
 */
function sharedLayer({ type, subject }, lanes) {
  const lane = type === "cpu" ? lanes.running : lanes.hold;
  // An owner's turn is seen only while somebody waits, so its length would mislead.
  const timed = type === "resource" && names.resources[subject?.resource ?? 0].shape !== "owned";
  const label = (/** @type {number} */ at) => [
    ...(timed ? [lengthOf(lane, at)] : []),
    isolated(shortName(lane.thread[at])),
    ...(type === "resource" ? lineOf(lane, at) : []),
  ];
  return { lane, colour: "", label };
}

/**
 * @param {Row} row
 * @param {Lanes} lanes
 * @returns {Layer[]}
 */
function threadLayers({ subject }, lanes) {
  const waits = BUSY_WAITS.map((name) => stateLayer(lanes, name));
  const idle = { ...stateLayer(lanes, "idle"), beneath: true };
  if (!subject?.gil)
    return [
      { ...stateLayer(lanes, "running"), under: [lanes.spinning] },
      stateLayer(lanes, "runnable"),
      ...waits,
      idle,
    ];
  return [
    {
      lane: lanes.running,
      colour: colours.released,
      under: [lanes.hold, lanes.spinning],
      beneath: true,
    },
    { ...stateLayer(lanes, "hold"), under: [lanes.offCpu] },
    { lane: lanes.offCpu, colour: colours["off-cpu"], inside: true },
    ...waits,
    idle,
  ];
}

/**
 * @param {Row} row
 * @param {Piece} piece
 * @param {Box} box
 * @returns {Band[]}
 */
export function bandsOf(row, { from, to, cell, lanes }, box) {
  /** @type {(where: Box, layers: Layer[], coarseness?: number) => Band[]} */
  const band = (where, layers, coarseness = cell) => {
    const used = layers.filter(({ lane }) => lane.size);
    return used.length ? [{ from, to, cell: coarseness, ...where, layers: used }] : [];
  };
  if (row.type !== "thread") return band(box, [sharedLayer(row, lanes)]);

  // What counters gained is known only as shares, and lies beneath any spans.
  const needsGil = Boolean(row.subject?.gil);
  const cpuTime = { lane: lanes.cpuTime, colour: needsGil ? colours.released : colours.hold };
  const queued = { lane: lanes.queued, colour: colours.runnable };
  const onlyCounters = !needsGil && !looks.running.used;
  const preempted = needsGil ? [{ lane: lanes.runnable, colour: colours.runnable }] : [];
  const inner = { lane: lanes.inner, colour: colours[looks.inner.colour], inside: true };
  return [
    ...band(
      box,
      onlyCounters || (!needsGil && lanes.cpuTime.size) ? [cpuTime, queued] : [cpuTime],
      Infinity,
    ),
    ...band(stripOf(box), onlyCounters ? [] : [queued], Infinity),
    ...band(box, threadLayers(row, lanes)),
    ...band(stripOf(box), preempted),
    ...band({ top: box.top + box.height - 3, height: 3 }, [inner]),
  ];
}
