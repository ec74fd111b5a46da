/** What is drawn over the bands: requests, collector pauses, stalls, gaps and missing detail. */

import { eachWide, xOf } from "#bands";
import { colours, threadColour } from "#theme";

/**
 * @import {Frame} from "#bands"
 * @import {Lane} from "#lane"
 * @import {Piece} from "#source"
 * @typedef {{top: number, height: number}} Box
 */

/** A merged block this wide no longer passes for a pixel's worth. */
export const COARSE_PIXELS = 4;

/**
 * Visits the blocks of a piece, skipping all but the first that end in each `width` pixels.
 * @param {Frame} frame
 * @param {Piece} piece
 * @param {Lane} lane
 * @param {number} width
 * @param {(left: number, right: number, first: number) => void} visit
 */
function eachCluster(frame, piece, lane, width, visit) {
  for (let at = lane.search(piece.from); at < lane.size && lane.start[at] <= piece.to;) {
    const start = Math.max(lane.start[at], piece.from);
    const next = lane.search(start + width * frame.pixel, at + 1);
    visit(xOf(frame, start), xOf(frame, Math.min(lane.end[next - 1], piece.to)), at);
    at = next;
  }
}

/**
 * A triangle for a drop request, and a dot for one that follows too closely.
 * @param {Frame} frame
 * @param {Piece} piece
 * @param {Lane} lane
 * @param {Box} box
 */
export function drawRequests(frame, piece, lane, { top }) {
  const { context } = frame;
  let previous = -Infinity;
  context.fillStyle = colours.soft;
  context.beginPath();
  eachCluster(frame, piece, lane, 3, (x, right) => {
    if (x - previous < 16) context.fillRect(Math.round(x), top - 3, 1, 2);
    else {
      context.moveTo(x - 3, top - 4);
      context.lineTo(x + 3, top - 4);
      context.lineTo(x, top + 1);
    }
    previous = right;
  });
  context.fillStyle = colours.ink;
  context.fill();
}

/**
 * A stroke wherever a thread was seen on a CPU.
 * @param {Frame} frame
 * @param {Piece} piece
 * @param {Lane} lane
 * @param {Box} box
 */
export function drawSightings(frame, piece, lane, { top, height }) {
  eachCluster(frame, piece, lane, 2, (x, _, at) => {
    frame.context.fillStyle = threadColour(lane.thread[at]);
    frame.context.fillRect(Math.round(x), top + 3, 2, height - 6);
  });
}

/**
 * @param {Frame} frame
 * @param {Piece} piece
 * @param {Lane} lane
 * @param {Box} box
 */
export function drawCollections(frame, piece, lane, { top, height }) {
  frame.context.fillStyle = colours.collect;
  eachCluster(frame, piece, lane, 1, (left, right) =>
    frame.context.fillRect(left, top, Math.max(right - left, 1), Math.max(height / 4, 4)),
  );
}

/**
 * @param {Frame} frame
 * @param {number} time
 * @param {Box} box
 */
export function drawStallMark(frame, time, { top }) {
  const { context } = frame;
  const x = xOf(frame, time);
  context.beginPath();
  context.moveTo(x, top - 5);
  context.lineTo(x + 5, top);
  context.lineTo(x, top + 5);
  context.lineTo(x - 5, top);
  context.closePath();
  context.lineWidth = 2;
  context.strokeStyle = colours.page;
  context.fillStyle = colours.alarm;
  context.stroke();
  context.fill();
}

/** @type {WeakMap<Lane, number[]>} */
const outliers = new WeakMap();

/**
 * The blocks that hold a lane's few waits far above its usual one, which a share would hide.
 * @param {Lane} lane
 * @param {number} least
 */
export function outliersOf(lane, least) {
  let found = outliers.get(lane);
  if (!found) {
    const bar = Math.max(least, (10 * lane.coveredBefore[lane.size]) / lane.spans(0, lane.size));
    found = [];
    for (let at = 0; at < lane.size; at++) if (lane.longest[at] >= bar) found.push(at);
    found = found.sort((a, b) => lane.longest[b] - lane.longest[a]).slice(0, 8);
    outliers.set(lane, found);
  }
  return found;
}

/** @type {Map<string, CanvasPattern | null>} */
const hatches = new Map();

/**
 * @param {Frame} frame
 * @param {string} colour
 */
function useHatch({ context }, colour) {
  if (!hatches.has(colour)) {
    const tile = new OffscreenCanvas(6, 6);
    const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
    pen.fillStyle = colour;
    for (let step = 0; step < 6; step++) pen.fillRect(step, 5 - step, 1, 1);
    hatches.set(colour, context.createPattern(tile, "repeat"));
  }
  context.fillStyle = hatches.get(colour) ?? colour;
}

/**
 * @param {Frame} frame
 * @param {Piece} piece
 * @param {Lane} lane
 * @param {Box} box
 */
export function drawGaps(frame, piece, lane, { top, height }) {
  useHatch(frame, colours.soft);
  eachCluster(frame, piece, lane, 1, (left, right) =>
    frame.context.fillRect(left, top, Math.max(right - left, 2), height),
  );
}

/**
 * Hatches what no piece covers, so that it does not pass for a thread that did nothing.
 * @param {Frame} frame
 * @param {Piece[]} pieces
 * @param {Box} box
 */
export function drawUnloaded(frame, pieces, { top, height }) {
  const { context, width } = frame;
  const edges = pieces.flatMap(({ from, to }) => [xOf(frame, from), xOf(frame, to)]);
  const holes = [0, ...edges.sort((a, b) => a - b), width];
  for (let at = 0; at < holes.length; at += 2) {
    const [left, wide] = [holes[at], holes[at + 1] - holes[at]];
    if (wide < 1) continue;
    useHatch(frame, colours.line);
    context.fillRect(left, top, wide, height);
    context.fillStyle = colours.soft;
    if (wide > 80) context.fillText("Not loaded", left + 5, top + height / 2);
  }
}

/**
 * Hatches the blocks whose spans were left out. Returns whether there were any.
 * @param {Frame} frame
 * @param {Piece} piece
 * @param {Lane[]} lanes
 * @param {Box} box
 */
export function drawMissingDetail(frame, piece, lanes, { top, height }) {
  let found = false;
  if (piece.cell < COARSE_PIXELS * frame.pixel) return false;
  useHatch(frame, colours.page);
  for (const lane of lanes)
    eachWide(frame, piece, lane, COARSE_PIXELS, (at, left, right) => {
      if (lane.spans(at) === 1 || !lane.longest[at]) return;
      frame.context.fillRect(left, top, right - left, height);
      found = true;
    });
  return found;
}
