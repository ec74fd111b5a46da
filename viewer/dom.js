/** Building elements. Strings only ever become text nodes. */

import { count } from "#format";

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
  return parent;
}

/**
 * @param {string} selector a tag and its classes, such as "p.advice"
 * @param {Child[]} children
 */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  return fill(made, ...children);
}

/**
 * @param {string} classes such as ".item"
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(classes, action, ...children) {
  const made = element(`button${classes}`, ...children);
  made.onclick = action;
  return made;
}

/**
 * @param {HTMLElement} target
 * @param {Partial<CSSStyleDeclaration>} style
 */
export function styled(target, style) {
  Object.assign(target.style, style);
  return target;
}

/**
 * A name from the trace, which keeps its direction of writing to itself.
 * @param {string} text
 */
export const name = (text) => element("bdi", text);

/**
 * The first few items, and a button for the rest.
 * @template T
 * @param {T[]} items
 * @param {number} few
 * @param {(item: T) => HTMLElement} make
 * @returns {HTMLElement[]}
 */
export function shortList(items, few, make) {
  const shown = items.slice(0, few).map(make);
  if (items.length <= few) return shown;
  const reveal = () => more.replaceWith(...items.slice(few).map(make));
  const more = button(".more", reveal, `${count(items.length - few)} more`);
  return [...shown, more];
}

/**
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/** @param {string} colour */
export const chip = (colour) => styled(element("i.chip"), { background: colour });

/**
 * Sizes a canvas to its box and clears it. Its context then draws in CSS pixels.
 * @param {string} id
 */
export function surface(id) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId(id));
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across) canvas.width = across;
  if (canvas.height !== down) canvas.height = down;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = "11px Inter, system-ui, sans-serif";
  context.textBaseline = "middle";
  return { context, width, height };
}
