/** What src/output/view/ sends, and questions about it. */

/**
 * @import {LaneName} from "#lane"
 *
 * @typedef {object} Wait one wait, or with the lane "hold" one hold
 * @property {number} thread
 * @property {LaneName} lane
 * @property {number} start
 * @property {number} end
 * @property {boolean} cut it may have been longer
 * @property {number} stack
 * @property {number} resource
 * @property {number} responsible the holder, owner or waker; 0 when unknown
 * @property {number} responsibleStack
 * @property {LaneName} responsibleLane
 * @property {number} culprit at the end of the chain; likewise
 * @property {number} culpritStack
 * @property {LaneName} culpritLane
 * @property {number} [held] by the culprit, during a wait for the GIL
 * @property {string} [remark] on what the culprit did
 *
 * @typedef {Partial<Record<LaneName, [time: number, spans: number, longest: number]>>} Totals
 * @typedef {{kind: string, text: string, advice: string, instance: Wait | null}} Finding
 *
 * @typedef {object} Flames one measure of time, by stack
 * @property {string} name
 * @property {string} title
 * @property {string} whole
 * @property {string} none
 * @property {number} total
 * @property {[title: string, amount: number]} rest what belongs to no stack
 * @property {[stack: number, own: number, smallCallees: number][]} stacks
 * @property {[frame: number, amount: number][]} lines
 *
 * @typedef {{stalls: Wait[], findings: Finding[], flames: Flames[], deadlocks: Wait[][]}} Figures
 *
 * @typedef {object} Subject a thread or resource that has a row
 * @property {string} key
 * @property {string} name short enough for a label
 * @property {number} process
 * @property {number} activity
 * @property {Totals} totals
 * @property {number} [resource]
 * @property {string} [description]
 * @property {number} [thread]
 * @property {number} [gil] the one that the thread needs
 * @property {number} [remarkable] the shortest wait worth a mark
 * @property {LaneName} [mainWait]
 * @property {[from: number, to: number]} [life]
 * @property {number} [lived] less than that where brief threads share a row
 *
 * @typedef {object} Look
 * @property {LaneName} name
 * @property {string} title
 * @property {string} brief
 * @property {string} verb "was running"; empty for what is no state
 * @property {string} colour
 * @property {boolean} waiting
 * @property {boolean} used
 * @property {number[]} [waiters] over the whole recording, in thousandths
 *
 * @typedef {object} Model
 * @property {string} title
 * @property {string} command
 * @property {number} start
 * @property {number} end
 * @property {number} events
 * @property {number} threads
 * @property {"time" | "ticks"} unit
 * @property {number} progress
 * @property {[time: number, localMs: number][]} wallClock
 * @property {{gil: number, times: number[], ticks: number[]}[]} tickMaps
 * @property {{cpu: number, core: number, package: number, node: number}[]} cpus
 * @property {number[]} usedCpus
 * @property {Subject[]} rows busiest first
 * @property {Look[]} lanes by their numbers in tiles
 * @property {string[]} notes
 * @property {string} noFindings
 * @property {Figures | null} figures null while the trace is being read
 *
 * @typedef {object} Frame
 * @property {string} title
 * @property {string} file
 * @property {string} place
 * @property {string} function
 * @property {string} source
 * @property {boolean} user
 *
 * @typedef {object} Resource
 * @property {string} title
 * @property {string} phrase completes "waits for"
 * @property {"held" | "owned" | "signalled" | "outside"} shape
 * @property {boolean} gil
 * @property {boolean} sampled
 * @property {number} process
 *
 * @typedef {object} Names
 * @property {Record<number, [caller: number, frame: number, site: number]>} stacks
 * @property {Record<number, Frame>} frames
 * @property {Record<number, {name: string, tid: number, process: number}>} threads
 * @property {Record<number, Resource>} resources
 * @property {Record<number, {title: string, name: string, pid: number}>} processes
 */

export const model = /** @type {Model} */ ({});
/** @type {Names} */
export const names = { stacks: {}, frames: {}, threads: {}, resources: {}, processes: {} };
export const looks = /** @type {Record<LaneName, Look>} */ ({});
/** @type {Map<number, Subject & {rank: number}>} */
export const threadRows = new Map();
let severalProcesses = false;

/** @param {Model} latest */
export function learnModel(latest) {
  Object.assign(model, latest);
  for (const look of model.lanes) looks[look.name] = look;
  threadRows.clear();
  for (const row of model.rows)
    if (row.thread) threadRows.set(row.thread, { ...row, rank: threadRows.size });
  severalProcesses = model.rows.some(({ process }) => process !== model.rows[0].process);
}

/** @param {Names} more */
export function learnNames(more) {
  for (const table of /** @type {(keyof Names)[]} */ (Object.keys(names)))
    // An entry keeps its first object, by which the flame graph knows a frame.
    for (const [id, entry] of Object.entries(more[table])) names[table][Number(id)] ??= entry;
}

/**
 * Innermost first.
 * @param {number} stack
 */
export function framesOf(stack) {
  const frames = [];
  for (; names.stacks[stack]; stack = names.stacks[stack][0])
    frames.push(names.frames[names.stacks[stack][1]]);
  return frames;
}

/**
 * The frame that `treadle report` names for a stack.
 * @param {number} stack
 * @returns {Frame | undefined}
 */
export const siteOf = (stack) => names.frames[names.stacks[stack]?.[2]];

/** @param {number} thread */
export const threadName = (thread) => names.threads[thread]?.name ?? "an unknown thread";

/** @param {number} thread */
export const shortName = (thread) => threadRows.get(thread)?.name ?? threadName(thread);

/**
 * Never shortened, and with the thread's id where its row needs that.
 * @param {number} thread
 */
export const fullName = (thread) =>
  shortName(thread).startsWith(threadName(thread)) ? shortName(thread) : threadName(thread);

/**
 * The thread's process, where that tells it from others.
 * @param {number} thread
 */
export const processOf = (thread) =>
  severalProcesses ? (names.processes[names.threads[thread]?.process]?.title ?? "") : "";

/**
 * Switch records and counters each show a part of the time on a CPU, and of the wait for one.
 * @param {Totals} totals
 * @param {LaneName} lane
 */
export function timeIn(totals, lane) {
  const counted = { running: totals.cpuTime, runnable: totals.queued }[
    /** @type {string} */ (lane)
  ];
  return (totals[lane]?.[0] ?? 0) + (counted?.[0] ?? 0);
}

/** The states in which a thread wants to go on and cannot. */
export const waitingLanes = () =>
  model.lanes.filter(({ name, waiting }) => waiting && name !== "queued").map(({ name }) => name);

/** @param {Totals} totals */
export const timeWaiting = (totals) =>
  waitingLanes().reduce((sum, lane) => sum + timeIn(totals, lane), 0);

/** The longest stall and its peers. */
export const worstStalls = () =>
  (model.figures?.stalls ?? []).filter(
    ({ thread, start, end }, _, [worst]) =>
      (end - start) * 2 > worst.end - worst.start &&
      end - start >= (threadRows.get(thread)?.remarkable ?? 0),
  );

/**
 * "14:52:00.123" where the program ran, or nothing when the trace does not know.
 * @param {number} time
 */
export function timeOfDay(time) {
  const [since, localMs] = model.wallClock.findLast(([from]) => from <= time) ?? [];
  if (since === undefined || localMs === undefined) return "";
  return new Date(localMs + (time - since) / 1e6).toISOString().slice(-13, -1);
}
