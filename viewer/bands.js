/**
 * Drawing lanes as bands. Where spans can be told apart each is a bar. Elsewhere each column of
 * pixels is divided among the states by their true shares, and written straight into an image.
 */

import { clamp } from "#format";
import { colours, packed, threadColour } from "#theme";

/**
 * @import {Lane} from "#lane"
 *
 * @typedef {object} Layer
 * @property {Lane} lane
 * @property {string} colour empty for the colour of each span's thread
 * @property {boolean} [inside] its spans are parts of the previous layer's
 * @property {string} [ink]
 * @property {(at: number, width: number) => string} [label]
 *
 * @typedef {object} Band
 * @property {number} from
 * @property {number} to
 * @property {number} top
 * @property {number} height
 * @property {Layer[]} layers from the bottom up
 *
 * @typedef {object} Frame
 * @property {CanvasRenderingContext2D} context
 * @property {number} width
 * @property {number} height
 * @property {number} from
 * @property {number} pixel the time that one takes
 */

/** Bars need this many pixels each on average, which bounds what their least width exaggerates. */
const PIXELS_PER_BAR = 5;
const LABEL_WIDTH = 44;

const sheet = document.createElement("canvas");
let image = new ImageData(1, 1);
/** @type {Float32Array[]} */
let shares = [];

/**
 * @param {Frame} frame
 * @param {number} time
 */
export const xOf = (frame, time) => clamp((time - frame.from) / frame.pixel, -20, frame.width + 20);

/** @param {number} x */
const snap = (x) => Math.round(x * devicePixelRatio) / devicePixelRatio;

/**
 * @param {Frame} frame
 * @param {Band} band
 */
function isSparse(frame, band) {
  const room = (band.to - band.from) / frame.pixel / PIXELS_PER_BAR + 2;
  return band.layers.every(({ lane }) => {
    const [first, last] = lane.within(band.from, band.to);
    return last - first <= room && lane.spans(first, last) === last - first;
  });
}

/**
 * @param {Frame} frame
 * @param {Band} band
 * @param {Int32Array} pixels
 */
function paintShares(frame, band, pixels) {
  const left = Math.max(Math.round(xOf(frame, band.from)), 0);
  const columns = Math.min(Math.round(xOf(frame, band.to)), frame.width) - left;
  const from = frame.from + left * frame.pixel;
  const layers = band.layers.filter(({ lane }) => lane.size);
  const bottom = band.top + band.height;
  const stacked = new Float32Array(Math.max(columns, 0));

  layers.forEach(({ lane }, index) => lane.shares(from, frame.pixel, columns, shares[index]));
  layers.forEach(({ lane, colour }, index) => {
    const own = shares[index];
    const inner = layers[index + 1]?.inside ? shares[index + 1] : null;
    let pixel = colour ? packed(colour) : 0;
    for (let x = 0, at = 0; x < columns; x++) {
      const part = inner ? own[x] - inner[x] : own[x];
      if (part < 1e-6) continue;
      if (!colour) {
        at = Math.min(lane.search(from + (x + 0.5) * frame.pixel, at), lane.size - 1);
        const early = at > 0 && lane.start[at] > from + (x + 1) * frame.pixel;
        pixel = packed(threadColour(lane.thread[early ? at - 1 : at]));
      }
      const base = bottom - Math.round(stacked[x] * band.height);
      stacked[x] = Math.min(stacked[x] + part, 1);
      const top = bottom - Math.round(stacked[x] * band.height);
      const end = Math.min(base, frame.height) * frame.width;
      for (let to = Math.max(top, 0) * frame.width + left + x; to < end; to += frame.width)
        pixels[to] = pixel;
      // A state too rare for a whole pixel leaves a faint one, so that the row is not blank.
      const faint = (base - 1) * frame.width + left + x;
      if (top === base && base > band.top && pixels[faint] === 0)
        pixels[faint] = pixel & 0x90ffffff;
    }
  });
}

/**
 * @param {Frame} frame
 * @param {Band} band
 */
function drawBars(frame, band) {
  const { context } = frame;
  // Thin bars go last, or their wide neighbours would hide them.
  for (const thin of [false, true])
    for (const { lane, colour, inside } of band.layers) {
      const [first, last] = lane.within(band.from, band.to);
      for (let at = first; at < last; at++) {
        const left = xOf(frame, Math.max(lane.start[at], band.from));
        const right = xOf(frame, Math.min(lane.end[at], band.to));
        if (right - left < 1 !== thin) continue;
        const abutting = !inside && lane.start[at + 1] - lane.end[at] < frame.pixel;
        const seam = abutting && right - left > 4 ? 1 : 0;
        context.fillStyle = colour || threadColour(lane.thread[at]);
        context.globalAlpha = thin && inside ? right - left : 1;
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
  for (const { lane, label, ink } of band.layers) {
    if (!label || band.height < 12) continue;
    context.fillStyle = ink ?? colours["on-wait"];
    eachWide(frame, band, lane, LABEL_WIDTH, (at, left, right) => {
      if (lane.spans(at) > 1) return;
      // The text loses whole phrases from its end until it fits.
      const phrases = label(at, right - left).split(" · ");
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
  const sparse = new Set(bands.filter((band) => isSparse(frame, band)));
  if (sparse.size < bands.length) {
    if (image.width !== frame.width || image.height !== frame.height) {
      image = new ImageData((sheet.width = frame.width), (sheet.height = frame.height));
      shares = [0, 1, 2].map(() => new Float32Array(frame.width));
    }
    const pixels = new Int32Array(image.data.buffer).fill(0);
    for (const band of bands) if (!sparse.has(band)) paintShares(frame, band, pixels);
    sheet.getContext("2d")?.putImageData(image, 0, 0);
    frame.context.imageSmoothingEnabled = false;
    frame.context.drawImage(sheet, 0, 0);
  }
  for (const band of sparse) drawBars(frame, band);
  for (const band of bands) drawLabels(frame, band);
}
