/**
 * Drawing lanes as bands. Where spans can be told apart each is a bar. Elsewhere each column of
 * pixels shows the states by their true shares, and is written straight into an image.
 */

import { clamp } from "#format";
import { colours, packed, threadColour } from "#theme";

/**
 * @import {Lane} from "#lane"
 *
 * @typedef {object} Layer
 * @property {Lane} lane
 * @property {string} colour empty for the colour of each span's thread
 * @property {boolean} [inside] its spans are parts of others, so a thin one may vanish
 * @property {Lane[]} [under] lanes that are drawn over it, and whose time it gives up
 * @property {boolean} [beneath] its bars lie under all others
 * @property {string} [ink]
 * @property {(at: number) => string[]} [label] phrases, of which the last go first when there is no room
 *
 * @typedef {object} Band
 * @property {number} from
 * @property {number} to
 * @property {number} cell
 * @property {number} top
 * @property {number} height
 * @property {Layer[]} layers from the bottom up, none of them empty
 *
 * @typedef {object} Frame
 * @property {CanvasRenderingContext2D} context
 * @property {number} width
 * @property {number} height
 * @property {number} from
 * @property {number} pixel the time that one takes
 * @property {Buffer} buffer
 */

/** Bars need this many pixels each on average, which bounds what their least width exaggerates. */
const PIXELS_PER_BAR = 8;
/** How solid a span is drawn, however little of its pixel it covers. */
const FAINTEST = 0.12;
const LABEL_WIDTH = 44;

/** What dense bands are painted into. */
export class Buffer {
  canvas = document.createElement("canvas");
  image = new ImageData(1, 1);

  /** @param {Frame} frame */
  clear({ width, height }) {
    if (this.image.width !== width || this.image.height !== height)
      this.image = new ImageData((this.canvas.width = width), (this.canvas.height = height));
    return new Int32Array(this.image.data.buffer).fill(0);
  }

  /** @param {Frame} frame */
  show({ context }) {
    this.canvas.getContext("2d")?.putImageData(this.image, 0, 0);
    context.imageSmoothingEnabled = false;
    context.drawImage(this.canvas, 0, 0);
  }
}

/** @type {Float32Array[]} for each layer, reused from band to band */
const shares = [];

/**
 * @param {Frame} frame
 * @param {number} time
 */
export const xOf = (frame, time) => clamp((time - frame.from) / frame.pixel, -20, frame.width + 20);

/** @param {number} x */
const snap = (x) => Math.round(x * devicePixelRatio) / devicePixelRatio;

/**
 * The most spans that any layer has for a pixel, on average.
 * @param {Frame} frame
 * @param {Band} band
 */
function crowding(frame, band) {
  const pixels = (band.to - band.from) / frame.pixel + PIXELS_PER_BAR;
  const counts = band.layers.map(({ lane }) => {
    const [first, last] = lane.within(band.from, band.to);
    // A merged block can never be a bar.
    const spans = lane.spans(first, last);
    return spans > last - first ? Math.max(spans, pixels / 2) : spans;
  });
  return Math.max(0, ...counts) / pixels;
}

/**
 * What counters gained fills only the room that spans leave.
 * @param {Band} band
 */
const isOfCounters = (band) => band.cell === Infinity;

/**
 * A blend would hide that a wide merged block is a mixture.
 * @param {Frame} frame
 * @param {Band} band
 */
const isStacked = (frame, band) => crowding(frame, band) > 1.5 || band.cell > 2 * frame.pixel;

/**
 * Calls `paint` with each column's share of each layer, from the bottom layer up.
 * @param {Frame} frame
 * @param {Band} band
 * @param {(x: number, part: number, pixel: number) => void} paint
 */
function eachShare(frame, band, paint) {
  const left = Math.max(Math.round(xOf(frame, band.from)), 0);
  const columns = Math.min(Math.round(xOf(frame, band.to)), frame.width) - left;
  const from = frame.from + left * frame.pixel;
  const { layers } = band;
  // Sampled waits can overlap exact spans; the earlier layer keeps the room.
  const room = new Float32Array(Math.max(columns, 0)).fill(1);

  layers.forEach(({ lane }, index) => {
    if (!(shares[index]?.length >= columns)) shares[index] = new Float32Array(frame.width);
    lane.shares(from, frame.pixel, columns, shares[index]);
  });
  layers.forEach(({ lane, colour, under }, index) => {
    const own = shares[index];
    const above = shares.filter((_, other) => under?.includes(layers[other]?.lane));
    let pixel = colour ? packed(colour) : 0;
    for (let x = 0, at = 0; x < columns; x++) {
      let part = own[x];
      for (let other = 0; other < above.length; other++) part -= above[other][x];
      part = Math.min(part, room[x]);
      if (part < 1e-6) continue;
      room[x] -= part;
      if (!colour) {
        const start = from + x * frame.pixel;
        at = lane.search(start, at);
        pixel = packed(threadColour(lane.thread[lane.widest(at, start, start + frame.pixel)]));
      }
      paint(left + x, part, pixel);
    }
  });
}

/**
 * With many spans to a pixel, each state gets its share of the column's height.
 * @param {Frame} frame
 * @param {Band} band
 * @param {Int32Array} pixels
 */
function paintStacked(frame, band, pixels) {
  const { width } = frame;
  const bottom = band.top + band.height;
  const stacked = new Float32Array(width);
  // Counters always gain a little, which would draw a line under every row.
  const least = isOfCounters(band) ? 0.03 : 0;

  eachShare(frame, band, (x, part, pixel) => {
    const base = bottom - Math.round(stacked[x] * band.height);
    stacked[x] = Math.min(stacked[x] + part, 1);
    const top = bottom - Math.round(stacked[x] * band.height);
    const end = Math.min(base, frame.height) * width;
    for (let to = Math.max(top, 0) * width + x; to < end; to += width)
      if (!least || !pixels[to]) pixels[to] = pixel;
    // A state too rare for a whole pixel leaves a faint one, so that the row is not blank.
    const faint = (base - 1) * width + x;
    if (top === base && base > band.top && pixels[faint] === 0 && part > least)
      pixels[faint] = pixel & 0x90ffffff;
  });
}

/**
 * With few, the column's colour is mixed by share, which draws the spans with smooth edges.
 * @param {Frame} frame
 * @param {Band} band
 * @param {Int32Array} pixels
 */
function paintBlended(frame, band, pixels) {
  const sums = new Float32Array(frame.width * 4);
  eachShare(frame, band, (x, part, pixel) => {
    for (let channel = 0; channel < 4; channel++)
      sums[4 * x + channel] += part * ((pixel >>> (8 * channel)) & 255);
  });
  const line = new Uint8ClampedArray(sums.length);
  let [left, right] = [frame.width, 0];
  for (let at = 0; at < sums.length; at += 4) {
    if (!sums[at + 3]) continue;
    for (let channel = 0; channel < 3; channel++)
      line[at + channel] = (255 * sums[at + channel]) / sums[at + 3];
    line[at + 3] = Math.max(sums[at + 3], FAINTEST * 255);
    left = Math.min(left, at / 4);
    right = at / 4 + 1;
  }
  const used = new Int32Array(line.buffer).subarray(left, right);
  for (let y = Math.max(band.top, 0); y < Math.min(band.top + band.height, frame.height); y++)
    if (used.length) pixels.set(used, y * frame.width + left);
}

/**
 * @param {Frame} frame
 * @param {Band} band
 */
function drawBars(frame, band) {
  const { context } = frame;
  // Thin bars go last, or their wide neighbours would hide them.
  for (const pass of ["beneath", "wide", "thin"])
    for (const { lane, colour, inside, beneath } of band.layers) {
      if ((pass === "beneath") !== Boolean(beneath)) continue;
      const [first, end] = lane.within(band.from, band.to);
      for (let at = first; at < end; at++) {
        const left = xOf(frame, Math.max(lane.start[at], band.from));
        const right = xOf(frame, Math.min(lane.end[at], band.to));
        const thin = right - left < 1;
        if (!beneath && thin !== (pass === "thin")) continue;
        const abutting = !inside && lane.start[at + 1] - lane.end[at] < frame.pixel;
        const seam = abutting && right - left > 4 ? 1 : 0;
        context.fillStyle = colour || threadColour(lane.thread[at]);
        context.globalAlpha = thin ? Math.max(right - left, inside ? 0 : 0.55) : 1;
        const width = Math.max(snap(right) - snap(left) - seam, 1);
        context.fillRect(snap(left), band.top, width, band.height);
      }
    }
  context.globalAlpha = 1;
}

/**
 * Visits the blocks at least `width` pixels wide, by probing rather than scanning.
 * @param {Frame} frame
 * @param {{from: number, to: number}} range
 * @param {Lane} lane
 * @param {number} width
 * @param {(at: number, left: number, right: number) => void} visit
 */
export function eachWide(frame, range, lane, width, visit) {
  const step = width * frame.pixel;
  for (let time = range.from, at = 0; time < range.to; time += step) {
    at = lane.search(time, at);
    if (at === lane.size) return;
    const [start, end] = [Math.max(lane.start[at], range.from), Math.min(lane.end[at], range.to)];
    if (end - start >= step) visit(at, xOf(frame, start), xOf(frame, end));
    time = Math.max(time, end - step / 2);
    at++;
  }
}

/**
 * @param {Frame} frame
 * @param {Band} band
 */
function drawLabels(frame, band) {
  const { context } = frame;
  const labelled = band.layers.filter(({ label }) => label);
  const upwards = [true, false].flatMap((low) =>
    labelled.filter(({ beneath = false }) => beneath === low),
  );
  for (const [index, { lane, label, ink }] of upwards.entries()) {
    if (!label || band.height < 12) continue;
    context.fillStyle = ink ?? colours["on-pale"];
    eachWide(frame, band, lane, LABEL_WIDTH, (at, left, right) => {
      const [start, end] = [lane.start[at], lane.end[at]];
      const hidden = upwards
        .slice(index + 1)
        .some((above) => above.lane.covered(start, end) > (end - start) / 2);
      if (hidden || lane.spans(at) > 1) return;
      // The text loses whole phrases from its end until it fits.
      const phrases = label(at);
      while (phrases.length && context.measureText(phrases.join(" · ")).width > right - left - 9)
        phrases.pop();
      context.fillText(phrases.join(" · "), left + 5, band.top + band.height / 2 + 0.5);
    });
  }
}

/**
 * @param {Frame} frame
 * @param {Band[]} bands
 */
export function drawBands(frame, bands) {
  const sparse = new Set(bands.filter((band) => crowding(frame, band) <= 1 / PIXELS_PER_BAR));
  if (sparse.size < bands.length) {
    const pixels = frame.buffer.clear(frame);
    for (const band of [
      ...bands.filter((each) => !isOfCounters(each)),
      ...bands.filter(isOfCounters),
    ])
      if (!sparse.has(band))
        (isStacked(frame, band) ? paintStacked : paintBlended)(frame, band, pixels);
    frame.buffer.show(frame);
  }
  for (const band of sparse) drawBars(frame, band);
  for (const band of bands) drawLabels(frame, band);
}
