/**
 * From a wait to its culprit. Each wait comes with the thread responsible and the culprit that the
 * analysis found; this looks up the waits that lie between the two.
 */

import { CUT } from "#lane";
import { looks, model, names } from "#model";
import { detailOf } from "#source";

/**
 * @import {Lane, LaneName} from "#lane"
 * @import {Wait} from "#model"
 *
 * @typedef {object} Step what one thread did during the first step's wait
 * @property {number} thread
 * @property {number} start
 * @property {number} end
 * @property {number} stack
 * @property {LaneName} lane
 * @property {Wait} [wait] its own, if it waited
 * @property {number} [took] in a deadlock, the stack in which it took what it holds
 *
 * @typedef {{thread: number, held: number, stack: number, start: number, end: number}} Holder
 *   with the stack and stretch of its longest turn
 *
 * @typedef {object} Chain
 * @property {Step[]} steps
 * @property {number} cycle in a deadlock, the step that the last one waits for; else -1
 */

const MOST_STEPS = 64;
/** @type {LaneName[]} */
export const WAITS = ["spinning", "gil", "lock", "world", "signal", "io", "sleep", "idle"];

/**
 * @param {number} thread
 * @param {LaneName} name
 * @param {Lane} lane
 * @param {number} at
 * @returns {Wait}
 */
export const waitOf = (thread, name, lane, at) => ({
  thread,
  lane: name,
  start: lane.start[at],
  end: lane.end[at],
  cut: (lane.flags[at] & CUT) !== 0,
  stack: lane.stack[at],
  responsible: lane.thread[at],
  ...lane.cause(at),
});

/**
 * The thread's one wait that covers the middle of a stretch.
 * @param {number} thread
 * @param {number} start
 * @param {number} end
 * @param {LaneName[]} kinds
 */
async function coveringWait(thread, start, end, kinds) {
  const middle = (start + end) / 2;
  const pieces = await detailOf(`t${thread}`, start, end);
  const lanes = pieces.find(({ from, to }) => from <= middle && middle <= to)?.lanes;
  for (const name of lanes ? kinds : []) {
    const lane = /** @type {NonNullable<typeof lanes>} */ (lanes)[name];
    const at = lane.longestWithin(middle, middle);
    if (at >= 0 && lane.spans(at) === 1) return waitOf(thread, name, lane, at);
  }
  return null;
}

/**
 * A turn of a loop or the like, by its place.
 * @param {number} resource
 * @param {number} start
 * @param {number} end
 */
export async function turnAt(resource, start, end) {
  const middle = (start + end) / 2;
  for (const { lanes } of await detailOf(`r${resource}`, start, end)) {
    const at = lanes.hold.longestWithin(middle, middle);
    if (at >= 0 && lanes.hold.spans(at) === 1)
      return waitOf(lanes.hold.thread[at], "hold", lanes.hold, at);
  }
  return null;
}

/**
 * A wait by its place. The analysis knows more of those that it lists.
 * @param {number} thread
 * @param {number} start
 * @param {number} end
 * @param {string} [lane]
 * @returns {Promise<Wait | null>}
 */
export async function waitAt(thread, start, end, lane) {
  const { stalls = [], findings = [] } = model.figures ?? {};
  const listed = [...stalls, ...findings.flatMap(({ instance }) => instance ?? [])].find(
    (wait) =>
      wait.thread === thread &&
      (lane ? wait.lane === lane : wait.lane !== "hold") &&
      wait.start <= start &&
      end <= wait.end,
  );
  if (listed || !names.threads[thread]) return listed ?? null;
  const named = lane && Object.hasOwn(looks, lane) && /** @type {LaneName} */ (lane);
  return coveringWait(thread, start, end, named ? [named] : WAITS);
}

/**
 * Each thread's part in holding a resource during a wait for it, the largest first.
 * @param {Wait} wait
 */
async function holdersDuring({ resource, start, end }) {
  /** @type {Map<number, Holder>} */
  const holders = new Map();
  let unknown = end - start;
  for (const { from, to, lanes } of await detailOf(`r${resource}`, start, end)) {
    const lane = lanes.hold;
    const [first, last] = lane.within(from, to);
    unknown -= to - from;
    for (let at = first; at < last; at++) {
      const turn = { start: Math.max(lane.start[at], from), end: Math.min(lane.end[at], to) };
      const [thread, length] = [lane.thread[at], turn.end - turn.start];
      if (lane.spans(at) > 1) unknown += length;
      if (lane.spans(at) > 1 || !length) continue;
      const holder = holders.get(thread) ?? { thread, held: 0, stack: 0, start: 0, end: 0 };
      holders.set(thread, holder);
      holder.held += length;
      if (length > holder.end - holder.start)
        Object.assign(holder, turn, { stack: lane.stack[at] });
    }
  }
  return { holders: [...holders.values()].sort((a, b) => b.held - a.held), unknown };
}

/**
 * Adds who held the GIL for most of a wait, as far as the exact spans at hand prove it.
 * @param {Wait} wait
 * @returns {Promise<Wait>}
 */
async function withHolder(wait) {
  if (wait.responsible || !names.resources[wait.resource]?.gil || wait.lane === "hold") return wait;
  const { holders, unknown } = await holdersDuring(wait);
  const [best, second] = holders;
  if (!best || best.held < (second?.held ?? 0) + unknown) return wait;
  const { thread, stack, held } = best;
  const known = { responsible: thread, responsibleStack: stack, culprit: thread };
  return { ...wait, ...known, culpritStack: stack, held: unknown ? undefined : held };
}

/**
 * Narrows a step to the longest turn of the lock's owner, since others may have had it too.
 * @param {Step} step
 * @param {Wait} wait
 */
async function narrowToOwner(step, wait) {
  if (wait.lane !== "lock") return step;
  const { holders, unknown } = await holdersDuring({ ...wait, start: step.start, end: step.end });
  const owner = holders.find(({ thread }) => thread === wait.responsible);
  if (!owner || holders.length < 2) return step;
  if (!unknown) step.wait = { ...wait, held: owner.held };
  return { ...step, start: owner.start, end: owner.end };
}

/**
 * The thread's wait that covers most of a stretch, if there is one.
 * @param {number} thread
 * @param {number} start
 * @param {number} end
 */
async function mainWait(thread, start, end) {
  const wait = await coveringWait(thread, start, end, WAITS);
  const covers = wait && (Math.min(wait.end, end) - Math.max(wait.start, start)) * 2 > end - start;
  return covers ? withHolder(wait) : null;
}

/**
 * @param {Wait} wait
 * @param {number} start
 * @param {number} end
 * @returns {Step}
 */
const stepOf = (wait, start, end) => ({
  ...wait,
  start: Math.max(wait.start, start),
  end: Math.min(wait.end, end),
  wait,
});

/**
 * The deadlock that a wait is part of, starting with that wait's thread.
 * @param {Wait} wait
 */
async function cycleOf({ thread, resource, start, end }) {
  for (const cycle of model.figures?.deadlocks ?? []) {
    const at = cycle.findIndex((each) => each.thread === thread && each.resource === resource);
    if (at < 0 || cycle[at].start < start || cycle[at].start > end) continue;
    const steps = [];
    for (let turn = 0; turn < cycle.length; turn++) {
      const link = cycle[(at + turn) % cycle.length];
      // The link covers only the time until the cycle was found.
      const whole = await coveringWait(link.thread, link.start, link.end, [link.lane]);
      const wait = { ...link, ...whole, stack: link.stack, responsible: link.responsible };
      const took = cycle.at(((at + turn) % cycle.length) - 1)?.responsibleStack;
      steps.push({ ...stepOf(wait, wait.start, wait.end), took });
    }
    return steps;
  }
  return null;
}

/**
 * What a thread did during a step: one wait if that fills most of it, else its main state.
 * @param {Step} during
 * @param {number} thread
 * @param {number} stack
 * @param {LaneName} lane
 * @returns {Promise<Step>}
 */
async function stepInto({ start, end, wait }, thread, stack, lane) {
  const own = await mainWait(thread, start, end);
  // Of the GIL's holder the analysis says only that it held.
  const agrees = wait?.lane === "gil" ? own?.lane !== "gil" : own?.lane === lane;
  if (!own || !agrees || own.resource === wait?.resource)
    return { thread, start, end, stack, lane };
  return stepOf({ ...own, stack: own.stack || stack }, start, end);
}

/**
 * @param {Wait} selected
 * @returns {Promise<Chain>}
 */
export async function follow(selected) {
  const first = await withHolder(selected);
  const steps = [stepOf(first, first.start, first.end)];
  /** @type {Wait | undefined} the first wait whose whole chain the analysis followed */
  let followed;

  for (let [step] = steps; step.wait && steps.length < MOST_STEPS;) {
    const { wait } = step;
    const cycle = await cycleOf(wait);
    if (cycle) return { steps: [...steps.slice(0, -1), ...cycle], cycle: steps.length - 1 };
    const { responsible, responsibleStack, responsibleLane } = wait;
    if (!responsible || followed?.culprit === step.thread) break;
    if (steps.some(({ thread, lane }) => thread === responsible && lane !== "hold")) break;
    if (wait.culprit && wait.lane !== "gil") followed ??= wait;
    const during = await narrowToOwner(step, wait);
    steps.push((step = await stepInto(during, responsible, responsibleStack, responsibleLane)));
  }

  const last = steps[steps.length - 1];
  if (followed && !steps.some(({ thread }) => thread === followed.culprit))
    steps.push(await stepInto(last, followed.culprit, followed.culpritStack, followed.culpritLane));
  return { steps, cycle: -1 };
}
