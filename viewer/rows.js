/** Which rows are shown, in what order and where. */

import { byId } from "#dom";
import { clamp } from "#format";
import { looks, model, names, threadName, threadRows, timeIn } from "#model";
import { timeWaiting, waitingLanes } from "#model";
import { state } from "#state";

/**
 * @import {Subject} from "#model"
 *
 * @typedef {object} Row
 * @property {"group" | "thread" | "resource" | "cpu" | "heading"} type
 * @property {string} key of its spans, or empty; a process's heading shows its GIL's
 * @property {string} title
 * @property {string} note
 * @property {number} process
 * @property {Subject} [subject]
 * @property {number} top
 * @property {number} height
 */

const HEIGHTS = { group: 26, thread: 22, resource: 22, cpu: 20, heading: 26 };
const TALLEST = 64;
const USUAL_PANE = 176;

export const layout = { rows: /** @type {Row[]} */ ([]), height: 0, version: 0 };

/** @param {Subject} subject */
export const longestWait = ({ totals }) =>
  Math.max(...waitingLanes().map((lane) => totals[lane]?.[2] ?? 0));

/** @param {Subject} subject */
export const timeWorking = ({ totals, gil }) => timeIn(totals, gil ? "hold" : "running");

/** @type {Record<string, (subject: Subject) => number>} the largest comes first */
const RANKS = {
  busy: ({ activity }) => activity,
  start: ({ thread = 0 }) => -thread,
  wait: ({ totals }) => timeWaiting(totals),
  longest: longestWait,
  held: timeWorking,
};
const collator = new Intl.Collator("en", { numeric: true });

/** The rows of threads in the chosen order. A process takes the place of its first thread. */
function orderedThreads() {
  const threads = [...threadRows.values()];
  if (state.sort === "name")
    return threads.sort((a, b) =>
      collator.compare(threadName(a.thread ?? 0), threadName(b.thread ?? 0)),
    );
  const rank = Object.hasOwn(RANKS, state.sort) ? RANKS[state.sort] : RANKS.busy;
  const ranks = new Map(threads.map((subject) => [subject, rank(subject)]));
  return threads.sort((a, b) => (ranks.get(b) ?? 0) - (ranks.get(a) ?? 0));
}

/** Any of the filter's comma-separated words: part of a name, with * and ? as in a shell, or an id. */
function matcher() {
  const words = state.filter.split(",").flatMap((word) => word.trim() || []);
  const escaped = words.map((word) => word.replace(/[.+^${}()|[\]\\]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("|").replace(/\*+/g, ".*").replace(/\?/g, "."), "i");
  return (/** @type {Subject} */ { thread, resource = 0, process }) => {
    const { name, pid, title } = names.processes[process];
    const own = thread ? threadName(thread) : names.resources[resource].title;
    const ids = [pid, title, thread && names.threads[thread].tid];
    return pattern.test(own) || pattern.test(name) || ids.some((id) => words.includes(`${id}`));
  };
}

/**
 * @param {Row["type"]} type
 * @param {string} title
 * @param {Subject} [subject]
 * @returns {Row}
 */
function row(type, title, subject, note = "") {
  const { key = "", process = 0 } = subject ?? {};
  return { type, key, title, note, process, subject, top: 0, height: HEIGHTS[type] };
}

function cpuRows() {
  const order = new Map(model.cpus.map(({ cpu }, index) => [cpu, index]));
  const rank = (/** @type {number} */ cpu) => order.get(cpu) ?? order.size + cpu;
  const several = new Set(model.cpus.map(({ node }) => node)).size > 1;
  const rows = model.usedCpus
    .toSorted((a, b) => rank(a) - rank(b))
    .map((cpu) => {
      const where = model.cpus[rank(cpu)];
      const note = where ? `${several ? `node ${where.node} · ` : ""}core ${where.core}` : "";
      return { ...row("cpu", `CPU ${cpu}`, undefined, note), key: `c${cpu}` };
    });
  const heading = row("heading", "CPUs", undefined, looks.sightings.used ? "sightings only" : "");
  return rows.length && !state.axis.gil ? [heading, ...rows] : [];
}

/**
 * A process's heading, which shows its first GIL, and the rows of its other resources.
 * @param {number} process
 * @param {Subject[]} resources
 * @param {(subject: Subject) => boolean} matches
 */
function processRows(process, resources, matches) {
  const { gil } = state.axis;
  const own = resources.toSorted((a, b) => collator.compare(a.key, b.key));
  const main = own.find(({ resource = 0 }) =>
    gil ? resource === gil : names.resources[resource].gil,
  );
  const others = gil || state.folded.has(process) ? [] : own.filter((each) => each !== main);
  return [
    { ...row("group", names.processes[process].title, main), process },
    ...others.filter(matches).map((subject) => row("resource", subject.name, subject)),
  ];
}

/**
 * The threads of the selected chain. One that did too little to have a row gets an empty one.
 * @returns {Subject[]}
 */
const linkedThreads = () =>
  [...new Set(state.chain?.steps.map(({ thread }) => thread))].map(
    (thread) =>
      threadRows.get(thread) ?? {
        key: "",
        name: threadName(thread),
        process: names.threads[thread].process,
        activity: 0,
        totals: {},
        thread,
      },
  );

function listRows() {
  const matches = matcher();
  const linked = new Set(linkedThreads());
  const { gil } = state.axis;
  /** @type {Map<number, Subject[]>} */
  const resources = new Map();
  for (const subject of model.rows.filter(({ resource }) => resource))
    resources.set(subject.process, [...(resources.get(subject.process) ?? []), subject]);
  /** @type {Map<number, Row[]>} */
  const groups = new Map();

  for (const subject of new Set([...orderedThreads(), ...linked])) {
    const { process } = subject;
    if (gil && !(subject.gil && process === names.resources[gil].process)) continue;
    if (!matches(subject) && !linked.has(subject)) continue;
    if (!groups.has(process))
      groups.set(process, processRows(process, resources.get(process) ?? [], matches));
    if (!state.folded.has(process) || linked.has(subject))
      groups.get(process)?.push(row("thread", subject.name, subject));
  }
  const rows = [...groups.values()].flat();
  if (!rows.length && model.progress === 1)
    rows.push(row("heading", threadRows.size ? "No thread matches" : "No thread was seen"));
  return [...rows, ...cpuRows()];
}

/**
 * Brings the rest of a chain next to its waiter, unless they all fit on the screen as they are.
 * @param {Row[]} rows
 * @param {number} room
 */
function bringChainNear(rows, room) {
  const [waiter, ...others] = linkedThreads().flatMap(
    ({ thread }) => rows.find(({ subject }) => subject?.thread === thread) ?? [],
  );
  const places = [waiter, ...others].map((each) => rows.indexOf(each));
  if ((Math.max(...places) - Math.min(...places) + 4) * HEIGHTS.thread < room) return rows;
  return rows.flatMap((each) =>
    each === waiter ? [each, ...others] : others.includes(each) ? [] : [each],
  );
}

/** A few threads get tall rows; many get as low as stays legible. */
export function arrange() {
  const pane = state.paneHeight || USUAL_PANE;
  const parts = [...document.querySelectorAll("main > :not(#scroller, #pane)")];
  const whole = document.querySelector("main")?.clientHeight ?? 0;
  const room = parts.reduce((left, part) => left - part.scrollHeight - 1, whole - pane);
  const rows = bringChainNear(listRows(), room);
  const threads = rows.filter(({ type }) => type === "thread").length;
  const spare = rows.reduce((left, { height }) => left - height, room);
  const extra = clamp(Math.floor(spare / (threads || 1)), 0, TALLEST - HEIGHTS.thread);

  layout.height = 0;
  for (const each of rows) {
    each.top = layout.height;
    layout.height += each.height += each.type === "thread" ? extra : 0;
  }
  layout.rows = rows;
  layout.version++;
  byId("pane").style.flex = `${state.paneHeight ? 0 : 1} 0 ${pane}px`;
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
 * The heading that stays at the top while its rows scroll under it, moved there.
 * @param {number} scroll
 * @returns {Row | undefined}
 */
export function pinnedRow(scroll) {
  const heading = layout.rows.findLast(
    ({ type, top }) => top < scroll && (type === "group" || type === "heading"),
  );
  return heading && { ...heading, top: scroll };
}

/** @param {number} thread */
export const rowOfThread = (thread) =>
  layout.rows.find(({ subject }) => subject?.thread === thread);

/** Scrolls to the chain's waiter, and to the rest of it as far as that fits. */
export function revealChain() {
  const scroller = byId("scroller");
  for (const { thread } of state.chain?.steps.toReversed() ?? []) {
    const each = rowOfThread(thread);
    if (!each) continue;
    const least = each.top + each.height + 8 - scroller.clientHeight;
    scroller.scrollTop = clamp(scroller.scrollTop, least, each.top - HEIGHTS.group - 8);
  }
}
