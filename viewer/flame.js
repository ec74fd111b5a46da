/** The flame graphs in the lower pane, and their controls. */

import { OWN } from "#axis";
import { button, byId, element, fill, name, setText, styled } from "#dom";
import { grow } from "#flametree";
import { share } from "#format";
import { announce, state } from "#state";
import { hideTooltip, showTooltip } from "#tooltip";

/**
 * @import {Flame} from "#flametree"
 * @import {Flames} from "#model"
 */

const ROW = 21;
/** Thinner boxes are left out until a click widens them. */
const THINNEST = 0.002;

const search = /** @type {HTMLInputElement} */ (byId("search"));
/** @type {Flames[]} */
let measures = [];

/** @param {Flame} node */
const isFound = ({ title, frame }) =>
  search.value !== "" &&
  `${title}\n${frame?.file}\n${frame?.source}`.toLowerCase().includes(search.value.toLowerCase());

/**
 * A match inside another counts once.
 * @param {Flame} node
 * @returns {number}
 */
const amountFound = (node) =>
  node.parent && isFound(node)
    ? node.amount
    : [...node.children.values()].reduce((sum, child) => sum + amountFound(child), 0);

/**
 * @param {Flame} root
 * @param {Flame} node
 * @param {boolean} labelled
 */
function boxOf(root, node, labelled) {
  const { frame, title } = node;
  const figure = `${OWN.amount(node.amount)} · ${share(node.amount, root.amount)}`;
  const text = [name(title), ` · ${figure}`, frame?.user && frame.source && ` · ${frame.source}`];
  const box = element("div.flame.cut", ...(labelled ? text : []));
  box.classList.toggle(
    "user",
    frame?.user === true || (frame !== undefined && node.parent === root),
  );
  box.classList.toggle("found", isFound(node));
  box.style.setProperty("--tint", `${100 - 14 * (title.charCodeAt(title.length - 1) % 4)}%`);
  box.onclick = () => draw(root, node);
  box.onpointerleave = hideTooltip;
  box.onpointermove = (event) =>
    showTooltip(
      event,
      element("b", title),
      element("div", figure),
      frame && element("div.frame", frame.file, frame.source && element("code", frame.source)),
    );
  return box;
}

/**
 * @param {Flame} root
 * @param {Flame} focus takes the whole width, under the boxes that lead to it
 */
function draw(root, focus) {
  /** @type {HTMLElement[]} */
  const boxes = [];
  /** @type {(node: Flame, depth: number, left: number, width: number) => void} */
  const place = (node, depth, left, width) =>
    void boxes.push(
      styled(boxOf(root, node, width > 0.03), {
        top: `${depth * ROW}px`,
        left: `${left * 100}%`,
        width: `${width * 100}%`,
      }),
    );
  /** @type {(node: Flame, depth: number, left: number) => void} */
  const descend = (node, depth, left) => {
    place(node, depth, left, node.amount / focus.amount);
    for (const child of [...node.children.values()].sort((a, b) => b.amount - a.amount)) {
      if (child.amount / focus.amount >= THINNEST) descend(child, depth + 1, left);
      left += child.amount / focus.amount;
    }
  };

  const above = [];
  for (let node = focus.parent; node; node = node.parent) above.unshift(node);
  above.forEach((node, depth) => place(node, depth, 0, 1));
  descend(focus, above.length, 0);
  hideTooltip();
  fill(byId("flames"), ...boxes);
}

/** Until the user chooses: the waiting that was caused, unless that is slight beside the running. */
function usualMeasure() {
  const [caused, suffered, running] = measures;
  if (caused?.lines.length && caused.total * 10 >= running.total) return caused;
  return [running, caused, suffered].find((each) => each?.lines.length) ?? caused;
}

export function drawFlames() {
  const chosen = measures.find((each) => each.name === state.measure) ?? usualMeasure();
  fill(
    byId("measures"),
    ...measures.map((each) => {
      const choose = () => {
        state.measure = each.name;
        announce("flames");
      };
      const tab = button("", choose, each.title);
      tab.setAttribute("aria-pressed", `${each === chosen}`);
      return tab;
    }),
  );
  /** @type {HTMLSelectElement} */ (byId("shape")).value = state.shape;
  byId("flames").className = chosen?.name ?? "";
  const root = chosen?.total ? grow(chosen, state.shape) : null;
  setText("found", root && search.value ? `${share(amountFound(root), root.amount)} found` : "");
  if (root) draw(root, root);
  else fill(byId("flames"), chosen && element("p.advice", chosen.none));
}

/**
 * @param {Flames[]} flames
 * @param {string} scope
 */
export function showFlames(flames, scope) {
  measures = flames;
  setText("flame-scope", scope);
  drawFlames();
}
