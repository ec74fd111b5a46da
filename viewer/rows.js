/** Which rows are shown, in what order and where, and their labels. */

import { byId, chip, element, fill, styled } from "#dom";
import { amount, clamp, share } from "#format";
import { SIGHTINGS } from "#lane";
import { CPUS, model, threadName } from "#model";
import { state } from "#state";
import { threadColour } from "#theme";

/**
 * @import {RowTotals} from "#model"
 *
 * @typedef {object} Row
 * @property {"gil" | "thread" | "cpu" | "heading"} type
 * @property {number} gil
 * @property {number} thread or the number of a CPU
 * @property {string} title
 * @property {string} detail shown under the title of a tall row
 * @property {string} brief shown beside the title of a low one
 * @property {number} top
 * @property {number} height
 */

const HEIGHTS = { gil: 40, cpu: 24, heading: 30, lowest: 22, tall: 36, tallest: 76 };
/** What the strips above the rows, the legend, the flame graph and the footer need. */
const OTHER_PARTS = 310;
const NEAR_ROWS = 10;

export const layout = { rows: /** @type {Row[]} */ ([]), height: 0, version: 0 };

const collator = new Intl.Collator("en", { numeric: true });
/** @type {Record<string, (a: RowTotals, b: RowTotals) => number>} */
const ORDERS = {
  start: (a, b) => a[1] - b[1],
  held: (a, b) => b[2] - a[2],
  wait: (a, b) => b[3] - a[3],
  longest: (a, b) => b[4] - a[4],
  name: (a, b) => collator.compare(threadName(a[1]), threadName(b[1])),
};

/** Any of the filter's comma-separated words, with * and ? as in a shell, or a thread's id. */
function matcher() {
  const words = state.filter.split(",").flatMap((word) => word.trim() || []);
  const escaped = words.map((word) => word.replace(/[.+^${}()|[\]\\]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("|").replace(/\*+/g, ".*").replace(/\?/g, "."), "i");
  return (/** @type {number} */ thread) =>
    pattern.test(threadName(thread)) || words.includes(`${model.threads[thread].tid}`);
}

/**
 * @param {Row["type"]} type
 * @param {number} gil
 * @param {number} thread
 * @param {string} title
 * @returns {Row}
 */
function row(type, gil, thread, title, detail = "", brief = "") {
  return { type, gil, thread, title, detail, brief, top: 0, height: 0 };
}

/** @param {RowTotals} totals */
function threadRow([gil, thread, held, wait, longest]) {
  const whole = model.end - model.start;
  const [holding, waiting] = [share(held, whole), share(wait, whole)];
  const shares = `held ${holding} · waited ${waiting}`;
  const brief = { held: holding, longest: amount(longest, model.ticksOnly) }[state.sort];
  // These are shares of time, which would mislead beside a picture in ticks.
  if (state.axis) return row("thread", gil, thread, threadName(thread));
  return row(
    "thread",
    gil,
    thread,
    threadName(thread),
    gil ? shares : "",
    gil ? (brief ?? waiting) : "",
  );
}

/** @param {number} id */
export function gilTitle(id) {
  const gil = model.gils[id];
  const { name, pid } = model.processes[gil.process];
  return pid ? `${name || "process"} ${pid}` : "GIL";
}

/** @param {number} id */
function gilRow(id) {
  const { python, subinterpreter, intervalUs } = model.gils[id];
  const parts = [
    subinterpreter ? `Sub-GIL ${id}` : python && `GIL of ${python}`,
    intervalUs && `${amount(intervalUs * 1000, false).replace(/\.0+ /, " ")} interval`,
  ];
  return row("gil", id, 0, gilTitle(id), parts.filter(Boolean).join(" · "));
}

function cpuRows() {
  const order = new Map(model.cpus.map(({ cpu }, index) => [cpu, index]));
  const rank = (/** @type {number} */ cpu) => order.get(cpu) ?? order.size + cpu;
  const several = new Set(model.cpus.map(({ node }) => node)).size > 1;
  return model.rows
    .filter(([gil]) => gil === CPUS)
    .sort((a, b) => rank(a[1]) - rank(b[1]))
    .map(([, cpu]) => {
      const where = model.cpus[rank(cpu)];
      const brief = where ? `${several ? `node ${where.node} · ` : ""}core ${where.core}` : "";
      return row("cpu", CPUS, cpu, `CPU ${cpu}`, "", brief);
    });
}

function listRows() {
  const matches = matcher();
  const linked = [state.stall?.thread, state.stall?.holder];
  const threads = model.rows.filter(([gil, thread]) => thread && gil !== CPUS);
  const inPython = new Set(threads.filter(([gil]) => gil).map(([, thread]) => thread));
  /** @type {Map<number, Row[]>} */
  const groups = new Map();

  const order = Object.hasOwn(ORDERS, state.sort) ? ORDERS[state.sort] : ORDERS.start;
  for (const totals of threads.sort(order)) {
    const [gil, thread] = totals;
    if ((!gil && inPython.has(thread)) || (state.axis && gil !== state.axis)) continue;
    if (!matches(thread) && !linked.includes(thread)) continue;
    if (!groups.has(gil))
      groups.set(gil, [gil ? gilRow(gil) : row("heading", 0, 0, "Threads outside Python")]);
    groups.get(gil)?.push(threadRow(totals));
  }
  const process = (/** @type {number} */ gil) => (gil ? model.gils[gil].process : Infinity);
  const rows = [...groups]
    .sort(([a], [b]) => process(a) - process(b) || a - b)
    .flatMap(([, members]) => members);
  if (!rows.length && model.progress === 1)
    rows.push(row("heading", 0, 0, threads.length ? "No thread matches" : "No thread was seen"));
  const cpus = state.axis ? [] : cpuRows();
  const source = model.laneKinds.includes(SIGHTINGS) ? "sightings only" : "";
  return cpus.length ? [...rows, row("heading", CPUS, 0, "CPUs", "", source), ...cpus] : rows;
}

/**
 * Brings a distant holder next to its waiter, so that both are on the screen.
 * @param {Row[]} rows
 */
function bringHolderNear(rows) {
  const { stall } = state;
  const [waiter, holder] = [stall?.thread, stall?.holder].map((thread) =>
    rows.findIndex(
      (each) => each.type === "thread" && each.gil === stall?.gil && each.thread === thread,
    ),
  );
  if (waiter >= 0 && holder >= 0 && Math.abs(waiter - holder) > NEAR_ROWS)
    rows.splice(holder < waiter ? waiter - 1 : waiter + 1, 0, ...rows.splice(holder, 1));
  return rows;
}

/** A few threads get tall rows; many get as low as stays legible. */
export function arrange() {
  const rows = bringHolderNear(listRows());
  let room = (document.querySelector("main")?.clientHeight ?? 0) - OTHER_PARTS;
  let weights = 0;
  /** @param {Row} each */
  const weight = (each) => (each.type === "thread" && each.gil ? 1 : 0);
  for (const each of rows) {
    each.height = each.type === "thread" ? HEIGHTS.lowest : HEIGHTS[each.type];
    weights += weight(each);
    room -= each.height;
  }
  const extra = clamp(Math.floor(room / (weights || 1)), 0, HEIGHTS.tallest - HEIGHTS.lowest);
  layout.height = 0;
  for (const each of rows) {
    each.top = layout.height;
    layout.height += each.height += extra * weight(each);
  }
  layout.rows = rows;
  layout.version++;
  byId("scroller").style.height = `${layout.height}px`;
  byId("spacer").style.height = `calc(${layout.height}px - 100%)`;
}

/**
 * @param {number} top
 * @param {number} bottom
 */
export const rowsBetween = (top, bottom) =>
  layout.rows.filter((each) => each.top + each.height > top && each.top <= bottom);

/**
 * @param {number} gil
 * @param {number} thread
 */
export const findRow = (gil, thread) =>
  layout.rows.find((each) => each.type === "thread" && each.gil === gil && each.thread === thread);

/**
 * The threads of a pool differ only in their last digits, so those are never cut off.
 * @param {Row} row
 */
function threadLabel({ thread, title }) {
  const cut = title.search(/[\d_-]{0,8}$/);
  return element(
    "span",
    chip(threadColour(thread)),
    element("span.cut", title.slice(0, cut)),
    title.slice(cut),
  );
}

let labelled = "";

/**
 * @param {Row[]} rows
 * @param {number} scroll
 */
export function drawLabels(rows, scroll) {
  const wanted = `${layout.version} ${scroll} ${rows.length}`;
  if (wanted === labelled) return;
  labelled = wanted;
  const labels = rows.map((each) => {
    const tall = each.height >= HEIGHTS.tall;
    const group = each.type === "gil" || each.type === "heading";
    const label = element(
      `div.label.${group ? "group" : each.type}${tall ? ".tall" : ""}`,
      each.type === "thread" ? threadLabel(each) : element("span", each.title),
      element("small", tall ? each.detail : each.brief),
    );
    const tid = each.type === "thread" && model.threads[each.thread].tid;
    label.title = [each.title, tid && `thread ${tid}`, each.detail].filter(Boolean).join("\n");
    return styled(label, { top: `${each.top - scroll}px`, height: `${each.height}px` });
  });
  fill(byId("labels"), ...labels);
}
