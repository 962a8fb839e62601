// Decision regions: the model's answer at every cell of a grid over the plane.

import { stringify } from "../json.js";

const MOST_CELLS = 12_000;
const MOST_VALUES = 400_000;
const MOST_NEIGHBORS = 300_000;
const LARGE_MODEL_VALUES = 1_000_000;
const ASPECT = 1.6;

/** Coarser where a cell costs more: with many features, many neighbors or many rows to search. */
function cellBudget(model, k) {
  const most = model.n_rows * model.n_features > LARGE_MODEL_VALUES ? MOST_CELLS / 6 : MOST_CELLS;
  return Math.min(most, MOST_VALUES / model.n_features, MOST_NEIGHBORS / k);
}

function centers({ min, max }, count) {
  return Array.from({ length: count }, (_, place) => min + ((place + 0.5) * (max - min)) / count);
}

/** The rows to predict, top left first, a `frame` that is the same for the same axes, and a `key` for the same answers. */
export function gridOver(model, plane, query, settings) {
  const { x, y } = plane.bounds(query);
  const budget = cellBudget(model, settings.k ?? model.k);
  const width = plane.x.cells ?? Math.ceil(Math.sqrt(budget * ASPECT));
  const height = plane.y.cells ?? Math.ceil(Math.sqrt(budget / ASPECT));
  const rows = () =>
    centers(y, height)
      .reverse()
      .flatMap((up) => centers(x, width).map((right) => plane.moved(query, right, up)));
  const frame = stringify([plane.x, plane.y].map(({ title, names }) => [title, names]));
  const key = stringify([frame, x, y, plane.moved(query, x.min, y.min), settings]);
  return { x, y, width, height, rows, frame, key, smooth: !plane.x.cells && !plane.y.cells };
}
