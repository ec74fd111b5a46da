/** The style sheet's colours, for the canvases. */

import { threadRows } from "#model";

/** @type {Record<string, string>} by the names of the style sheet's variables */
export const colours = {};
/** @type {string[]} by rank */
const threadColours = [];
const pen = /** @type {CanvasRenderingContext2D} */ (
  document.createElement("canvas").getContext("2d")
);

/** @param {boolean} dark */
export function applyTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  const style = getComputedStyle(document.documentElement);
  const { style: declared } = /** @type {CSSStyleRule} */ (document.styleSheets[0].cssRules[0]);
  for (const name of Array.from(declared))
    if (name.startsWith("--")) colours[name.slice(2)] = style.getPropertyValue(name).trim();
}

/**
 * Steps of the golden angle never repeat, and give the busiest threads the most distant hues.
 * @param {number} thread
 */
export function threadColour(thread) {
  if (!thread) return colours.soft;
  const rank = threadRows.get(thread)?.rank ?? thread;
  if (!threadColours[rank]) {
    pen.fillStyle = `hsl(${215 + rank * 137.508} 46% ${[66, 77, 58][Math.floor(rank / 5) % 3]}%)`;
    threadColours[rank] = pen.fillStyle;
  }
  return threadColours[rank];
}

/** @type {Map<string, number>} */
const packedColours = new Map();

/**
 * "#rrggbb" as a pixel of an ImageData.
 * @param {string} colour
 */
export function packed(colour) {
  let pixel = packedColours.get(colour);
  if (pixel === undefined) {
    const bytes = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
    pixel = new Int32Array(Uint8Array.of(...bytes, 255).buffer)[0];
    packedColours.set(colour, pixel);
  }
  return pixel;
}
