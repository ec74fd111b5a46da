/** Numbers as text, worded as `treadle report` words them. */

/** @type {[number, string][]} */
const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];
const grouped = new Intl.NumberFormat("en-US");

/** @param {number} value */
export const count = (value) => grouped.format(Math.round(value));

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) =>
  `${count(value)} ${noun}${Math.round(value) === 1 ? "" : "s"}`;

/** @param {number} ns */
const unitOf = (ns) => UNITS.find(([size]) => ns >= size) ?? UNITS[3];

/**
 * Three significant digits.
 * @param {number} value
 */
export function duration(value) {
  const [size, unit] = unitOf(Number(value.toPrecision(3)));
  const scaled = value / size;
  return `${scaled.toFixed(size === 1 || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2)} ${unit}`;
}

/**
 * To the nanosecond, or with the digits that tell apart values `step` from each other.
 * @param {number} value
 * @param {number} [step]
 * @param {number} [largest] chooses the unit
 */
export function exactDuration(value, step = 1, largest = value) {
  const [size, unit] = unitOf(largest);
  const places = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  const digits = (value / size).toFixed(places);
  if (places < 6) return `${digits} ${unit}`;
  return `${digits.replace(/(?<=\.(?:\d{3})+)(?=\d)/g, "\u202f")} ${unit}`;
}

/**
 * Never "0%" or "100%" unless it is exactly that.
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
  const percent = Math.round((100 * part) / whole);
  if (!(part > 0)) return "0%";
  if (percent < 1) return "<1%";
  return percent > 99 && part < whole ? ">99%" : `${percent}%`;
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/**
 * Keeps a name that is written from right to left from turning round the figures beside it, where
 * there is no element to do that.
 * @param {string} name
 */
export const isolated = (name) => (/[\u0590-\uffff]/.test(name) ? `\u2068${name}\u2069` : name);
