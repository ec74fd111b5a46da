/** The two strips above the rows: the overview of waiters, and the axis. */

import { setText, surface } from "#dom";
import { count } from "#format";
import { model, worstStalls } from "#model";
import { state } from "#state";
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
    const text = state.axis.mark(time, step, state.to);
    context.fillStyle = colours.line;
    context.fillRect(x, 8, 1, height);
    context.fillStyle = colours.soft;
    if (x + 4 + context.measureText(text).width <= width) context.fillText(text, x + 4, 15);
  }
  if (selection) {
    const [left, right] = [Math.max(xOf(selection[0]), 0), Math.min(xOf(selection[1]), width)];
    // A selection is kept in time, so on a GIL's ticks its edges are only placed roughly.
    const text = `${state.axis.gil ? "≈ " : ""}${state.axis.amount(selection[1] - selection[0])}`;
    const wide = Math.max(context.measureText(text).width + 12, right - left + 2);
    if (right >= left) {
      context.fillStyle = colours.accent;
      context.fillRect((left + right - wide) / 2, 6, wide, height);
      context.fillStyle = colours.page;
      context.fillText(text, (left + right - context.measureText(text).width) / 2, 15);
    }
  }
  setText("span", `Showing ${state.axis.amount(state.to - state.from)}`);
}

const backdrop = { canvas: document.createElement("canvas"), key: "" };

/**
 * The mean number of threads in each state of waiting, stacked. It is drawn anew only if need be.
 * @param {number} width
 * @param {number} height
 */
function waitersPicture(width, height) {
  const { canvas } = backdrop;
  const key = `${width} ${devicePixelRatio} ${model.progress} ${colours.page}`;
  if (key === backdrop.key) return canvas;
  backdrop.key = key;

  const layers = [];
  /** @type {number[]} */
  let tops = [];
  for (const { colour, waiters } of model.lanes) {
    if (!waiters) continue;
    tops = waiters.map((thousandths, at) => thousandths / 1000 + (tops[at] ?? 0));
    layers.unshift({ colour, tops });
  }
  const peak = Math.max(Math.ceil(Math.max(0, ...tops) - 0.001), 1);
  setText("peak", `0 to ${count(peak)}, from start to end`);

  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.fillStyle = colours.track;
  context.fillRect(0, 0, width, height);
  for (const layer of layers) {
    context.fillStyle = colours[layer.colour];
    context.beginPath();
    context.moveTo(0, height);
    layer.tops.forEach((top, at) =>
      context.lineTo((at / (tops.length - 1)) * width, height - (top / peak) * (height - 5)),
    );
    context.lineTo(width, height);
    context.fill();
  }
  return canvas;
}

/** The overview is always on the trace's own axis. */
export function drawOverview() {
  const { context, width, height } = surface("overview");
  if (!width) return;
  const xOf = (/** @type {number} */ time) =>
    ((time - model.start) / (model.end - model.start)) * width;

  context.drawImage(waitersPicture(width, height), 0, 0, width, height);
  context.fillStyle = colours.alarm;
  for (const { start, end } of worstStalls())
    context.fillRect(xOf(start), 0, Math.max(xOf(end) - xOf(start), 2), 3);

  const [left, right] = [state.from, state.to].map((edge) => xOf(state.axis.toOwn(edge)));
  if (right - left < width - 1) {
    context.fillStyle = `${colours.page}99`;
    context.fillRect(0, 0, left, height);
    context.fillRect(right, 0, width - right, height);
    context.strokeStyle = colours.accent;
    context.lineWidth = 2;
    context.strokeRect(left, 1, Math.max(right - left, 1), height - 2);
  }
}
