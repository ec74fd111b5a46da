/** The two strips above the rows: the overview of waiters, and the axis. */

import { byId, surface } from "#dom";
import { amount, count, exact } from "#format";
import { convert, model, worstStalls } from "#model";
import { inTicks, state } from "#state";
import { colours } from "#theme";

/**
 * Round values, far enough apart for their labels.
 * @param {number} width
 */
export function rulerSteps(width) {
  const digits = Math.log10(state.to / (state.to - state.from) + 1);
  const least = Math.max(((state.to - state.from) / width) * (84 + 8 * digits), 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(state.from / step);
  const length = Math.floor(state.to / step) - first + 1;
  const times = Array.from({ length }, (_, at) => (first + at) * step);
  return { step, times };
}

/** @param {number[] | undefined} selection */
export function drawRuler(selection) {
  const { context, width, height } = surface("ruler");
  const { step, times } = rulerSteps(width);
  const xOf = (/** @type {number} */ time) =>
    ((time - state.from) / (state.to - state.from)) * width;

  for (const time of times) {
    const x = Math.round(xOf(time));
    const text = inTicks() ? count(time) : exact(time, false, step, state.to);
    context.fillStyle = colours.line;
    context.fillRect(x, 12, 1, height);
    context.fillStyle = colours.soft;
    if (x + 4 + context.measureText(text).width <= width) context.fillText(text, x + 4, 19);
  }
  if (selection) {
    const [left, right] = [Math.max(xOf(selection[0]), 0), Math.min(xOf(selection[1]), width)];
    // A selection is kept in time, so on a GIL's ticks its edges are only placed roughly.
    const text = `${state.axis ? "≈ " : ""}${amount(selection[1] - selection[0], inTicks())}`;
    const wide = Math.max(context.measureText(text).width + 12, right - left + 2);
    if (right >= left) {
      context.fillStyle = colours.accent;
      context.fillRect((left + right - wide) / 2, 11, wide, height);
      context.fillStyle = colours.page;
      context.fillText(text, (left + right - context.measureText(text).width) / 2, 21);
    }
  }
  const span = `Showing ${amount(state.to - state.from, inTicks())}`;
  if (byId("span").textContent !== span) byId("span").textContent = span;
}

/** The overview is always on the trace's own axis. */
export function drawOverview() {
  const { context, width, height } = surface("overview");
  const { waiters } = model;
  const peak = Math.max(Math.ceil(Math.max(...waiters) / 1000 - 0.001), 1);
  const xOf = (/** @type {number} */ time) =>
    ((time - model.start) / (model.end - model.start)) * width;

  context.fillStyle = colours.released;
  context.fillRect(0, 0, width, height);
  context.fillStyle = colours.wait;
  for (let x = 0; x < width; x += 2) {
    const first = Math.floor((x / width) * waiters.length);
    const last = Math.max(Math.floor(((x + 2) / width) * waiters.length), first + 1);
    const columns = waiters.slice(first, last);
    const mean = columns.reduce((sum, each) => sum + each) / columns.length / 1000;
    context.fillRect(x, height, 2, -(mean / peak) * (height - 6));
  }
  context.fillStyle = colours.alarm;
  for (const { start, wait } of worstStalls())
    context.fillRect(xOf(start), 0, Math.max(xOf(start + wait) - xOf(start), 2), 3);

  const [left, right] = [state.from, state.to].map((edge) => xOf(convert(edge, state.axis, 0)));
  if (right - left < width - 1) {
    context.fillStyle = `${colours.page}99`;
    context.fillRect(0, 0, left, height);
    context.fillRect(right, 0, width - right, height);
    context.strokeStyle = colours.accent;
    context.lineWidth = 2;
    context.strokeRect(left, 1, Math.max(right - left, 1), height - 2);
  }
  const scale = `0 to ${count(peak)}, whole ${model.ticksOnly ? "log" : "recording"}`;
  if (byId("peak").textContent !== scale) byId("peak").textContent = scale;
}
