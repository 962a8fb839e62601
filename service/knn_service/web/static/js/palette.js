// What each label looks like. Classes differ in shape as well as color, and amounts follow the viridis ramp.

import { h } from "./dom.js";
import { amount, cell, count, featureValue, percent } from "./format.js";
import { meter } from "./parts.js";

const N_COLORS = 10;
const N_STEPS = 9;
const MOST_IN_LEGEND = 14;
const STEPS_TO_TELL = 100; // within the middle half of the labels
// Seven shapes and ten colors share no factor, so the first 70 classes all differ. `size` evens out their areas.
const SHAPES = [
  { name: "circle", style: "circle", rotation: 0, size: 1 },
  { name: "up", style: "triangle", rotation: 0, size: 1.45 },
  { name: "square", style: "rect", rotation: 0, size: 1.2 },
  { name: "diamond", style: "rectRot", rotation: 0, size: 1.25 },
  { name: "down", style: "triangle", rotation: 180, size: 1.45 },
  { name: "right", style: "triangle", rotation: 90, size: 1.45 },
  { name: "left", style: "triangle", rotation: 270, size: 1.45 },
];

/**
 * `look(label)` gives a `shape` and a `color`, the name of a CSS variable. `strength` deepens the regions.
 * `text` shows a row's own label, and `predicted` a computed one.
 */
export function paletteOf(model, sample = []) {
  const palette = model.classes ? classPalette(model.classes) : amountPalette(sample.map((row) => Number(row.label)));
  const mark = ({ shape, color }) => h("i.mark", { "data-shape": shape.name, "--color": `var(${color})` });
  const tag = (label, text = palette.text) => h("span.tag", mark(palette.look(label)), h("span", text(label)));
  const bar = (label, share, remark) =>
    h("li", tag(label), h("small", remark), h("b", percent(share)), meter(share, `var(${palette.look(label).color})`));
  return { ...palette, tag, bar, legend: () => palette.legend(tag) };
}

function classPalette(classes) {
  const places = new Map(classes.map(({ label }, place) => [label, place]));
  const look = (label) => {
    const place = places.get(label) ?? classes.length;
    return { color: `--class-${place % N_COLORS}`, shape: SHAPES[place % SHAPES.length] };
  };
  const rest = classes.length > MOST_IN_LEGEND && `and ${count(classes.length - MOST_IN_LEGEND)} more`;
  const legend = (tag) => [classes.slice(0, MOST_IN_LEGEND).map(({ label }) => tag(label)), rest];
  return { look, legend, text: cell, predicted: cell, strength: 1 };
}

/** Steps go by rank, so that a few extreme labels do not leave all the others in one color. */
function amountPalette(labels) {
  const sorted = Float64Array.from(labels).sort();
  const at = (share) => sorted[Math.round(share * (sorted.length - 1))];
  const limits = Array.from({ length: N_STEPS - 1 }, (_, step) => at((step + 1) / N_STEPS));
  const look = (label) => ({ color: `--step-${limits.filter((limit) => label > limit).length}`, shape: SHAPES[0] });
  const spread = at(0.75) - at(0.25) || at(1) - at(0) || Infinity;
  const predicted = (label) => amount(label, spread / STEPS_TO_TELL);
  const [low, middle, high] = [0, 0.5, 1].map((share) => predicted(at(share)));
  const legend = () => h("span.tag", low, h("i.ramp"), middle, h("i.ramp.upper"), high);
  return { look, legend, text: featureValue, predicted, strength: 1.6 };
}
