/** What lies under the pointer. */

import { waitAt, waitOf, WAITS } from "#chain";
import { byId } from "#dom";
import { boxOf, lanesShown } from "#layers";
import { model } from "#model";
import { pinnedRow, rowsBetween } from "#rows";
import { piecesOf } from "#source";
import { state } from "#state";

/**
 * @import {LaneName, Lanes} from "#lane"
 * @import {Wait} from "#model"
 * @import {Row} from "#rows"
 *
 * @typedef {object} Spot
 * @property {Row} row
 * @property {Lanes} lanes
 * @property {LaneName[]} kinds those drawn there, the uppermost first
 * @property {number} time
 * @property {number} pixel
 */

/**
 * @param {string} key
 * @param {number} time
 * @returns {Lanes | undefined}
 */
export const lanesAt = (key, time) => piecesOf(state.axis, key, time, time + 1e-3)[0]?.lanes;

/**
 * @param {MouseEvent} event
 * @returns {Spot | null}
 */
export function spotAt(event) {
  const { left, top, width } = byId("plot").getBoundingClientRect();
  const { scrollTop } = byId("scroller");
  const y = event.clientY - top + scrollTop;
  const pinned = pinnedRow(scrollTop);
  const [row] = pinned && y < pinned.top + pinned.height ? [pinned] : rowsBetween(y, y);
  if (!row?.key) return null;

  const pixel = (state.to - state.from) / width;
  const time = state.from + (event.clientX - left) * pixel;
  const box = boxOf(row, 0);
  const onStrip = row.type === "thread" && y > box.top + box.height && !state.axis.gil;
  const lanes = lanesAt(row.key, time);
  return lanes
    ? { row, lanes, kinds: onStrip ? ["runnable"] : lanesShown(row), time, pixel }
    : null;
}

/**
 * The one span that a spot stands for, unless it is crowded. A thin span beats a wide neighbour.
 * @param {Spot} spot
 */
export function spanAt({ row, lanes, kinds, time, pixel }) {
  const near = [];
  for (const kind of kinds) {
    // Under a thread's holds and waits, time on a CPU is only the background.
    if (kind === "running" && row.subject?.gil && near.length) break;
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

/**
 * A listed stall that a mark stands for.
 * @param {Spot} spot
 */
const markedStall = ({ row, time, pixel }) =>
  model.figures?.stalls.find(
    ({ thread, start, end }) =>
      thread === row.subject?.thread &&
      end - start < 8 * pixel &&
      Math.abs((start + end) / 2 - time) <= 4 * pixel,
  );

/**
 * The wait under the pointer, on the trace's own axis. In a resource's row it is a hold.
 * @param {MouseEvent} event
 * @returns {Promise<Wait | null>}
 */
export async function waitUnder(event) {
  const spot = spotAt(event);
  const marked = spot && !state.axis.gil && markedStall(spot);
  const span = spot && spanAt(spot);
  if (marked || !spot || !span) return marked || null;

  const { kind, lane, at } = span;
  const thread = spot.row.subject?.thread;
  if (thread && !WAITS.includes(kind)) return null;
  // A place in ticks leads to a moment of the wait, which the trace's own axis has whole.
  const moment = Math.round(state.axis.toOwn((lane.start[at] + lane.end[at]) / 2));
  const [start, end] = state.axis.gil ? [moment, moment + 1] : [lane.start[at], lane.end[at]];
  if (thread) return waitAt(thread, start, end, kind);
  if (spot.row.type !== "resource" || !lane.thread[at]) return null;
  return waitOf(lane.thread[at], "hold", lane, at);
}
