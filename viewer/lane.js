/**
 * Lanes of blocks, as src/analysis/summary/lane.h describes them and src/output/view/tile.c
 * encodes them. Running totals make the cost of a question follow the pixels, not the blocks.
 */

/**
 * @import {Wait} from "#model"
 *
 * @typedef {"running" | "spinning" | "runnable" | "gil" | "lock" | "world" | "signal" | "io" |
 *   "sleep" | "unknown" | "idle" | "inner" | "hold" | "offCpu" | "collect" | "gap" | "requests" |
 *   "sightings" | "pause" | "queued" | "cpuTime"} LaneName
 * @typedef {Record<LaneName, Lane>} Lanes
 * @typedef {Omit<Wait, "thread" | "lane" | "start" | "end" | "cut" | "stack" | "responsible">} Cause
 */

/** The low bits of a block's third number. */
export const REQUESTED = 1,
  CUT = 2,
  ASLEEP = 4,
  RETAKEN = 8;
const NEW_THREAD = 16,
  NEW_CAUSE = 32,
  BITS = 64;

/** Reads the varints of a row. */
class Reader {
  /**
   * @param {string} bytes
   * @param {LaneName[]} kinds by their numbers
   */
  constructor(bytes, kinds) {
    this.bytes = bytes;
    this.kinds = kinds;
    this.position = 0;
  }

  /** Past the end, it is 0. */
  number() {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = this.bytes.charCodeAt(this.position++);
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  kind() {
    return this.kinds[this.number()];
  }

  /** @returns {Cause} */
  cause() {
    return {
      resource: this.number(),
      responsibleStack: this.number(),
      responsibleLane: this.kind(),
      culprit: this.number(),
      culpritStack: this.number(),
      culpritLane: this.kind(),
    };
  }
}

export class Lane {
  /**
   * @param {number} size
   * @param {Reader} reader
   */
  constructor(size, reader) {
    this.reader = reader;
    this.size = size;
    this.start = new Float64Array(size);
    this.end = new Float64Array(size);
    this.longest = new Float64Array(size);
    this.coveredBefore = new Float64Array(size + 1);
    this.spansBefore = new Float64Array(size + 1);
    this.stack = new Uint32Array(size);
    this.thread = new Uint32Array(size);
    this.flags = new Uint8Array(size);
    /** Few causes are ever looked at, so each stays in the row's bytes; 0 for none. */
    this.causeAt = new Uint32Array(size);
  }

  /** @param {number} at */
  cause(at) {
    const reader = this.causeAt[at] ? this.reader : new Reader("", this.reader.kinds);
    reader.position = this.causeAt[at];
    return reader.cause();
  }

  /**
   * The first block that ends at `time` or later.
   * @param {number} time
   */
  search(time, low = 0) {
    let high = low;
    for (let step = 1; high < this.size && this.end[high] < time; step *= 2) {
      low = high + 1;
      high = Math.min(high + step, this.size);
    }
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.end[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /**
   * The blocks that touch a range, as a first index and one past the last.
   * @param {number} from
   * @param {number} to
   */
  within(from, to) {
    const first = this.search(from);
    let last = this.search(to, first);
    while (last < this.size && this.start[last] <= to) last++;
    return [first, last];
  }

  /** @param {number} first */
  spans(first, last = first + 1) {
    return this.spansBefore[last] - this.spansBefore[first];
  }

  /**
   * How much the lane covers before `time`.
   * @param {number} time
   */
  coveredUntil(time, at = this.search(time)) {
    const before = this.coveredBefore[at];
    if (at === this.size || time <= this.start[at]) return before;
    const part = (time - this.start[at]) / (this.end[at] - this.start[at]);
    return before + (this.coveredBefore[at + 1] - before) * part;
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  covered(from, to) {
    return this.coveredUntil(to) - this.coveredUntil(from);
  }

  /**
   * Writes the share that the lane covers of each of `columns` steps from `from`.
   * @param {number} from
   * @param {number} step
   * @param {number} columns
   * @param {Float32Array} shares
   */
  shares(from, step, columns, shares) {
    let at = this.search(from);
    let before = this.coveredUntil(from, at);
    for (let x = 0; x < columns; x++) {
      const time = from + (x + 1) * step;
      at = this.search(time, at);
      const until = this.coveredUntil(time, at);
      shares[x] = (until - before) / step;
      before = until;
    }
  }

  /**
   * Of the first few blocks from `at`, the one with the most of a range to one span.
   * @param {number} at
   * @param {number} from
   * @param {number} to
   */
  widest(at, from, to) {
    let best = at;
    for (let next = at, most = 0; next < at + 8 && this.start[next] < to; next++) {
      const inside = Math.min(this.end[next], to) - Math.max(this.start[next], from);
      if (Math.min(inside, this.longest[next]) <= most) continue;
      most = Math.min(inside, this.longest[next]);
      best = next;
    }
    return best;
  }

  /**
   * The block with the longest span among those that touch a range, or -1.
   * @param {number} from
   * @param {number} to
   */
  longestWithin(from, to) {
    const [first, last] = this.within(from, to);
    let best = first < last ? first : -1;
    for (let at = first; at < last; at++) if (this.longest[at] > this.longest[best]) best = at;
    return best;
  }
}

const EMPTY = new Lane(0, new Reader("", []));

/**
 * @param {string} text
 * @param {LaneName[]} kinds
 */
export function decodeRow(text, kinds) {
  const reader = new Reader(atob(text), kinds);
  const lanes = /** @type {Lanes} */ (Object.fromEntries(kinds.map((kind) => [kind, EMPTY])));
  while (reader.position < reader.bytes.length) {
    const kind = reader.kind();
    const lane = (lanes[kind] = new Lane(reader.number(), reader));
    for (let at = 0, time = 0, thread = 0, cause = 0; at < lane.size; at++) {
      lane.start[at] = time += reader.number();
      const length = reader.number();
      lane.end[at] = time += length;
      const word = reader.number();
      const others = Math.floor(word / BITS);
      const bits = (lane.flags[at] = word % BITS);
      lane.spansBefore[at + 1] = lane.spansBefore[at] + others + 1;
      lane.coveredBefore[at + 1] = lane.coveredBefore[at] + (others ? reader.number() : length);
      lane.longest[at] = others ? reader.number() : length;
      lane.stack[at] = reader.number();
      lane.thread[at] = thread = bits & NEW_THREAD ? reader.number() : thread;
      lane.causeAt[at] = cause = bits & NEW_CAUSE ? reader.position : cause;
      if (bits & NEW_CAUSE) reader.cause();
    }
  }
  return lanes;
}
