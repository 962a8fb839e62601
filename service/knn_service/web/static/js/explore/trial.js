// Settings to try. They reach the stored model only when they are applied.

import { call, modelPath, unchanged } from "../api.js";
import { fill, h } from "../dom.js";
import { count, setting } from "../format.js";
import { attemptOnce, button, field, note, primaryButton, select } from "../parts.js";

const LARGEST_K = 50;
const ORDERS = [1, 1.5, 2, 3, 4, 8];
const PREVIEW_ROWS = 5000;

/** `changes` holds the settings that differ from the model's. It is updated in place before `onChange` is called. */
export function createTrial({ model, mayWrite, onWrite }, changes, onChange) {
  const [controls, footer, status] = [h("div.controls"), h("div.actions"), h("div")];
  const apply = primaryButton("Apply to model", { id: "apply", onclick: () => attemptOnce(apply, status, save) });

  async function save() {
    const options = { json: changes, headers: unchanged(model), title: "Apply settings" };
    await onWrite(await call("PATCH", modelPath(model), options), "Applied the settings.");
  }

  function set(name, value) {
    if (value === model[name]) delete changes[name];
    else changes[name] = value;
    drawFooter();
    onChange();
  }

  function reset() {
    for (const name of Object.keys(changes)) delete changes[name];
    draw();
    controls.querySelector("input").focus();
    onChange();
  }

  function drawFooter() {
    const trying = Object.keys(changes).length > 0;
    const scope = model.n_rows > PREVIEW_ROWS ? ` on ${count(PREVIEW_ROWS)} of the rows` : "";
    if (!trying) fill(footer, note("Try other settings. Nothing is stored until you apply them."));
    else
      fill(
        footer,
        note(`This is a preview${scope}. The stored model has not changed.`),
        button("Reset", reset),
        mayWrite && apply,
      );
    fill(status);
  }

  function draw() {
    const current = { ...model, ...changes };
    const choice = (name, title, values) =>
      field(
        title,
        select(
          values.map((value) => [value, value]),
          current[name],
          (value) => set(name, value),
        ),
      );
    fill(
      controls,
      slider("Neighbors, k", neighborCounts(model), current.k, (k) => set("k", k)),
      model.metric === "minkowski" && slider("Distance order, p", orders(model), current.p, (p) => set("p", p)),
      choice("weights", "Vote weights", ["uniform", "distance", "tapered"]),
      choice("scaler", "Scaler", ["standard", "minmax", "robust", "none"]),
    );
    drawFooter();
  }

  draw();
  return h("div.trial", { role: "group", "aria-label": "Try settings" }, controls, footer, status);
}

const including = (values, own) => [...new Set([...values, own])].sort((a, b) => a - b);
const orders = ({ p }) => [...(p === "inf" ? ORDERS : including(ORDERS, p)), "inf"];
const neighborCounts = ({ k, n_rows }) =>
  including(
    Array.from({ length: Math.min(LARGEST_K, n_rows) }, (_, place) => place + 1),
    k,
  );

function slider(name, values, current, onInput) {
  const input = h("input", { type: "range", min: 0, max: values.length - 1, value: values.indexOf(current) });
  const [element, shown] = [field(name, input), h("b")];
  const display = () => (shown.textContent = input.ariaValueText = setting(values[input.value]));
  input.addEventListener("input", () => {
    display();
    onInput(values[input.value]);
  });
  display();
  element.firstChild.append(shown);
  return element;
}
