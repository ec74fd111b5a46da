/** The address keeps what the user is looking at, and the history each place where the view rested. */

import { axisOf } from "#axis";
import { turnAt, waitAt } from "#chain";
import { byId } from "#dom";
import { names } from "#model";
import { announce, setRange, setView, setWait, state } from "#state";

/** The axis and view in the address. */
let place = "";

function fields() {
  const [start, end] = state.axis.extent;
  const zoomed = state.from > start || state.to < end;
  const { wait } = state;
  return {
    ticks: state.axis.gil,
    view: zoomed && `${Math.round(state.from)}-${Math.round(state.to)}`,
    range: state.range?.join("-"),
    wait: wait && `${wait.thread}-${wait.lane}-${wait.start}-${wait.end}`,
    of: wait?.lane === "hold" && wait.resource,
    scroll: Math.round(byId("scroller").scrollTop),
    folded: [...state.folded].join("-"),
    filter: state.filter,
    sort: state.sort !== "busy" && state.sort,
    flames: state.measure,
    shape: state.shape !== "lines" && state.shape,
    theme: state.theme,
  };
}

const placeNow = () => `${fields().ticks} ${fields().view}`;

export function writeAddress() {
  const kept = Object.entries(fields()).flatMap(([key, value]) =>
    value ? [[key, `${value}`]] : [],
  );
  const address = new URL(location.href);
  address.hash = `${new URLSearchParams(kept)}`;
  if (place === placeNow()) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  place = placeNow();
}

/** @param {string} hash */
export async function readAddress(hash) {
  const given = new URLSearchParams(hash.slice(1));
  /** @type {(key: string) => [number, number] | null} */
  const pair = (key) => {
    const [from, to] = (given.get(key)?.match(/^(\d+)-(\d+)$/) ?? []).slice(1).map(Number);
    return from < to && Number.isSafeInteger(to) ? [from, to] : null;
  };
  state.axis = axisOf(Number(given.get("ticks")));
  state.folded = new Set(given.get("folded")?.split("-").map(Number));
  state.filter = given.get("filter") ?? "";
  state.sort = given.get("sort") ?? "busy";
  state.measure = given.get("flames") ?? "";
  state.shape = given.get("shape") ?? "lines";
  state.theme = given.get("theme") ?? "";
  announce("theme");
  setView(...(pair("view") ?? state.axis.extent));
  place = placeNow();
  announce("rows");
  const scroll = () => (byId("scroller").scrollTop = Number(given.get("scroll")));
  scroll();
  setRange(pair("range"));

  const [, thread, lane, start, end] = given.get("wait")?.match(/^(\d+)-(\w+)-(\d+)-(\d+)$/) ?? [];
  const held = Number(given.get("of"));
  if (names.resources[held] && thread) setWait(await turnAt(held, Number(start), Number(end)));
  else setWait(thread ? await waitAt(Number(thread), Number(start), Number(end), lane) : null);
  return scroll;
}
