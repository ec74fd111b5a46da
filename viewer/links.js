/** The selected chain over the picture: an outline for each step, and arrows between them. */

import { xOf } from "#bands";
import { boxOf } from "#layers";
import { rowOfThread } from "#rows";
import { state } from "#state";
import { colours } from "#theme";

/**
 * @import {Frame} from "#bands"
 * @typedef {{thread: number, left: number, right: number, top: number, height: number}} Outline
 */

const ARROW_SPACING = 22;

/**
 * @param {Frame} frame
 * @param {Outline} from
 * @param {Outline} to
 * @param {number} x
 */
function drawArrow({ context }, from, to, x) {
  const down = to.top > from.top ? 1 : -1;
  const start = from.top + from.height / 2;
  const tip = to.top + to.height / 2 - down * (to.height / 2 - 6);
  context.beginPath();
  context.rect(x - 1, Math.min(start, tip - 4 * down), 2, Math.abs(tip - 4 * down - start));
  context.moveTo(x + 4, start);
  context.arc(x, start, 4, 0, 2 * Math.PI);
  context.moveTo(x, tip);
  context.lineTo(x - 5 * down, tip - 9 * down);
  context.lineTo(x + 5 * down, tip - 9 * down);
  context.closePath();
  // A rim keeps it visible over every colour.
  context.strokeStyle = colours.page;
  context.stroke();
  context.fillStyle = colours.ink;
  context.fill();
}

/**
 * Fades all but the chain's stretch, outlines its steps and joins them.
 * @param {Frame} frame
 * @param {number} scroll
 */
export function drawChain(frame, scroll) {
  const { chain, axis } = state;
  /** @type {Outline[]} */
  const outlines = (chain?.steps ?? []).flatMap(({ thread, start, end }) => {
    const row = rowOfThread(thread);
    const [left, right] = [start, end].map((edge) => xOf(frame, axis.fromOwn(edge)));
    return row ? [{ thread, left, right, ...boxOf(row, scroll) }] : [];
  });
  if (!chain || !outlines.length) return;

  const { context } = frame;
  context.beginPath();
  context.rect(0, 0, frame.width, frame.height);
  context.rect(outlines[0].left, 0, outlines[0].right - outlines[0].left, frame.height);
  context.fillStyle = `${colours.page}66`;
  context.fill("evenodd");
  context.strokeStyle = colours.ink;
  context.lineWidth = 2;
  context.beginPath();
  for (const { left, right, top, height } of outlines)
    context.roundRect(left - 1, top - 1, right - left + 2, height + 2, 3);
  context.stroke();

  const path = [...outlines, ...(outlines[chain.cycle] ? [outlines[chain.cycle]] : [])];
  // Each step lies within the one before, so the last has room that all of them share.
  const left = Math.max(outlines[outlines.length - 1].left, 0);
  const right = Math.min(outlines[outlines.length - 1].right, frame.width);
  const spacing = Math.min((right - left) / path.length, ARROW_SPACING);
  path.slice(1).forEach((to, at) => {
    const x = Math.round(right - (path.length - 1 - at) * spacing);
    if (to.thread !== path[at].thread && left <= right) drawArrow(frame, path[at], to, x);
  });
}
