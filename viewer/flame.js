/** The flame graph of caused waiting: callers above, widths in proportion to others' waiting. */

import { byId, element, fill, styled } from "#dom";
import { amount, share } from "#format";
import { framesOf, model, place } from "#model";
import { hideTooltip, showTooltip } from "#tooltip";

/**
 * @import {Figures, Frame} from "#model"
 * @typedef {{title: string, frame?: Frame, parent?: Flame, wait: number, children: Map<Frame | string, Flame>}} Flame
 */

const ROW = 21;
/** Thinner boxes are left out until a click widens them. */
const THINNEST = 0.002;

/**
 * A line that calls itself gets one box.
 * @param {Figures} figures
 */
function grow(figures) {
  /** @type {Flame} */
  const root = { title: "All waiting", wait: 0, children: new Map() };
  /** @type {(path: (Frame | string)[], wait: number) => void} */
  const add = (path, wait) => {
    let node = root;
    root.wait += wait;
    for (const step of path) {
      const named =
        typeof step === "string"
          ? { title: step }
          : { title: `${step.function} · ${place(step)}`, frame: step };
      const child = node.children.get(step) ?? {
        ...named,
        parent: node,
        wait: 0,
        children: new Map(),
      };
      node.children.set(step, child);
      child.wait += wait;
      node = child;
    }
  };
  for (const [stack, wait] of figures.flame) {
    const frames = framesOf(stack)
      .reverse()
      .filter((frame, at, all) => frame !== all[at - 1]);
    // Every thread starts in the same few library frames, which would push the program out of sight.
    const own = Math.max(
      frames.findIndex((frame) => frame.user),
      0,
    );
    add(stack > 0 ? frames.slice(own) : [stack ? "Smaller stacks" : "Unknown stack"], wait);
  }
  if (figures.handover) add(["Hand-over: nobody held it"], figures.handover);
  return root;
}

/**
 * @param {Flame} root
 * @param {Flame} focus takes the whole width, under its callers
 */
function draw(root, focus) {
  /** @type {HTMLElement[]} */
  const boxes = [];
  /** @type {(node: Flame, depth: number, left: number, width: number) => void} */
  const box = (node, depth, left, width) => {
    const figure = `${amount(node.wait, model.ticksOnly)} · ${share(node.wait, root.wait)}`;
    const made = element(
      `div.flame.cut${node.frame?.user ? ".user" : ""}`,
      width > 0.03 &&
        [node.title, figure, node.frame?.user && node.frame.source].filter(Boolean).join(" · "),
    );
    made.style.setProperty("--tint", `${100 - 14 * (node.frame ? node.frame.line % 4 : 0)}%`);
    made.onclick = () => draw(root, node);
    made.onpointerleave = hideTooltip;
    made.onpointermove = (event) =>
      showTooltip(
        event,
        element("b", node.title),
        element("div", `${figure} of all waiting`),
        node.frame &&
          element(
            "div.frame",
            node.frame.file,
            node.frame.source && element("code", node.frame.source),
          ),
      );
    boxes.push(
      styled(made, { top: `${depth * ROW}px`, left: `${left * 100}%`, width: `${width * 100}%` }),
    );
  };
  /** @type {(node: Flame, depth: number, left: number) => void} */
  const descend = (node, depth, left) => {
    box(node, depth, left, node.wait / focus.wait);
    for (const child of [...node.children.values()].sort((a, b) => b.wait - a.wait)) {
      if (child.wait / focus.wait >= THINNEST) descend(child, depth + 1, left);
      left += child.wait / focus.wait;
    }
  };

  const callers = [];
  for (let node = focus.parent; node; node = node.parent) callers.unshift(node);
  callers.forEach((node, depth) => box(node, depth, 0, 1));
  descend(focus, callers.length, 0);
  hideTooltip();
  fill(byId("flames"), ...boxes);
}

/**
 * @param {Figures | null} figures
 * @param {string} scope
 */
export function showFlames(figures, scope) {
  const root = figures && grow(figures);
  byId("flame-scope").textContent = scope;
  if (root?.wait) draw(root, root);
  else fill(byId("flames"), root && element("p.advice", "No thread waited for the GIL."));
}
