/** What the user is looking at. The address keeps it. */

import { clamp } from "#format";
import { convert, extent, model } from "#model";

/** @import {Stall} from "#model" */

/** The narrowest view, in nanoseconds or ticks. */
const NARROWEST = 20;

export const state = {
  axis: 0,
  from: 0,
  to: 1,
  filter: "",
  sort: "start",
  /** "light", "dark", or empty to follow the system. */
  theme: "",
  /** @type {[number, number] | null} the selection, always on the trace's own axis */
  range: null,
  /** @type {[number, number] | null} a selection being dragged, on the axis shown */
  dragged: null,
  /** @type {Stall | null} */
  stall: null,
};

/** Fires "view" when only the picture must change, else "rows", "range", "stall" or "theme". */
export const changes = new EventTarget();

/** @param {"view" | "rows" | "range" | "stall" | "theme"} what */
export function announce(what) {
  changes.dispatchEvent(new Event(what));
  if (what !== "view") changes.dispatchEvent(new Event("view"));
}

/** Among more threads than fit on a screen, those that waited most come first. */
const usualSort = () => (model.threads.length > 32 ? "wait" : "start");

export const inTicks = () => model.ticksOnly || state.axis !== 0;

/**
 * @param {number} from
 * @param {number} to
 */
export function setView(from, to) {
  const [start, end] = extent(state.axis);
  const length = Math.min(Math.max(to - from, NARROWEST), end - start);
  state.from = clamp((from + to - length) / 2, start, end - length);
  state.to = state.from + length;
  announce("view");
}

export const showAll = () => setView(...extent(state.axis));

/**
 * @param {number} factor above 1 shows more
 * @param {number} anchor the point that stays put, from 0 at the left to 1 at the right
 */
export function zoom(factor, anchor) {
  const length = state.to - state.from;
  const next = Math.max(length * factor, NARROWEST);
  const from = state.from + (length - next) * anchor;
  setView(from, from + next);
}

/** @param {number} views how far, in widths of the view */
export function pan(views) {
  const distance = views * (state.to - state.from);
  setView(state.from + distance, state.to + distance);
}

/** @param {number} axis */
export function setAxis(axis) {
  if (axis === state.axis) return;
  const [start, end] = extent(state.axis);
  const whole = state.from <= start && state.to >= end;
  const [from, to] = [state.from, state.to].map((edge) => convert(edge, state.axis, axis));
  state.axis = axis;
  if (whole) showAll();
  else setView(from, to);
  announce("rows");
}

/** @param {[number, number] | null} range */
export function setRange(range) {
  state.range = range;
  announce("range");
}

/** @param {Stall | null} stall */
export function setStall(stall) {
  state.stall = stall;
  announce("stall");
}

/**
 * Shows a stretch of the trace's own axis, with room on both sides.
 * @param {number} from
 * @param {number} to
 */
export function showStretch(from, to) {
  setAxis(0);
  setView(from - (to - from) * 0.6, to + (to - from) * 0.6);
}

/** @param {Stall} stall */
export function showStall(stall) {
  showStretch(stall.start, stall.start + stall.wait);
  setStall(stall);
}

export function writeAddress() {
  const [start, end] = extent(state.axis);
  const zoomed = state.from > start || state.to < end;
  const fields = {
    ticks: state.axis,
    view: zoomed && `${Math.round(state.from)}-${Math.round(state.to)}`,
    range: state.range?.join("-"),
    stall: state.stall && (model.figures?.stalls.indexOf(state.stall) ?? -1) + 1,
    filter: state.filter,
    sort: state.sort !== usualSort() && state.sort,
    theme: state.theme,
  };
  const kept = Object.entries(fields).flatMap(([key, value]) => (value ? [[key, `${value}`]] : []));
  const address = new URL(location.href);
  address.hash = `${new URLSearchParams(kept)}`;
  history.replaceState(null, "", address);
}

/** @param {string} hash */
export function readAddress(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  /** @type {(key: string) => [number, number] | null} */
  const pair = (key) => {
    const [from, to] = (fields.get(key)?.match(/^(\d+)-(\d+)$/) ?? []).slice(1).map(Number);
    return from < to && Number.isSafeInteger(to) ? [from, to] : null;
  };
  const axis = Number(fields.get("ticks"));
  state.axis = model.gils[axis]?.ticks.length ? axis : 0;
  state.filter = fields.get("filter") ?? "";
  state.sort = fields.get("sort") ?? usualSort();
  state.theme = fields.get("theme") ?? "";
  announce("theme");
  setView(...(pair("view") ?? extent(state.axis)));
  announce("rows");
  setRange(pair("range"));
  setStall(model.figures?.stalls[Number(fields.get("stall")) - 1] ?? null);
}
