/** What the user is looking at. */

import { OWN } from "#axis";
import { clamp } from "#format";
import { piecesOf } from "#source";

/**
 * @import {Axis} from "#axis"
 * @import {Chain} from "#chain"
 * @import {Wait} from "#model"
 */

export const state = {
  axis: OWN,
  from: 0,
  to: 1,
  filter: "",
  sort: "busy",
  /** @type {Set<number>} the processes whose threads are hidden */
  folded: new Set(),
  /** "light", "dark", or empty to follow the system. */
  theme: "",
  /** @type {[number, number] | null} the selection, always on the trace's own axis */
  range: null,
  /** @type {[number, number] | null} a selection being dragged, on the axis shown */
  dragged: null,
  /** @type {Wait | null} */
  wait: null,
  /** @type {Chain | null} of that wait, once it has been followed */
  chain: null,
  /** The flame graph's measure, or empty for the first that has anything. */
  measure: "",
  shape: "lines",
  /** 0 until the user sets it. */
  paneHeight: 0,
  /** Why the view is not what was asked for; the next move clears it. */
  notice: "",
};

/** Fires "view" when only the picture must change, and after each of the others. */
export const changes = new EventTarget();

/** @param {"view" | "rows" | "range" | "wait" | "flames" | "theme"} what */
export function announce(what) {
  changes.dispatchEvent(new Event(what));
  if (what !== "view") changes.dispatchEvent(new Event("view"));
}

/**
 * @param {number} from
 * @param {number} to
 */
export function setView(from, to) {
  const [start, end] = state.axis.extent;
  const length = Math.min(Math.max(to - from, state.axis.narrowest), end - start);
  state.from = clamp((from + to - length) / 2, start, end - length);
  state.to = state.from + length;
  state.notice = "";
  announce("view");
}

export const showAll = () => setView(...state.axis.extent);

/**
 * @param {number} factor above 1 shows more
 * @param {number} anchor the point that stays put, from 0 at the left to 1 at the right
 */
export function zoom(factor, anchor) {
  const length = state.to - state.from;
  const next = Math.max(length * factor, state.axis.narrowest);
  const from = state.from + (length - next) * anchor;
  setView(from, from + next);
}

/** @param {number} views how far, in widths of the view */
export function pan(views) {
  const distance = views * (state.to - state.from);
  setView(state.from + distance, state.to + distance);
}

/**
 * A call into C takes no ticks, so a view of one has no width there. The ticks around it are then
 * taken from the same hold, which keeps its holder in the picture.
 * @param {number} time
 */
function showTicksOfHold(time) {
  const AROUND = 10;
  const { axis } = state;
  const holds = piecesOf(OWN, `r${axis.gil}`, time, time + 1)[0]?.lanes.hold;
  const at = holds?.longestWithin(time, time) ?? -1;
  const tick = axis.fromOwn(time);
  const [start, end] = at < 0 ? [] : [holds.start[at], holds.end[at]].map((t) => axis.fromOwn(t));
  if (start < end) return setView(Math.max(start, tick - AROUND), Math.min(end, tick + AROUND));
  setView(tick - AROUND, tick + AROUND);
  state.notice = "That stretch took no ticks, so it has no width here.";
}

/** @param {Axis} axis */
export function setAxis(axis) {
  if (axis.gil === state.axis.gil) return;
  const [start, end] = state.axis.extent;
  const whole = state.from <= start && state.to >= end;
  const times = [state.from, state.to].map((edge) => state.axis.toOwn(edge));
  const [from, to] = times.map((time) => axis.fromOwn(time));
  state.axis = axis;
  if (whole) showAll();
  else if (axis.gil && to - from < axis.narrowest) showTicksOfHold((times[0] + times[1]) / 2);
  else setView(from, to);
  announce("rows");
}

/** @param {[number, number] | null} range */
export function setRange(range) {
  state.range = range;
  announce("range");
}

/** @param {Wait | null} wait */
export function setWait(wait) {
  state.wait = wait;
  announce("wait");
}

/**
 * A selection cuts its waits, so overlapping is enough.
 * @param {Wait} wait
 */
export const isSelected = ({ thread, lane, start, end }) =>
  state.wait?.thread === thread &&
  state.wait.lane === lane &&
  state.wait.start < end &&
  start < state.wait.end;

/**
 * Shows a stretch of the trace's own axis, with room on both sides.
 * @param {number} from
 * @param {number} to
 */
export function showStretch(from, to) {
  setAxis(OWN);
  setView(from - (to - from) * 0.6, to + (to - from) * 0.6);
}

/** @param {Wait} wait */
export function showWait(wait) {
  showStretch(wait.start, wait.end);
  setWait(wait);
}
