// The planes that rows can be drawn on. A plane locates a row's values, and moves them to another place on it.

import { cell, featureValue, listing, percent, shorten } from "../format.js";
import { fromNumber, isNumeric, sum, toNumber } from "./values.js";

const MARGIN = 0.06;
const MOST_CATEGORIES = 20;
const KEY_STEPS = 40;
const PRECISION = 1 / 2000;
const JITTER = 0.6;

/** Two features, or one with `second` left out, in which case rows are spread out upwards only to be told apart. */
export function featurePlane(features, first, second, query) {
  const x = axisOf(first, query);
  const y = second ? axisOf(second, query) : bareAxis();
  const others = features.filter((feature) => feature !== first && feature !== second);
  return withBounds({
    x,
    y,
    locate: (values, id) => ({ x: x.locate(values, jitter(id, 1)), y: y.locate(values, jitter(id, 2)) }),
    moved: (values, right, up) => y.moved(x.moved(values, right), up),
    held: (values) =>
      others.length
        ? listing(
            others.map(({ name, place }) => `${name} = ${featureValue(values[place])}`),
            4,
          )
        : "",
  });
}

/** The first two principal components. Moving on this plane leaves a row's other components as they are. */
export function componentPlane(features, sample, components) {
  const numeric = features.filter(isNumeric);
  const loadings = components.features;

  function locate(values) {
    const scaled = loadings.map(
      ({ center, factor, origin }, place) => (numberOf(numeric[place], values) - center) * factor - origin,
    );
    const [x, y] = [0, 1].map((axis) => sum(scaled.map((number, place) => number * loadings[place].directions[axis])));
    return { x, y };
  }

  function moved(values, right, up) {
    const from = locate(values);
    const result = [...values];
    loadings.forEach(({ factor, directions }, place) => {
      const feature = numeric[place];
      const shift = factor && ((right - from.x) * directions[0] + (up - from.y) * directions[1]) / factor;
      result[feature.place] = fromNumber(feature, numberOf(feature, values) + shift, spanOf(feature) * PRECISION);
    });
    return result;
  }

  const points = sample.map((row) => locate(row.values));
  const [x, y] = ["x", "y"].map((name, axis) => {
    const title = `Component ${axis + 1} (${percent(components.explained_variance[axis])} of the variance)`;
    const positions = points.map((point) => point[name]);
    return range(title, { low: Math.min(...positions), high: Math.max(...positions) });
  });
  const rest = [numeric.length > 2 && "the other components", numeric.length < features.length && "the categories"];
  const held = () => rest.filter(Boolean).join(" and ");
  return withBounds({ x, y, locate, moved, held });
}

/** The plot grows to keep the query in view. */
function withBounds(plane) {
  const widened = ({ min, max, cells, step }, at) =>
    cells || (at >= min && at <= max)
      ? { min, max }
      : { min: Math.min(min, at - 2 * step), max: Math.max(max, at + 2 * step) };
  const bounds = (query) => {
    const { x, y } = plane.locate(query);
    return { x: widened(plane.x, x), y: widened(plane.y, y) };
  };
  return { ...plane, bounds };
}

const axisOf = (feature, query) => (isNumeric(feature) ? numberAxis(feature) : categoryAxis(feature, query));
const spanOf = ({ low, high }) => high - low || Math.abs(low) || 1;

/** A missing number is drawn at the median, where the model puts it too. */
function numberOf(feature, values) {
  const number = toNumber(feature, values[feature.place]);
  return Number.isNaN(number) ? feature.middle : number;
}

function range(title, extent) {
  const span = spanOf(extent);
  return { title, min: extent.low - MARGIN * span, max: extent.high + MARGIN * span, step: span / KEY_STEPS };
}

function numberAxis(feature) {
  const valueAt = (position) => fromNumber(feature, position, spanOf(feature) * PRECISION);
  return {
    ...range(feature.name, feature),
    scaleOptions: feature.type !== "number" && { ticks: { autoSkipPadding: 16, callback: valueAt } },
    locate: (values) => numberOf(feature, values),
    moved: (values, position) => values.with(feature.place, valueAt(position)),
  };
}

const keyOf = (category) => (category === null ? null : String(category));

/** A band for each common category, one for all the others, and one for the query's if it is none of the common ones. */
function categoryAxis({ name, place, categories, n_categories, missing }, query) {
  const common = categories.slice(0, MOST_CATEGORIES);
  const hasOthers = common.length < n_categories + (missing > 0);
  const isCommon = common.map(keyOf).includes(keyOf(query[place]));
  const named = isCommon ? common : [...common, query[place]];
  const keys = named.map(keyOf);
  const other = categories.find((category) => !keys.includes(keyOf(category))) ?? "other";
  const [values, names] = hasOthers
    ? [
        [...named, other],
        [...named.map(cell), "others"],
      ]
    : [named, named.map(cell)];
  const bandOf = (category) => (keys.includes(keyOf(category)) ? keys.indexOf(keyOf(category)) : named.length);
  const afterBuildTicks = (scale) => (scale.ticks = names.map((_, value) => ({ value })));
  const ticks = { callback: (band) => shorten(names[band], 14), maxTicksLimit: names.length };
  return {
    ...bands(name, names.length),
    names,
    scaleOptions: { afterBuildTicks, ticks },
    locate: (row, offset) => bandOf(row[place]) + offset,
    moved: (row, position) => row.with(place, values[Math.max(0, Math.min(values.length - 1, Math.round(position)))]),
  };
}

const bands = (title, cells) => ({ title, cells, min: -0.5, max: cells - 0.5, step: 1 });

const bareAxis = () => ({
  ...bands("", 1),
  scaleOptions: { display: false },
  locate: (_, offset) => offset,
  moved: (values) => values,
});

/** An offset within a band that depends only on the row's id, so that a neighbor is drawn on top of its own row. */
function jitter(id, seed) {
  if (id === undefined) return 0;
  const hash = [...String(id)].reduce(
    (mixed, letter) => Math.sin(mixed * 12.9898 + letter.codePointAt(0) * 78.233) * 437.585,
    seed,
  );
  return ((Math.abs(hash * 100) % 1) - 0.5) * JITTER;
}
