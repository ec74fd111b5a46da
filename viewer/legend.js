/** The legend, which lists only what this recording has. */

import { byId, element, fill, styled } from "#dom";
import { looks, model, worstStalls } from "#model";

/** @import {LaneName} from "#lane" */

/** @type {Partial<Record<LaneName, string>>} how the lanes look that are no plain bars */
const SHAPES = {
  collect: "i.thin",
  inner: "i.thin",
  requests: "i.request",
  gap: "i.hatch",
  pause: "i.hatch",
};

export function showLegend() {
  const threads = model.rows.filter(({ thread }) => thread);
  const runs = looks.running.used || looks.cpuTime.used;
  const python = threads.some(({ gil }) => gil);
  /** @type {Map<string, [colour: string, shape: string]>} */
  const entries = new Map();

  if (python) entries.set(looks.hold.title, ["hold", "i"]);
  if (runs && threads.some(({ gil }) => !gil))
    entries.set(python ? "or running no Python" : looks.running.title, ["hold", python ? "" : "i"]);
  if (runs && python) entries.set("Running without it", ["released", "i"]);
  for (const { name, title, colour, used } of model.lanes)
    if (used && colour !== "hold" && (python || name !== "offCpu"))
      entries.set(title, [colour, SHAPES[name] ?? "i"]);
  entries.set(looks.unknown.title, [looks.unknown.colour, "i"]);
  if (worstStalls().length) entries.set("Long wait, too thin to see", ["alarm", "i.stall"]);
  fill(
    byId("legend"),
    ...[...entries].map(([words, [colour, shape]]) =>
      element(
        shape ? "span" : "span.also",
        shape && styled(element(shape), { backgroundColor: `var(--${colour})` }),
        words,
      ),
    ),
  );
}
