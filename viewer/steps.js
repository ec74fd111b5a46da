/** The selected wait in the lower pane: a card for each step from the waiter to the culprit. */

import { OWN } from "#axis";
import { button, byId, element, fill, name, styled } from "#dom";
import { framesOf, looks, names, processOf, shortName, siteOf } from "#model";
import { fullName, timeOfDay } from "#model";
import { setWait, state } from "#state";

/**
 * @import {Chain, Step} from "#chain"
 * @import {Frame, Wait} from "#model"
 */

/** @param {Wait} wait */
const lengthOf = ({ start, end, cut, resource }) =>
  `${cut ? "at least " : names.resources[resource]?.sampled ? "about " : ""}${OWN.amount(end - start)}`;

/**
 * Why a thread is next in the chain.
 * @param {Wait} wait the one that leads to it
 * @param {number} thread
 */
function relation(wait, thread) {
  const resource = names.resources[wait.resource];
  if (wait.lane === "hold") return "";
  if (wait.lane === "world") return "stopped it";
  if (resource?.shape === "signalled") return thread === wait.responsible ? "ended that wait" : "";
  return `held ${resource?.gil ? "the GIL" : "it"}${wait.held ? ` for ${OWN.amount(wait.held)} of that` : ""}`;
}

/**
 * @param {Step} step
 * @param {Wait} [previous]
 */
function sentence({ thread, lane, wait }, previous) {
  const phrase = wait && names.resources[wait.resource]?.phrase;
  let did = looks[lane].verb;
  if (wait && lane === "hold")
    did =
      names.resources[wait.resource]?.shape === "outside"
        ? `spent ${lengthOf(wait)} in ${phrase}`
        : `${phrase ? `held ${phrase} for` : "took"} ${lengthOf(wait)}`;
  else if (wait)
    did = `${lane === "spinning" ? "spun" : "waited"} ${lengthOf(wait)} for ${phrase ?? "a CPU"}`;
  else if (previous?.lane === "gil") did = "";
  const parts = [previous && relation(previous, thread), did].filter(Boolean).join(" and ");
  return `${parts}${!wait && previous?.remark ? `, ${previous.remark}` : ""}`;
}

/**
 * The line to look at, and then the whole stack.
 * @param {number} stack
 * @param {Frame} [took] where it took what it holds
 */
function stackLines(stack, took) {
  const site = siteOf(stack);
  if (!site) return [element("div.frame", "Its stack was not recorded.")];
  const frames = framesOf(stack).map((frame) => {
    const line = element(frame.user ? "div.frame.user.cut" : "div.frame.cut", frame.title);
    line.title = `${frame.file}\n${frame.source}`;
    return line;
  });
  return [
    element("div.site", site.title, site.source && element("code", site.source)),
    took && element("div", "It took what it holds at ", element("b", took.place)),
    frames.length > 1 && element("div.frames", ...frames),
  ];
}

/** @param {Chain} chain */
function cards({ steps, cycle }) {
  return steps.map((step, at) => {
    const last = at === steps.length - 1;
    const blamed = last && at > 0 && cycle < 0;
    const unanswered = last && step.wait && step.lane !== "hold" && cycle < 0;
    const outside = names.resources[step.wait?.resource ?? 0]?.shape === "outside";
    const card = element(
      blamed ? "div.step.culprit" : "div.step",
      element(
        "div",
        blamed && element("mark", "Culprit"),
        element("b", name(fullName(step.thread))),
        " ",
        processOf(step.thread) && element("small", "in ", name(processOf(step.thread)), " "),
        sentence(step, steps[at - 1]?.wait),
        last && cycle >= 0 && ", which ",
        last && cycle >= 0 && element("b", name(shortName(steps[cycle].thread))),
        last && cycle >= 0 && " holds",
        unanswered && !outside && !at && element("small", " Nobody is known to be responsible."),
      ),
      ...(step.lane === "hold" && !last ? [] : stackLines(step.stack, siteOf(step.took ?? 0))),
    );
    return styled(card, { borderTopColor: `var(--${looks[step.lane].colour})` });
  });
}

/** @param {Chain} chain */
function title({ steps, cycle }) {
  const [{ wait, lane }] = steps;
  if (cycle < 0) return [`A ${lane === "hold" ? "stretch" : "wait"} of ${wait && lengthOf(wait)}`];
  const ring = [...steps.slice(cycle), steps[cycle]];
  return [
    "Deadlock:",
    ...ring.flatMap(({ thread }, at) => [at ? " → " : " ", name(shortName(thread))]),
  ];
}

export function showSteps() {
  const { chain, wait } = state;
  byId("flame").hidden = chain !== null;
  if (!chain || !wait) return void fill(byId("focus"));
  const clock = timeOfDay(wait.start);
  fill(
    byId("focus"),
    element(
      "h2",
      element("span", ...title(chain)),
      element("small", `${OWN.exact(wait.end - wait.start)}, from ${OWN.exact(wait.start)}`),
      clock && element("small", `at ${clock}`),
      button("", () => setWait(null), "Close"),
    ),
    element("div.steps", ...cards(chain)),
  );
}
