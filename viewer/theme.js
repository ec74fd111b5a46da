/** The style sheet's colours, for the canvases. */

const NAMES = /** @type {const} */ ([
  "page",
  "line",
  "ink",
  "soft",
  "accent",
  "hold",
  "wait",
  "released",
  "off-cpu",
  "collect",
  "running",
  "runnable",
  "alarm",
  "on-hold",
  "on-wait",
]);

export const colours = /** @type {Record<typeof NAMES[number], string>} */ ({});
/** @type {string[]} */
let threadColours = [];

/** @param {boolean} dark */
export function applyTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  const style = getComputedStyle(document.documentElement);
  for (const name of NAMES) colours[name] = style.getPropertyValue(`--${name}`).trim();
  threadColours = style.getPropertyValue("--threads").trim().split(" ");
}

/** @param {number} thread */
export const threadColour = (thread) =>
  threadColours[(thread + threadColours.length - 1) % threadColours.length];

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
