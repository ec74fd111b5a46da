/** The names and figures to the left of the rows. */

import { OWN } from "#axis";
import { button, byId, chip, element, fill, name, styled } from "#dom";
import { isolated, share } from "#format";
import { looks, names, processOf, threadName, timeIn, waitingLanes } from "#model";
import { layout, longestWait, timeWorking } from "#rows";
import { announce, state } from "#state";
import { threadColour } from "#theme";

/**
 * @import {Subject} from "#model"
 * @import {Row} from "#rows"
 */

/** @type {Record<string, string>} what a resource's row shows, by its shape */
const NOTES = { owned: "owner", signalled: "owner", outside: "marked" };
const TALL = 36;
const ROOM_FOR_WORD = 15;

/**
 * What a thread did, as shares of its life: briefly, in a line, and in full.
 * @param {Subject} subject
 */
function figuresOf(subject) {
  const { totals, gil, mainWait = "gil", lived = 0 } = subject;
  // These are shares of time, which would mislead beside a picture in ticks.
  if (state.axis.gil || !lived) return { brief: [], line: "", full: [] };

  const [worked, waited] = [timeWorking(subject), timeIn(totals, mainWait)];
  const work = looks[gil ? "hold" : "running"];
  const working = `${work.brief} ${share(worked, lived)}`;
  const waiting = `${looks[mainWait].brief} ${share(waited, lived)}`;
  const showsWait = state.sort === "wait" || (state.sort !== "held" && waited > worked / 4);
  const { colour, brief } = showsWait ? looks[mainWait] : work;
  // Beside a long name, the colour must stand for the word.
  const word =
    subject.name.length > ROOM_FOR_WORD
      ? styled(element("i.swatch"), { background: `var(--${colour})` })
      : `${brief} `;
  const full = [gil ? looks.hold : [], looks.running, waitingLanes().map((lane) => looks[lane])]
    .flat()
    .concat(looks.idle)
    .map((look) => ({ ...look, time: timeIn(totals, look.name) }))
    .filter(({ time }) => time)
    .map(({ title, time }) => `${title}: ${OWN.amount(time)}, ${share(time, lived)}`);
  if (totals.queued)
    full.push(
      `Of the wait for a CPU, ${OWN.amount(totals.queued[0])} is known only from counters.`,
    );
  return {
    brief:
      state.sort === "longest"
        ? [OWN.amount(longestWait(subject))]
        : [word, share(showsWait ? waited : worked, lived)],
    line: `${working}${waited ? ` · ${waiting}` : ""} of its life`,
    full: [`Of its life of ${OWN.amount(lived)}:`, ...full],
  };
}

/**
 * @param {Row} row
 * @param {Subject} subject
 */
function threadLabel(row, subject) {
  const { thread = 0 } = subject;
  const { brief, line, full } = figuresOf(subject);
  const label = element(
    row.height < TALL ? "div.label.thread" : "div.label.thread.tall",
    element("span", chip(threadColour(thread)), name(row.title)),
    element("small", ...(row.height < TALL ? brief : [line])),
  );
  const { tid } = names.threads[thread];
  const where = [tid && `thread ${tid}`, isolated(processOf(thread))].filter(Boolean).join(" of ");
  label.title = [threadName(thread), where, ...full].filter(Boolean).join("\n");
  return label;
}

/** @param {Row} row */
function groupLabel({ title, process, subject }) {
  const fold = () => {
    if (!state.folded.delete(process)) state.folded.add(process);
    announce("rows");
  };
  const label = button(
    ".label.group",
    fold,
    element("span", name(title)),
    element("small", subject?.name),
  );
  label.setAttribute("aria-expanded", `${!state.folded.has(process)}`);
  label.title = [title, subject?.description].filter(Boolean).join("\n");
  return label;
}

/** @param {Row} row */
function labelOf(row) {
  const { type, subject } = row;
  if (type === "group") return groupLabel(row);
  if (type === "thread" && subject) return threadLabel(row, subject);
  const resource = names.resources[subject?.resource ?? 0];
  const note = resource ? (NOTES[resource.shape] ?? "") : row.note;
  const label = element(
    `div.label.${type}`,
    element("span", name(row.title)),
    element("small", note),
  );
  label.title = resource?.title ?? row.title;
  return label;
}

let labelled = "";

/**
 * @param {Row[]} rows a pinned heading last
 * @param {number} scroll
 */
export function drawLabels(rows, scroll) {
  const wanted = `${layout.version} ${scroll} ${rows.length}`;
  if (wanted === labelled) return;
  labelled = wanted;
  byId("shares").hidden = state.sort === "longest" || state.axis.gil !== 0;
  fill(
    byId("labels"),
    ...rows.map((row) =>
      styled(labelOf(row), { top: `${row.top - scroll}px`, height: `${row.height}px` }),
    ),
  );
}
