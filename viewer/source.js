/**
 * Where blocks come from: the tiles inside an offline page, or the server. Drawing never waits:
 * it uses the finest part of each row that is at hand, and asks for better.
 */

import { OWN } from "#axis";
import { decodeRow } from "#lane";
import { learnModel, learnNames, model } from "#model";

/**
 * @import {Axis} from "#axis"
 * @import {Lanes} from "#lane"
 * @import {Figures, Model, Names, Totals} from "#model"
 *
 * @typedef {object} Tile
 * @property {number} axis
 * @property {number} from
 * @property {number} to
 * @property {number} cell
 * @property {Record<string, string>} rows
 *
 * @typedef {object} Part one row of a tile
 * @property {number} from
 * @property {number} to
 * @property {number} cell 0 when every span is exact
 * @property {number} asked the cell that was asked for
 * @property {boolean} hasty asked for while the view moved, so perhaps not the best
 * @property {number} progress how much of the trace had been read
 * @property {number} blocks
 * @property {Lanes} lanes
 *
 * @typedef {{from: number, to: number, cell: number, lanes: Lanes}} Piece
 */

const CACHED_BLOCKS = 400_000;
const DETAILS_PER_ROW = 2;
const BASE_CELLS = 1024;
const FINE_CELLS = 16_384;
const RETRY_MS = 3000;

const embedded = document.getElementById("data");
/** @type {{model: Model, tiles: Tile[], names: Names} | null} */
const page = embedded && JSON.parse(embedded.textContent ?? "");
embedded?.remove();

export const offline = page !== null;

/** @type {Map<string, Part[]>} by axis and row; the oldest row first */
const cache = new Map();
let cachedBlocks = 0;
/** @type {Set<string>} the rows in view, which stay whatever they cost */
let inView = new Set();

/** Whether the last request failed, and when the picture may ask again. */
export const server = { lost: false, retryAt: 0 };

/** @param {string} path */
async function ask(path) {
  try {
    const response = await fetch(path);
    if (!response.ok) throw new Error(await response.text());
    const { value, names } = await response.json();
    learnNames(names);
    server.lost = false;
    return value;
  } catch (error) {
    Object.assign(server, { lost: true, retryAt: performance.now() + RETRY_MS });
    throw error;
  }
}

export async function loadModel() {
  if (page) learnNames(page.names);
  learnModel(page?.model ?? (await ask("model")));
}

/**
 * @param {Tile} tile
 * @param {string} key
 * @returns {Part}
 */
function decodePart(tile, key) {
  const lanes = decodeRow(
    tile.rows[key] ?? "",
    model.lanes.map(({ name }) => name),
  );
  // What counters gained has no finer form.
  const ofSpans = Object.values(lanes).filter((lane) => lane.longest.some(Boolean));
  const merged = ofSpans.some((lane) => lane.spans(0, lane.size) > lane.size);
  const blocks = Object.values(lanes).reduce((sum, lane) => sum + lane.size, 20);
  const cell = merged ? tile.cell : 0;
  return {
    from: tile.from,
    to: tile.to,
    cell,
    asked: cell,
    hasty: false,
    progress: 1,
    blocks,
    lanes,
  };
}

/**
 * @param {string} name
 * @param {Part[]} parts
 */
function store(name, parts) {
  /** @param {string} old */
  const forget = (old) => {
    for (const part of cache.get(old) ?? []) cachedBlocks -= part.blocks;
    cache.delete(old);
  };
  forget(name);
  for (const old of cache.keys()) {
    if (offline || cachedBlocks <= CACHED_BLOCKS) break;
    if (!inView.has(old)) forget(old);
  }
  for (const part of parts) cachedBlocks += part.blocks;
  cache.set(name, parts);
  return parts;
}

/**
 * @param {Axis} axis
 * @param {string} key
 */
function partsOf(axis, key) {
  const name = `${axis.gil}/${key}`;
  const known = cache.get(name);
  if (known || !page) return known ?? [];
  const tiles = page.tiles.filter((tile) => tile.axis === axis.gil);
  return store(
    name,
    tiles.map((tile) => decodePart(tile, key)),
  );
}

/**
 * Divides a range among the finest parts of a row. What no part covers is left out.
 * @param {Axis} axis
 * @param {string} key
 * @param {number} from
 * @param {number} to
 */
export function piecesOf(axis, key, from, to) {
  /** @type {Piece[]} */
  const pieces = [];
  let holes = [[from, to]];
  const finestFirst = partsOf(axis, key).toSorted(
    (a, b) => a.cell - b.cell || b.to - b.from - (a.to - a.from),
  );
  for (const part of finestFirst) {
    holes = holes.flatMap(([left, right]) => {
      const [start, end] = [Math.max(left, part.from), Math.min(right, part.to)];
      if (start >= end) return [[left, right]];
      pieces.push({ from: start, to: end, cell: part.cell, lanes: part.lanes });
      return [
        [left, start],
        [end, right],
      ].filter(([a, b]) => a < b);
    });
  }
  return pieces;
}

/**
 * @param {Axis} axis
 * @param {string[]} keys
 * @param {number} from
 * @param {number} to
 * @param {number} cell
 * @param {boolean} hasty
 */
const lacking = (axis, keys, from, to, cell, hasty) =>
  keys.filter(
    (key) =>
      !partsOf(axis, key).some(
        (part) =>
          part.progress === model.progress &&
          part.from <= from &&
          part.to >= to &&
          (part.cell <= cell || (part.asked <= cell && (hasty || !part.hasty))),
      ),
  );

/**
 * @param {Axis} axis
 * @param {string[]} keys
 * @param {number} from
 * @param {number} to
 * @param {number} finest
 * @param {boolean} hasty
 */
async function fetchTile(axis, keys, from, to, finest, hasty) {
  const [start, end] = axis.extent;
  const { progress } = model;
  const cell = finest < 1 ? 0 : 2 ** Math.floor(Math.log2(finest));
  const window = `from=${Math.floor(Math.max(from, start))}&to=${Math.ceil(Math.min(to, end))}`;
  /** @type {Tile} */
  const tile = await ask(
    `tile?axis=${axis.gil}&${window}&cell=${cell}&hasty=${hasty}&rows=${keys.join("_")}`,
  );

  let paused = performance.now();
  for (const key of keys) {
    const parts = [
      { ...decodePart(tile, key), asked: cell, hasty, progress },
      ...partsOf(axis, key),
    ];
    const current = parts.filter((part) => part.progress === progress);
    const base = current.find((part) => part.from <= start && part.to >= end);
    const details = current.filter((part) => part !== base).slice(0, DETAILS_PER_ROW);
    store(`${axis.gil}/${key}`, base ? [...details, base] : details);
    // Frames go on while a large tile is decoded.
    if (performance.now() - paused > 5) {
      await new Promise((resume) => setTimeout(resume));
      paused = performance.now();
    }
  }
}

/**
 * Starts to fetch what a view lacks, then the coarse whole of its rows, which later moves draw
 * from at once. Returns null when there is nothing to fetch.
 * @param {Axis} axis
 * @param {string[]} keys
 * @param {number} from
 * @param {number} to
 * @param {number} pixel
 * @param {boolean} moving
 */
export function improve(axis, keys, from, to, pixel, moving) {
  if (offline || performance.now() < server.retryAt) return null;
  inView = new Set(keys.map((key) => `${axis.gil}/${key}`));
  const margin = (to - from) / 2;
  const wanted = lacking(axis, keys, from, to, pixel, moving);
  if (wanted.length) return fetchTile(axis, wanted, from - margin, to + margin, pixel, moving);

  const [start, end] = axis.extent;
  const bare = lacking(axis, keys, start, end, Infinity, true);
  return bare.length ? fetchTile(axis, bare, start, end, (end - start) / BASE_CELLS, true) : null;
}

/**
 * A row's finest pieces over a stretch of the trace's own axis, fetched if need be.
 * @param {string} key
 * @param {number} from
 * @param {number} to
 */
export async function detailOf(key, from, to) {
  const cell = (to - from) / FINE_CELLS;
  if (!offline && to > from && lacking(OWN, [key], from, to, cell, false).length)
    await fetchTile(OWN, [key], from, to, cell, false);
  return piecesOf(OWN, key, from, to);
}

/**
 * An offline page adds up its blocks. That is exact unless the range cuts a merged one.
 * @param {number} from
 * @param {number} to
 */
function addUp(from, to) {
  let estimated = false;
  const threads = model.rows.flatMap(({ key, thread }) => {
    /** @type {Totals} */
    const totals = {};
    for (const piece of thread ? piecesOf(OWN, key, from, to) : [])
      for (const { name } of model.lanes) {
        const lane = piece.lanes[name];
        const [first, last] = lane.within(piece.from, piece.to);
        if (first === last) continue;
        const total = (totals[name] ??= [0, 0, 0]);
        total[0] += lane.covered(piece.from, piece.to);
        total[1] += lane.spans(first, last);
        for (let at = first; at < last; at++) {
          const inside = Math.min(lane.end[at], to) - Math.max(lane.start[at], from);
          total[2] = Math.max(total[2], Math.min(lane.longest[at], inside));
          const straddles = lane.start[at] < piece.from || lane.end[at] > piece.to;
          estimated ||= straddles && lane.spans(at) > 1 && lane.longest[at] > 0;
        }
      }
    return thread ? [{ thread, totals }] : [];
  });
  return { threads, estimated };
}

/**
 * @param {number} from
 * @param {number} to
 * @returns {Promise<{threads: {thread: number, totals: Totals}[], estimated?: boolean} & Partial<Figures>>}
 */
export const measure = async (from, to) =>
  offline ? addUp(from, to) : ask(`range?from=${from}&to=${to}`);
