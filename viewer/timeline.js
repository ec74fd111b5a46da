/** The picture: every visible row, then the selected chain and range. */

import { Buffer, drawBands, xOf } from "#bands";
import { byId, surface } from "#dom";
import { drawLabels } from "#labels";
import { bandsOf, boxOf, lanesShown, stripOf } from "#layers";
import { drawChain } from "#links";
import { looks, worstStalls } from "#model";
import * as overlays from "#overlays";
import { pinnedRow, rowsBetween } from "#rows";
import { rulerSteps } from "#ruler";
import { piecesOf } from "#source";
import { state } from "#state";
import { colours } from "#theme";

/**
 * @import {Frame} from "#bands"
 * @import {Box} from "#overlays"
 * @import {Row} from "#rows"
 */

/** Rows this far off the screen are fetched too, so that scrolling finds them. */
const LOOK_AHEAD = 200;
/** The row of what concerns all others. */
const TRACE = "g0";
const buffers = { rows: new Buffer(), pinned: new Buffer() };

/** @param {string} key */
const visible = (key) => piecesOf(state.axis, key, state.from, state.to);

/**
 * The rows whose missing stretches are this row's too.
 * @param {Row} row
 */
export const keysBehind = ({ key, subject }) => [
  TRACE,
  key,
  ...(subject?.gil ? [`r${subject.gil}`] : []),
];

/**
 * The pale track under a row, for as long as its thread lived.
 * @param {Frame} frame
 * @param {Row} row
 * @param {Box} box
 */
function drawTrack(frame, row, box) {
  const [born, ended] = (!state.axis.gil && row.subject?.life) || [0, 0];
  frame.context.fillStyle = colours.track;
  for (const { from, to } of visible(row.key)) {
    const left = xOf(frame, Math.max(from, born));
    const right = xOf(frame, ended ? Math.min(to, ended) : to);
    if (right > left) frame.context.fillRect(left, box.top, right - left, box.height);
  }
}

/**
 * @param {Frame} frame
 * @param {Row} row
 * @param {Box} box
 */
function drawStallMarks(frame, { key, subject }, box) {
  const least = state.axis.gil ? 1 : (subject?.remarkable ?? 0);
  for (const piece of visible(key))
    for (const waits of [piece.lanes.gil, piece.lanes.lock, piece.lanes.world])
      for (const at of waits.size ? overlays.outliersOf(waits, least) : []) {
        const middle = (waits.start[at] + waits.end[at]) / 2;
        if (middle >= piece.from && middle < piece.to && waits.longest[at] < 6 * frame.pixel)
          overlays.drawStallMark(frame, middle, box);
      }
  for (const { thread, start, end } of state.axis.gil ? [] : worstStalls())
    if (thread === subject?.thread && end - start < 6 * frame.pixel)
      overlays.drawStallMark(frame, (start + end) / 2, box);
}

/**
 * @param {Frame} frame
 * @param {Row} row
 * @param {Box} box
 */
function drawOverlays(frame, row, box) {
  const followsCpu = row.type === "cpu" || (row.type === "thread" && looks.running.used);
  for (const piece of keysBehind(row).flatMap(visible)) {
    overlays.drawGaps(frame, piece, piece.lanes.gap, box);
    if (followsCpu)
      overlays.drawGaps(frame, piece, piece.lanes.pause, row.type === "cpu" ? box : stripOf(box));
  }
  for (const piece of visible(row.key)) {
    overlays.drawSightings(frame, piece, piece.lanes.sightings, box);
    overlays.drawCollections(frame, piece, piece.lanes.collect, box);
    overlays.drawRequests(frame, piece, piece.lanes.requests, box);
  }
  if (row.type === "thread") drawStallMarks(frame, row, box);
}

/**
 * @param {Frame} frame
 * @param {Row[]} shown
 * @param {number} scroll
 * @param {boolean} final no better detail is on its way
 * @returns {boolean} whether some of it lacks detail
 */
function drawRows(frame, shown, scroll, final) {
  const rows = shown.filter(({ key }) => key).map((row) => ({ row, box: boxOf(row, scroll) }));
  let coarse = false;

  frame.context.fillStyle = `${colours.line}99`;
  for (const time of rulerSteps(frame.width).times)
    frame.context.fillRect(Math.round(xOf(frame, time)), 0, 1, frame.height);
  for (const { row, box } of rows) drawTrack(frame, row, box);
  drawBands(
    frame,
    rows.flatMap(({ row, box }) => visible(row.key).flatMap((piece) => bandsOf(row, piece, box))),
  );
  for (const { row, box } of rows) {
    if (final) overlays.drawUnloaded(frame, visible(row.key), box);
    for (const piece of final ? visible(row.key) : []) {
      const lanes = lanesShown(row).map((name) => piece.lanes[name]);
      coarse = overlays.drawMissingDetail(frame, piece, lanes, box) || coarse;
    }
    drawOverlays(frame, row, box);
  }
  return coarse;
}

/** The selection on the axis shown. */
export const selection = () =>
  state.dragged ?? state.range?.map((edge) => state.axis.fromOwn(edge));

/** @param {Frame} frame */
function drawSelection(frame) {
  const [left, right] = selection()?.map((edge) => Math.round(xOf(frame, edge))) ?? [];
  if (left === undefined) return;
  frame.context.fillStyle = `${colours.accent}22`;
  frame.context.fillRect(left, 0, right - left, frame.height);
  frame.context.fillStyle = colours.accent;
  for (const x of [left, right]) frame.context.fillRect(x - 1, 0, 2, frame.height);
}

/**
 * @param {boolean} final no better detail is on its way
 * @returns {boolean} whether some of what is shown lacks detail
 */
export function drawTimeline(final) {
  const { context, width, height } = surface("plot");
  if (!width || !height) return false;
  const pixel = (state.to - state.from) / width;
  const frame = { context, width, height, from: state.from, pixel, buffer: buffers.rows };
  const scroll = Math.round(byId("scroller").scrollTop);
  const shown = rowsBetween(scroll, scroll + height);
  const pinned = pinnedRow(scroll);

  drawLabels(pinned ? [...shown, pinned] : shown, scroll);
  const coarse = drawRows(frame, shown, scroll, final);
  drawChain(frame, scroll);
  if (pinned) {
    context.clearRect(0, 0, width, pinned.height);
    drawRows({ ...frame, height: pinned.height, buffer: buffers.pinned }, [pinned], scroll, final);
  }
  drawSelection(frame);
  return coarse;
}

/** The rows of tiles that the picture draws from. */
export function keysInView() {
  const { scrollTop, clientHeight } = byId("scroller");
  const rows = rowsBetween(scrollTop - LOOK_AHEAD, scrollTop + clientHeight + LOOK_AHEAD);
  const keys = [...rows, pinnedRow(scrollTop) ?? []].flat().flatMap(keysBehind);
  return [...new Set(keys)].filter(Boolean);
}
