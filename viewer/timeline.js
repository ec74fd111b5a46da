/** The picture: every visible row, then the selection and the link from waiter to holder. */

import { drawBands, xOf } from "#bands";
import { byId, surface } from "#dom";
import { amount, clamp } from "#format";
import { COLLECT, CUT, GAP, HOLD, OFF_CPU, REQUESTS, RUN, RUNNABLE, SIGHTINGS, WAIT } from "#lane";
import * as overlays from "#overlays";
import { convert, model, place, remarkable, siteOf, threadName, worstStalls } from "#model";
import { drawLabels, findRow, rowsBetween } from "#rows";
import { rulerSteps } from "#ruler";
import { piecesOf } from "#source";
import { inTicks, state } from "#state";
import { colours } from "#theme";

/**
 * @import {Band, Frame, Layer} from "#bands"
 * @import {Lane} from "#lane"
 * @import {Box} from "#overlays"
 * @import {Row} from "#rows"
 */

/** Rows this far off the screen are fetched too, so that scrolling finds them. */
const LOOK_AHEAD = 200;

const hasCpuStrip = () => !state.axis && model.laneKinds.includes(RUN);

/**
 * Where a row's main band goes.
 * @param {Row} row
 * @param {number} scroll
 * @returns {Box}
 */
export function boxOf(row, scroll) {
  const top = row.top - scroll;
  if (row.type === "gil") return { top: top + 13, height: 16 };
  if (row.type === "cpu" || !row.gil) return { top: top + 3, height: row.height - 6 };
  const margin = row.height > 40 ? 7 : 4;
  const below = hasCpuStrip() ? margin + (row.height > 30 ? 3 : 0) : margin - 2;
  return { top: top + margin, height: row.height - margin - below };
}

/**
 * @param {string} key
 */
const visible = (key) => piecesOf(state.axis, key, state.from, state.to);

/** @param {Lane} lane */
const describe = (lane) => (/** @type {number} */ at) => {
  const site = siteOf(lane.stack[at]);
  const length = `${lane.flags[at] & CUT ? "≥ " : ""}${amount(lane.longest[at], inTicks())}`;
  return [length, site && place(site), site?.source].filter(Boolean).join(" · ");
};

/**
 * @param {Row} row
 * @param {Lane[]} lanes
 * @returns {Layer[]}
 */
function layersOf(row, lanes) {
  if (row.type !== "thread") {
    const lane = lanes[row.type === "gil" ? HOLD : RUN];
    return [{ lane, colour: "", ink: "#10151c", label: (at) => threadName(lane.thread[at]) }];
  }
  if (!row.gil)
    return [
      { lane: lanes[RUN], colour: colours.running },
      { lane: lanes[RUNNABLE], colour: colours.runnable },
    ];
  const [holds, waits] = [lanes[HOLD], lanes[WAIT]];
  return [
    { lane: holds, colour: colours.hold, ink: colours["on-hold"], label: describe(holds) },
    { lane: lanes[OFF_CPU], colour: colours["off-cpu"], inside: true },
    { lane: waits, colour: colours.wait, ink: colours["on-wait"], label: describe(waits) },
  ];
}

/**
 * The pale track under a row, for as long as its thread lived.
 * @param {Frame} frame
 * @param {Row} row
 * @param {Box} box
 */
function drawTrack(frame, row, box) {
  const life = row.type === "thread" && !state.axis ? model.threads[row.thread] : null;
  const [left, right] = life?.end
    ? [xOf(frame, life.start), xOf(frame, life.end)]
    : [0, frame.width];
  frame.context.fillStyle = colours.released;
  frame.context.fillRect(left, box.top, right - left, box.height);
}

/**
 * @param {Row} row
 * @param {Box} box
 * @returns {Band[]}
 */
function bandsOf(row, box) {
  /** @type {(shown: Row, where: Box) => Band[]} */
  const bands = (shown, where) =>
    visible(`${shown.gil}.${shown.thread}`).map(({ from, to, cell, lanes }) => ({
      from,
      to,
      cell,
      ...where,
      layers: layersOf(shown, lanes),
    }));
  if (row.type !== "thread" || !row.gil || !hasCpuStrip()) return bands(row, box);
  const strip = { top: box.top + box.height + 1, height: row.height > 30 ? 4 : 2 };
  return [...bands(row, box), ...bands({ ...row, gil: 0 }, strip)];
}

/**
 * @param {Frame} frame
 * @param {Row} row
 * @param {Box} box
 */
function drawMarks(frame, row, box) {
  if (row.type === "cpu" || !row.gil) overlays.drawCpuGaps(frame, model.cpuGaps, box);
  for (const key of ["0.0", `${row.gil}.0`].slice(0, row.type === "cpu" || !row.gil ? 1 : 2))
    for (const piece of visible(key)) overlays.drawGaps(frame, piece, piece.lanes[GAP], box);
  for (const piece of row.type === "cpu" ? visible(`${row.gil}.${row.thread}`) : [])
    overlays.drawSightings(frame, piece, piece.lanes[SIGHTINGS], box);
  if (row.type !== "thread" || !row.gil) return;

  for (const piece of visible(`${row.gil}.${row.thread}`)) {
    const waits = piece.lanes[WAIT];
    overlays.drawCollections(frame, piece, piece.lanes[COLLECT], box);
    overlays.drawRequests(frame, piece, piece.lanes[REQUESTS], box);
    const least = state.axis ? 1 : remarkable(row.gil);
    for (const at of overlays.outliersOf(waits, least)) {
      const middle = (waits.start[at] + waits.end[at]) / 2;
      if (middle >= piece.from && middle < piece.to && waits.longest[at] < 6 * frame.pixel)
        overlays.drawStallMark(frame, middle, box);
    }
  }
  for (const { gil, thread, start, wait } of state.axis ? [] : worstStalls())
    if (gil === row.gil && thread === row.thread && wait < 6 * frame.pixel)
      overlays.drawStallMark(frame, start + wait / 2, box);
}

/**
 * Fades all but the stall, outlines it and its holder, and joins the two.
 * @param {Frame} frame
 * @param {number} scroll
 */
function drawStall(frame, scroll) {
  const { stall } = state;
  const waiter = stall && !state.axis && findRow(stall.gil, stall.thread);
  if (!stall || !waiter) return;
  const { context } = frame;
  const [left, right] = [xOf(frame, stall.start), xOf(frame, stall.start + stall.wait)];
  const holder = findRow(stall.gil, stall.holder);
  const boxes = (holder ? [waiter, holder] : [waiter]).map((row) => boxOf(row, scroll));

  context.beginPath();
  context.rect(0, 0, frame.width, frame.height);
  context.rect(left, 0, right - left, frame.height);
  context.fillStyle = `${colours.page}66`;
  context.fill("evenodd");
  context.strokeStyle = context.fillStyle = colours.ink;
  context.lineWidth = 2;
  context.beginPath();
  for (const box of boxes)
    context.roundRect(left - 1, box.top - 1, right - left + 2, box.height + 2, 3);
  context.stroke();
  if (!holder) return;

  const [from, to] = boxes;
  const down = to.top > from.top ? 1 : -1;
  const x = Math.round(right - Math.min((right - left) / 2, 40));
  const start = from.top + from.height / 2;
  const tip = down > 0 ? to.top - 1 : to.top + to.height + 1;
  context.fillRect(x - 1, start, 2, tip - start - 4 * down);
  context.beginPath();
  context.arc(x, start, 4, 0, 2 * Math.PI);
  context.moveTo(x, tip);
  context.lineTo(x - 5, tip - 8 * down);
  context.lineTo(x + 5, tip - 8 * down);
  context.fill();
}

/** The selection on the axis shown. */
export const selection = () =>
  state.dragged ?? state.range?.map((edge) => convert(edge, 0, state.axis));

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
  const frame = {
    context,
    width,
    height,
    from: state.from,
    pixel: (state.to - state.from) / width,
  };
  const scroll = Math.round(byId("scroller").scrollTop);
  const shown = rowsBetween(scroll, scroll + height);
  const rows = shown.filter((row) => row.type !== "heading");
  let coarse = false;

  drawLabels(shown, scroll);
  context.fillStyle = `${colours.line}99`;
  for (const time of rulerSteps(width).times)
    context.fillRect(Math.round(xOf(frame, time)), 0, 1, height);
  for (const row of rows) drawTrack(frame, row, boxOf(row, scroll));
  drawBands(
    frame,
    rows.flatMap((row) => bandsOf(row, boxOf(row, scroll))),
  );
  for (const row of rows) {
    const box = boxOf(row, scroll);
    for (const piece of final ? visible(`${row.gil}.${row.thread}`) : []) {
      const lanes = layersOf(row, piece.lanes).map(({ lane }) => lane);
      coarse = overlays.drawMissingDetail(frame, piece, lanes, box) || coarse;
    }
    drawMarks(frame, row, box);
  }
  drawStall(frame, scroll);
  drawSelection(frame);
  return coarse;
}

/** The rows of tiles that the picture draws from. */
export function keysInView() {
  const { scrollTop, clientHeight } = byId("scroller");
  const keys = new Set(["0.0"]);
  for (const row of rowsBetween(scrollTop - LOOK_AHEAD, scrollTop + clientHeight + LOOK_AHEAD)) {
    if (row.type !== "heading") keys.add(`${row.gil}.${row.thread}`);
    if (row.type !== "thread") continue;
    keys.add(`${row.gil}.0`);
    if (hasCpuStrip()) keys.add(`0.${row.thread}`);
  }
  return [...keys];
}

/** Scrolls to the stall's waiter, and to its holder too if both fit. */
export function revealStall() {
  const { stall } = state;
  const scroller = byId("scroller");
  for (const thread of stall ? [stall.holder, stall.thread] : []) {
    const row = stall && findRow(stall.gil, thread);
    if (!row) continue;
    const least = row.top + 2 * row.height - scroller.clientHeight;
    scroller.scrollTop = clamp(scroller.scrollTop, least, row.top - row.height);
  }
}
