/** The side panel's lists: findings, stalls, lines and notes. */

import { OWN } from "#axis";
import { button, byId, element, fill, name, shortList, styled } from "#dom";
import { showFlames } from "#flame";
import { counted, share } from "#format";
import { looks, model, names, processOf, shortName, siteOf, threadName } from "#model";
import { isSelected, setWait, showAll, showWait } from "#state";

/** @import {Finding, Flames, Wait} from "#model" */

/** @type {Wait[]} */
let stalls = [];
/** @type {WeakMap<Element, Wait>} */
const waitOfItem = new WeakMap();

/** Those of the selection, if there is one. */
export const listedStalls = () => stalls;

/**
 * Only the first card's advice starts out whole, so that the stalls stay in sight.
 * @param {Finding} finding
 * @param {number} rank
 */
function findingCard({ kind, text, advice, instance }, rank) {
  const show = () => {
    card.setAttribute("aria-expanded", "true");
    if (instance) return showWait(instance);
    showAll();
    setWait(null);
  };
  const card = button(
    ".finding",
    show,
    element("b", kind),
    element("p", text),
    element("p.advice", advice),
  );
  card.setAttribute("aria-expanded", `${rank === 0}`);
  return card;
}

/**
 * @param {number} part
 * @param {string} colour
 */
const meter = (part, colour) =>
  styled(element("i.meter"), { width: `${part * 100}%`, background: `var(--${colour})` });

/**
 * A name that may be cut, and a line that never is.
 * @param {string} lead
 * @param {number} thread
 * @param {number} stack
 */
function whoAndWhere(lead, thread, stack) {
  const place = siteOf(stack)?.place;
  const who = element("span.cut", lead, name(shortName(thread)));
  who.title = [threadName(thread), processOf(thread)].filter(Boolean).join("\n");
  return element("span.pair", who, place && element("small.cut", name(place)));
}

/** @param {Wait} stall */
function stallItem(stall) {
  const length = stall.end - stall.start;
  const { held = length, culprit } = stall;
  const partly = held < length * 0.75 ? `${share(held, length)} ` : "";
  const item = button(
    ".item",
    () => showWait(stall),
    element("b", `${stall.cut ? "≥ " : ""}${OWN.amount(length)}`),
    whoAndWhere("", stall.thread, stall.stack),
    meter(length / (stalls[0].end - stalls[0].start), looks[stall.lane].colour),
    element(
      "small",
      culprit ? whoAndWhere(`${partly}behind `, culprit, stall.culpritStack) : "culprit unknown",
    ),
  );
  waitOfItem.set(item, stall);
  return item;
}

/**
 * @param {Flames["lines"][number]} line
 * @param {number} total
 */
function lineItem([id, amount], total) {
  const frame = names.frames[id];
  const rest = element(
    "small.cut",
    share(amount, total),
    frame.title !== frame.place && " · ",
    frame.title !== frame.place && name(frame.function),
  );
  return element(
    "div.item",
    element("b", OWN.amount(amount)),
    element("span.line", element("span.cut", name(frame.place)), rest),
    meter(amount / total, "wait"),
    element("code.cut", frame.source),
  );
}

/**
 * @param {Wait[]} longest
 * @param {string} scope
 */
export function showStalls(longest, scope) {
  stalls = longest;
  fill(
    byId("stalls"),
    stalls.length > 0 && element("h2", "Longest waits", element("small", scope)),
    ...shortList(stalls, 6, stallItem),
  );
  markSelected();
}

/**
 * @param {Flames[]} flames
 * @param {string} scope
 */
export function showLines(flames, scope) {
  const { lines = [], total = 0 } = flames[0] ?? {};
  fill(
    byId("blame"),
    lines.length > 0 && element("h2", "Lines that caused waiting", element("small", scope)),
    ...shortList(lines.slice(0, 20), 5, (line) => lineItem(line, total)),
  );
  showFlames(flames, scope);
}

export function markSelected() {
  for (const item of byId("stalls").children) {
    const wait = waitOfItem.get(item);
    if (wait && isSelected(wait)) item.setAttribute("aria-current", "true");
    else item.removeAttribute("aria-current");
  }
}

/** Everything that depends only on the model. */
export function showFindings() {
  const findings = model.figures?.findings;
  fill(
    byId("notes"),
    model.notes.length > 0 && element("h2", "About this recording"),
    ...model.notes.map((note) => element("p", note)),
  );
  fill(
    byId("findings"),
    element("h2", "Findings"),
    ...(findings ?? []).map(findingCard),
    !findings?.length && element("p.advice", model.noFindings),
  );
  // Findings come first, so the panel says at its top that something is missing further down.
  if (model.notes.length)
    byId("findings").firstElementChild?.append(
      button("", () => byId("notes").scrollIntoView(), counted(model.notes.length, "note")),
    );
}
