/** What src/output/view/model.c, figures.c and names.c send, and questions about it. */

/**
 * @typedef {object} Stall
 * @property {number} gil
 * @property {number} thread
 * @property {number} start
 * @property {number} wait
 * @property {number} stack
 * @property {number} holder 0 when unknown
 * @property {number} holderStack
 * @property {number} held by the holder, during the wait; 0 when unknown
 * @property {string} [native]
 * @property {boolean} [collecting]
 *
 * @typedef {{thread: number, takes: number, held: number, wait: number, longest: number}} Totals
 * @typedef {{kind: string, text: string, advice: string, start: number, end: number}} Finding
 *
 * @typedef {object} Figures
 * @property {number} wait
 * @property {number} handover
 * @property {Totals[]} threads
 * @property {Stall[]} stalls
 * @property {Finding[]} findings
 * @property {{stack: number, thread: number, wait: number}[]} blame
 * @property {[stack: number, wait: number][]} flame
 *
 * @typedef {object} Gil
 * @property {number} process
 * @property {string} python
 * @property {boolean} subinterpreter
 * @property {number} intervalUs
 * @property {[time: number, tick: number][]} ticks
 *
 * @typedef {[gil: number, thread: number, busy: number, wait: number, longest: number]} RowTotals
 *
 * @typedef {object} Model
 * @property {string} title
 * @property {string} command
 * @property {number} start
 * @property {number} end
 * @property {number} events
 * @property {boolean} ticksOnly
 * @property {number} progress
 * @property {{name: string, pid: number}[]} processes
 * @property {Gil[]} gils
 * @property {{name: string, tid: number, start: number, end: number}[]} threads
 * @property {{cpu: number, core: number, package: number, node: number}[]} cpus
 * @property {[from: number, to: number][]} cpuGaps where switch records are missing
 * @property {RowTotals[]} rows
 * @property {number[]} laneKinds
 * @property {number[]} waiters in thousandths
 * @property {string[]} notes
 * @property {Figures | null} figures null while the trace is being read
 *
 * @typedef {{file: string, line: number, function: string, source: string, user: boolean}} Frame
 * @typedef {object} Names
 * @property {Record<number, [caller: number, frame: number]>} stacks
 * @property {Record<number, Frame>} frames
 */

/** The `gil` of a CPU's row. */
export const CPUS = 1 << 24;

export const model = /** @type {Model} */ ({});
/** @type {Names} */
const names = { stacks: {}, frames: {} };

/** @param {Names} more */
export function learnNames(more) {
  Object.assign(names.stacks, more.stacks);
  // A frame keeps its first object, by which the flame graph knows it.
  for (const [id, frame] of Object.entries(more.frames)) names.frames[Number(id)] ??= frame;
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
 * The innermost frame in the user's own code, else the innermost.
 * @param {number} stack
 * @returns {Frame | undefined}
 */
export function siteOf(stack) {
  const frames = framesOf(stack);
  return frames.find((frame) => frame.user) ?? frames[0];
}

/** @param {Frame | undefined} frame */
export const place = (frame) =>
  frame ? `${frame.file.split("/").pop()}:${frame.line}` : "an unknown line";

/** @param {number} thread */
export const threadName = (thread) => model.threads[thread].name;

/**
 * @param {number} axis 0 for the trace's own, else the GIL whose ticks it counts
 * @returns {[number, number]}
 */
export function extent(axis) {
  const ticks = model.gils[axis]?.ticks;
  const [from, to] = axis ? [ticks[0][1], ticks[ticks.length - 1][1]] : [model.start, model.end];
  return [from, Math.max(to, from + 1)];
}

/**
 * Roughly where a point of one axis lies on another. It only places views and selections.
 * @param {number} value
 * @param {number} from
 * @param {number} to
 * @returns {number}
 */
export function convert(value, from, to) {
  if (from === to) return value;
  if (from && to) return convert(convert(value, from, 0), 0, to);
  const points = model.gils[from || to].ticks;
  const [known, wanted] = from ? [1, 0] : [0, 1];
  const next = points.findIndex((point) => point[known] >= value);
  if (next <= 0) return points[next ? points.length - 1 : 0][wanted];
  const [a, b] = [points[next - 1], points[next]];
  return a[wanted] + ((value - a[known]) / (b[known] - a[known])) * (b[wanted] - a[wanted]);
}

/**
 * The shortest wait worth a mark: one switch interval is what any wait behind a busy thread takes.
 * @param {number} gil
 */
export const remarkable = (gil) => (model.ticksOnly ? 1 : 2000 * model.gils[gil].intervalUs);

/** The longest stall and its peers. */
export const worstStalls = () =>
  (model.figures?.stalls ?? []).filter(
    ({ gil, wait }, _, [worst]) => wait * 2 > worst.wait && wait >= remarkable(gil),
  );
