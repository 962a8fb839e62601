// The row to predict, as one input for each feature.

import { h } from "../dom.js";
import { card, field, form, inPortions, note, primaryButton } from "../parts.js";

const FIRST_FIELDS = 12;
const MOST_SUGGESTIONS = 200;

/** Each keystroke goes to `memory.query` at once. `show()` fills the inputs in from there. */
export function createQueryForm(features, memory, { onType, onEnter, onSubmit }) {
  const grid = h("div.fields");
  const inputs = new Map();
  const showIn = (input, place) => (input.value = memory.query[place] ?? "");

  function draw(feature) {
    const oninput = () => {
      memory.query = memory.query.with(feature.place, read(feature, input.value));
      onType();
    };
    const onchange = () => input.validity.valid && onEnter();
    const isText = feature.type === "text";
    const input = isText ? h("textarea", { rows: 4, onkeydown }) : h("input", attributesOf(feature));
    inputs.set(feature.place, Object.assign(input, { oninput, onchange }));
    showIn(input, feature.place);
    return h(isText ? "div.wide" : "div", field(feature.name, input), !isText && suggestions(feature));
  }

  const textsFirst = features.toSorted((a, b) => (b.type === "text") - (a.type === "text"));
  const more = inPortions(grid, textsFirst, draw, FIRST_FIELDS);
  const actions = h("div.actions", note("Leave a value empty if it is missing."), primaryButton("Predict"));
  return { element: card("Your row", form(onSubmit, grid, more, actions)), show: () => inputs.forEach(showIn) };
}

/** Enter predicts, as in the other fields. With Shift it starts a line. */
function onkeydown(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

function attributesOf({ type, place }) {
  const common = { autocomplete: "off", placeholder: "missing" };
  if (type === "number") return { ...common, type: "number", step: "any" };
  return type === "datetime" ? { ...common, title: "Such as 2024-05-31" } : { ...common, list: `categories-${place}` };
}

function suggestions({ categories, order, place }) {
  const known = (order ?? categories)?.filter((value) => value !== null).slice(0, MOST_SUGGESTIONS);
  return (
    known &&
    h(
      "datalist",
      { id: `categories-${place}` },
      known.map((value) => h("option", { value: String(value) })),
    )
  );
}

// A category goes as text, which the service matches with the number or boolean that it spells.
function read(feature, text) {
  if (text === "") return null;
  return feature.type === "number" ? Number(text) : text;
}
