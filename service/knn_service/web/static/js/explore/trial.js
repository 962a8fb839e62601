// Settings to try. They reach the stored model only when they are applied.

import { fill, h } from "../dom.js";
import { count, setting } from "../format.js";
import { dropSetting, trySetting } from "../memory.js";
import { button, field, note, select, slider } from "../parts.js";
import { isInEffect, SETTING_NAMES } from "../settings.js";
import { actionButton } from "../status.js";

const LARGEST_K = 50;
const ORDERS = [1, 1.5, 2, 3, 4, 8];
const PREVIEW_ROWS = 5000;
const CHOICES = {
  weights: ["uniform", "distance", "tapered"],
  scaler: ["standard", "minmax", "robust", "none"],
  class_weights: [null, "balanced"],
};

/** `memory.changes` is updated before `onChange` is called. */
export function createTrial({ model, memory, mayWrite, write }, onChange) {
  const { changes } = memory;
  const controls = h("div.controls");
  const footer = h("div.actions");
  const save = () => write("PATCH", "", { json: changes, title: "Apply settings" }, "Applied the settings.");
  const [apply, status] = actionButton("Apply to model", save);

  function set(name, value) {
    trySetting(memory, name, value);
    drawFooter();
    onChange();
  }

  function reset() {
    for (const name of Object.keys(memory.chosen)) dropSetting(memory, name);
    draw();
    controls.querySelector("input").focus();
    onChange();
  }

  function drawFooter() {
    const scope = model.n_rows > PREVIEW_ROWS ? ` on ${count(PREVIEW_ROWS)} of the rows` : "";
    const threshold = "threshold" in changes ? `, with the threshold ${setting(changes.threshold)}` : "";
    if (!Object.keys(changes).length) fill(footer, note("Try other settings. Nothing is stored until you apply them."));
    else fill(footer, note(`This is a preview${scope}${threshold}.`), button("Reset", reset), mayWrite && apply);
    fill(status);
  }

  function control(name) {
    const title = SETTING_NAMES[name];
    const current = { ...model, ...changes }[name];
    const onInput = (value) => set(name, value);
    if (name === "k") return slider(title, neighborCounts(model, current), current, setting, onInput);
    if (name === "p") return slider(title, orders(model, current), current, setting, onInput);
    const choices = CHOICES[name].map((value) => [value, setting(value)]);
    return field(title, select(choices, current, onInput));
  }

  function draw() {
    const offered = ["k", "p", ...Object.keys(CHOICES)].filter((name) => isInEffect(model, name));
    fill(controls, offered.map(control));
    drawFooter();
  }

  draw();
  return h("div.trial", { role: "group", "aria-label": "Try settings" }, controls, footer, status);
}

const ascending = (...values) => [...new Set(values.filter(Number.isFinite))].sort((a, b) => a - b);
const orders = ({ p }, current) => [...ascending(...ORDERS, p, current), "inf"];

function neighborCounts({ k, n_rows }, current) {
  const counts = Array.from({ length: Math.min(LARGEST_K, n_rows) }, (_, place) => place + 1);
  return ascending(...counts, k, current);
}
