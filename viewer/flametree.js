/** Time by stack as a tree of boxes. */

import { framesOf, names, siteOf } from "#model";

/**
 * @import {Flames, Frame} from "#model"
 *
 * @typedef {object} Flame
 * @property {string} title
 * @property {Frame} [frame]
 * @property {Flame} [parent]
 * @property {number} amount
 * @property {Map<Frame | string, Flame>} children
 */

/**
 * @param {Flame} node
 * @param {(Frame | string)[]} path
 * @param {number} amount added to each box on the path
 */
function add(node, path, amount) {
  for (const step of amount > 0 ? path : []) {
    const named = typeof step === "string" ? { title: step } : { title: step.title, frame: step };
    const child = node.children.get(step) ?? {
      ...named,
      parent: node,
      amount: 0,
      children: new Map(),
    };
    node.children.set(step, child);
    child.amount += amount;
    node = child;
  }
  return node;
}

/**
 * Outermost first. A line that calls itself gets one box.
 * @param {number} stack
 */
const pathOf = (stack) =>
  framesOf(stack)
    .reverse()
    .filter((frame, at, all) => frame !== all[at - 1]);

/**
 * Leaves out the library frames that every thread starts in, and keeps of each later run of them
 * only the one that the program called.
 * @param {Frame[]} path
 */
function withoutLibraries(path) {
  if (!path.some(({ user }) => user)) return path;
  return path.filter((frame, at) => frame.user || path[at - 1]?.user);
}

/**
 * Each line at the top, whatever led to it, with its callers beneath.
 * @param {Flame} root
 * @param {Flames} flames
 */
function growLines(root, { lines, stacks }) {
  for (const [frame, amount] of lines) add(root, [names.frames[frame]], amount);
  for (const [stack, own] of stacks) {
    const site = siteOf(stack);
    const line = site && root.children.get(site);
    if (!line) continue;
    const path = withoutLibraries(pathOf(stack));
    add(line, path.slice(0, Math.max(path.lastIndexOf(site), 0)).reverse(), own);
  }
}

/**
 * @param {Flames} flames
 * @param {string} shape "lines", "calls", or "all" for calls with every library frame
 */
export function grow(flames, shape) {
  /** @type {Flame} */
  const root = { title: flames.whole, amount: flames.total, children: new Map() };
  if (shape === "lines") growLines(root, flames);
  for (const [stack, own, smallCallees] of flames.stacks) {
    if (!stack) add(root, ["Unknown stack"], own);
    if (shape === "lines") continue;
    const path = shape === "all" ? pathOf(stack) : withoutLibraries(pathOf(stack));
    add(root, path, own);
    add(root, [...path, "Many small stacks"], smallCallees);
  }
  add(root, [flames.rest[0]], flames.rest[1]);
  return root;
}
