/** The figures of the selected range. */

import { OWN } from "#axis";
import { button, byId, chip, element, fill, name, shortList, styled } from "#dom";
import { counted } from "#format";
import { looks, model, processOf, fullName, threadRows, timeIn } from "#model";
import { timeWaiting, waitingLanes } from "#model";
import { showLines, showStalls } from "#panel";
import { measure } from "#source";
import { setRange, showStretch, state } from "#state";
import { threadColour } from "#theme";

/**
 * @import {LaneName} from "#lane"
 * @import {Totals} from "#model"
 */

/**
 * @param {Totals} totals
 * @param {LaneName} lane
 * @param {boolean} estimated
 */
function stateRow(totals, lane, estimated) {
  const [, spans = 0, longest = 0] = totals[lane] ?? [];
  const counters = timeIn(totals, lane) !== totals[lane]?.[0];
  /** @type {(value: number, rough: boolean) => HTMLElement} */
  const cell = (value, rough) => {
    const made = element("td", `${rough ? "≈" : ""}${OWN.amount(value)}`);
    if (!rough) made.title = OWN.exact(value);
    return made;
  };
  const swatch = styled(element("i.swatch"), { background: `var(--${looks[lane].colour})` });
  const row = element(
    "tr",
    element("th", swatch, looks[lane].brief),
    cell(timeIn(totals, lane), estimated || counters),
    longest ? cell(longest, estimated) : element("td"),
  );
  row.title = `${looks[lane].title}, ${counted(spans, "span")}`;
  return row;
}

/**
 * @param {{thread: number, totals: Totals}} entry
 * @param {boolean} estimated
 */
function threadTable({ thread, totals }, estimated) {
  /** @type {LaneName[]} */
  const lanes = [threadRows.get(thread)?.gil ? "hold" : "running", ...waitingLanes(), "idle"];
  return element(
    "table",
    element(
      "caption",
      chip(threadColour(thread)),
      name(fullName(thread)),
      element("small", " ", name(processOf(thread))),
    ),
    ...lanes
      .filter((lane) => timeIn(totals, lane))
      .map((lane) => stateRow(totals, lane, estimated)),
  );
}

/** @param {{totals: Totals}} entry */
const activity = ({ totals }) =>
  timeWaiting(totals) + Math.max(timeIn(totals, "hold"), timeIn(totals, "running"));

export async function showRange() {
  const { range } = state;
  const { stalls = [], flames = [] } = model.figures ?? {};
  if (!range || !model.figures) {
    fill(byId("range"));
    showStalls(stalls, "");
    return showLines(flames, "");
  }
  const [from, to] = range;
  const close = button("", () => setRange(null), "Close");
  const head = [
    element("h2", `Selection of ${OWN.amount(to - from)}`, close),
    element("small", `${OWN.exact(from)} to ${OWN.exact(to)}`),
  ];
  fill(byId("range"), ...head, element("p.advice", "Measuring…"));
  byId("range").scrollIntoView({ block: "nearest" });

  const figures = await measure(from, to).catch(() => null);
  if (state.range !== range) return;
  const { threads = [], estimated = false } = figures ?? {};
  const active = threads.filter(activity).sort((a, b) => activity(b) - activity(a));
  fill(
    byId("range"),
    ...head,
    active.length > 0 &&
      element("div.columns", element("small", "in all"), element("small", "longest")),
    ...shortList(active, 4, (entry) => threadTable(entry, estimated)),
    !figures && element("p.advice", "It cannot be measured without treadle view."),
    estimated && element("p.advice", "Estimated: the range cuts through summarised spans."),
    button(".more", () => showStretch(from, to), "Zoom to it"),
  );
  const overlapping = stalls.filter(({ start, end }) => start < to && end > from);
  if (figures?.stalls) showStalls(figures.stalls, "in the selection");
  else showStalls(overlapping, "of the recording, in the selection");
  showLines(figures?.flames ?? flames, figures?.flames ? "in the selection" : "whole recording");
}
