// What each label looks like. Classes differ in shape as well as color, and amounts follow the viridis ramp.

import { h } from "./dom.js";
import { amount, cell, count } from "./format.js";

const N_COLORS = 7;
const N_STEPS = 9;
const MOST_IN_LEGEND = 14;
// Six shapes and seven colors share no factor, so the first 42 classes all differ.
const SHAPES = [
  { name: "circle", style: "circle", rotation: 0 },
  { name: "up", style: "triangle", rotation: 0 },
  { name: "square", style: "rect", rotation: 0 },
  { name: "diamond", style: "rectRot", rotation: 0 },
  { name: "down", style: "triangle", rotation: 180 },
  { name: "right", style: "triangle", rotation: 90 },
];

/** `look(label)` gives a `shape` and a `color`, which is the name of a CSS variable. */
export function paletteOf(model, sample = []) {
  const palette = model.classes ? classPalette(model.classes) : amountPalette(sample.map((row) => Number(row.label)));
  const mark = ({ shape, color }) => h("i.mark", { "data-shape": shape.name, "--color": `var(${color})` });
  const tag = (label) => h("span.tag", mark(palette.look(label)), h("span", palette.text(label)));
  return { ...palette, tag, legend: () => palette.legend(tag) };
}

function classPalette(classes) {
  const places = new Map(classes.map(({ label }, place) => [label, place]));
  const look = (label) => {
    const place = places.get(label) ?? classes.length;
    return { color: `--class-${place % N_COLORS}`, shape: SHAPES[place % SHAPES.length] };
  };
  const rest = classes.length > MOST_IN_LEGEND && `and ${count(classes.length - MOST_IN_LEGEND)} more`;
  return { look, text: cell, legend: (tag) => [classes.slice(0, MOST_IN_LEGEND).map(({ label }) => tag(label)), rest] };
}

function amountPalette(labels) {
  const [low, high] = [Math.min(...labels), Math.max(...labels)];
  const step = (label) => Math.floor((N_STEPS * (Number(label) - low)) / (high - low)) || 0;
  const look = (label) => ({ color: `--step-${Math.max(0, Math.min(N_STEPS - 1, step(label)))}`, shape: SHAPES[0] });
  return { look, text: amount, legend: () => h("span.tag", amount(low), h("i.ramp"), amount(high)) };
}
