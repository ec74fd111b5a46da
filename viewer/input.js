/** The mouse and the keyboard. */

import { byId } from "#dom";
import { clamp } from "#format";
import { hover } from "#hover";
import { model } from "#model";
import { listedStalls } from "#panel";
import { waitUnder } from "#spot";
import {
  announce,
  isSelected,
  pan,
  setRange,
  setView,
  setWait,
  showAll,
  showWait,
  state,
  zoom,
} from "#state";
import { hideTooltip } from "#tooltip";

/** Pixels that a press must travel to be a drag. */
const DRAG = 4;

/** Where the pointer last was across the plot, from 0 to 1: the keys zoom there. */
let anchor = 0.5;

/**
 * @param {HTMLElement} target
 * @param {MouseEvent} event
 */
function across(target, event) {
  const { left, width } = target.getBoundingClientRect();
  return (event.clientX - left) / width;
}

/**
 * @typedef {object} Drag positions run from 0 to 1 across the element
 * @property {(position: number) => void} move
 * @property {() => void} [end]
 * @property {(event: PointerEvent) => void} [click]
 *
 * @param {HTMLElement} target
 * @param {(position: number, event: PointerEvent) => Drag} begin
 */
function onDrag(target, begin) {
  target.onpointerdown = (press) => {
    if (press.button > 1) return;
    const drag = begin(across(target, press), press);
    let moved = false;
    /** @param {PointerEvent} event */
    const finish = (event) => {
      target.onpointermove = target.onpointerup = target.onpointercancel = null;
      if (moved) drag.end?.();
      else if (event.type === "pointerup") drag.click?.(event);
    };
    hideTooltip();
    target.setPointerCapture(press.pointerId);
    target.onpointerup = target.onpointercancel = finish;
    target.onpointermove = (event) => {
      moved ||= Math.abs(event.clientX - press.clientX) >= DRAG;
      if (moved) drag.move(across(target, event));
    };
  };
}

/**
 * @param {number} start
 * @returns {Drag}
 */
function panning(start) {
  const { from, to } = state;
  return {
    move(position) {
      const distance = (start - position) * (to - from);
      setView(from + distance, to + distance);
    },
  };
}

/**
 * @param {number} start
 * @returns {Drag}
 */
function selecting(start) {
  const timeAt = (/** @type {number} */ x) => state.from + clamp(x, 0, 1) * (state.to - state.from);
  const first = timeAt(start);
  return {
    move(position) {
      state.dragged = [Math.min(first, timeAt(position)), Math.max(first, timeAt(position))];
      announce("view");
    },
    end() {
      const [from, to] = (state.dragged ?? []).map((edge) => Math.round(state.axis.toOwn(edge)));
      state.dragged = null;
      setRange(from < to ? [from, to] : null);
    },
    async click(event) {
      const wait = await waitUnder(event);
      if (!wait) setRange(null);
      // A mark stands for a stall too thin to see.
      const thin = wait && !state.axis.gil && wait.end - wait.start < (state.to - state.from) / 200;
      if (thin) showWait(wait);
      else setWait(wait);
    },
  };
}

/**
 * On the overview a drag moves the frame if it starts inside, and otherwise draws a new one.
 * @param {number} start
 * @returns {Drag}
 */
function framing(start) {
  const at = (/** @type {number} */ x) =>
    state.axis.fromOwn(model.start + x * (model.end - model.start));
  const { from, to } = state;
  const inside = at(start) > from && at(start) < to && (from > at(0) || to < at(1));
  return {
    move(position) {
      const [a, b] = [at(start), at(position)];
      if (inside) setView(from + b - a, to + b - a);
      else setView(Math.min(a, b), Math.max(a, b));
    },
    click: () => setView(at(start) - (to - from) / 2, at(start) + (to - from) / 2),
  };
}

/** @param {WheelEvent} event */
function wheel(event) {
  const unit = event.deltaMode ? 30 : 1;
  event.preventDefault();
  hideTooltip();
  if (event.shiftKey) byId("scroller").scrollTop += (event.deltaY || event.deltaX) * unit;
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
    pan((event.deltaX * unit) / byId("plot").clientWidth);
  else {
    // A pinch arrives as small steps with Control down.
    const steps = clamp(event.deltaY * unit * (event.ctrlKey ? 4 : 1), -300, 300);
    zoom(Math.exp(steps / 400), across(byId("plot"), event));
  }
}

/** @type {Record<string, (seconds: number) => void>} by position, so any layout works */
const MOTIONS = {
  KeyW: (seconds) => zoom(Math.exp(-3.5 * seconds), anchor),
  KeyS: (seconds) => zoom(Math.exp(3.5 * seconds), anchor),
  KeyA: (seconds) => pan(-1.2 * seconds),
  KeyD: (seconds) => pan(1.2 * seconds),
  ArrowLeft: (seconds) => pan(-1.2 * seconds),
  ArrowRight: (seconds) => pan(1.2 * seconds),
};

/** @param {number} step */
function nextStall(step) {
  const stalls = listedStalls();
  const current = stalls.findIndex(isSelected);
  const next = stalls.at(current < 0 ? 0 : (current + step) % stalls.length);
  if (next) showWait(next);
}

/** @type {Record<string, () => void>} */
const COMMANDS = {
  0: showAll,
  n: () => nextStall(1),
  N: () => nextStall(-1),
  "/": () => byId("filter").focus(),
  ArrowUp: () => byId("scroller").scrollBy(0, -66),
  ArrowDown: () => byId("scroller").scrollBy(0, 66),
  Escape() {
    setWait(null);
    setRange(null);
  },
};

/** @type {Map<string, number>} the keys that are down, and when each last acted */
const held = new Map();

/** Moves the view for the keys that are down. Call it once a frame. */
export function applyKeys() {
  const now = performance.now();
  for (const [code, since] of held) {
    MOTIONS[code](Math.min(now - since, 100) / 1000);
    held.set(code, now);
  }
}

/** @param {KeyboardEvent} event */
function keyDown(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
    if (event.key !== "Escape") return;
    if (event.target instanceof HTMLInputElement) {
      event.target.value = "";
      event.target.dispatchEvent(new Event("input"));
    }
    event.target.blur();
    return;
  }
  if (Object.hasOwn(MOTIONS, event.code)) {
    // The shortest tap still takes a step.
    if (!held.has(event.code)) MOTIONS[event.code](0.06);
    held.set(event.code, held.get(event.code) ?? performance.now());
  } else if (Object.hasOwn(COMMANDS, event.key)) COMMANDS[event.key]();
  else return;
  event.preventDefault();
  hideTooltip();
}

/**
 * Dragging the top edge of the lower pane sets its height.
 * @param {PointerEvent} press
 */
function resizePane(press) {
  const [edge, height] = [byId("splitter"), byId("pane").offsetHeight];
  edge.setPointerCapture(press.pointerId);
  edge.onpointermove = ({ clientY }) => {
    state.paneHeight = clamp(height + press.clientY - clientY, 60, innerHeight - 260);
    announce("rows");
  };
  edge.onlostpointercapture = () => (edge.onpointermove = null);
}

export function listen() {
  const plot = byId("plot");
  onDrag(plot, (start, event) => (event.shiftKey || event.button ? panning : selecting)(start));
  byId("splitter").onpointerdown = resizePane;
  onDrag(byId("ruler"), panning);
  onDrag(byId("overview"), framing);
  for (const id of ["plot", "ruler", "overview"])
    byId(id).addEventListener("wheel", wheel, { passive: false });
  plot.addEventListener("pointermove", (event) => {
    anchor = clamp(across(plot, event), 0, 1);
    if (!event.buttons) hover(event);
  });
  plot.onpointerleave = () => {
    anchor = 0.5;
    hideTooltip();
  };
  addEventListener("keydown", keyDown);
  addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());
}
