/** What the picture's x axis counts: the trace's own times or ticks, or one GIL's ticks. */

import { count, counted, duration, exactDuration } from "#format";
import { model } from "#model";

/**
 * Exact at the given points, which include the ends of every hold that is long enough to see.
 * @param {number} value
 * @param {number[]} known in rising order
 * @param {number[]} wanted
 */
function interpolate(value, known, wanted) {
  let [low, high] = [0, known.length - 1];
  if (value >= known[high]) return wanted[high];
  if (value <= known[low]) return wanted[low];
  while (high - low > 1) {
    const middle = (low + high) >>> 1;
    if (known[middle] <= value) low = middle;
    else high = middle;
  }
  const part = (value - known[low]) / (known[high] - known[low]);
  return wanted[low] + part * (wanted[high] - wanted[low]);
}

export class Axis {
  /** @param {number} gil 0 for the trace's own axis, which selections and waits are measured on */
  constructor(gil) {
    this.gil = gil;
  }

  get #map() {
    return this.gil ? model.tickMaps.find(({ gil }) => gil === this.gil) : undefined;
  }

  get inTicks() {
    return this.gil !== 0 || model.unit === "ticks";
  }

  /** The length of the narrowest view. */
  get narrowest() {
    return this.gil ? 1 : 20;
  }

  /** @returns {[number, number]} */
  get extent() {
    const ticks = this.#map?.ticks ?? [model.start, model.end];
    return [ticks[0], Math.max(ticks[ticks.length - 1], ticks[0] + 1)];
  }

  /** @param {number} value on the trace's own axis */
  fromOwn(value) {
    return this.#map ? interpolate(value, this.#map.times, this.#map.ticks) : value;
  }

  /** @param {number} value */
  toOwn(value) {
    return this.#map ? interpolate(value, this.#map.ticks, this.#map.times) : value;
  }

  /** @param {number} value */
  amount(value) {
    return this.inTicks ? counted(value, "tick") : duration(value);
  }

  /**
   * @param {number} value
   * @param {number} [step] how far apart values are that must be told apart
   */
  exact(value, step) {
    return this.inTicks ? counted(value, "tick") : exactDuration(value, step);
  }

  /**
   * A number on the ruler.
   * @param {number} value
   * @param {number} step
   * @param {number} largest
   */
  mark(value, step, largest) {
    return this.inTicks ? count(value) : exactDuration(value, step, largest);
  }
}

export const OWN = new Axis(0);

/** @param {number} gil */
export const axisOf = (gil) =>
  model.tickMaps.some((map) => map.gil === gil) ? new Axis(gil) : OWN;
