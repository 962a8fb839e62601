// The row to predict, as one input for each feature.

import { h } from "../dom.js";
import { card, field, form, inPortions, note, primaryButton } from "../parts.js";

const FIRST_FIELDS = 12;
const MOST_SUGGESTIONS = 200;

/** `onChange` gets all the values whenever one is entered. `show(values)` fills the inputs in. */
export function createQueryForm(features, initial, onChange) {
  const [grid, inputs] = [h("div.fields"), []];
  let values = initial;

  function enter({ place, ...feature }) {
    if (!inputs[place].reportValidity()) return;
    values = values.with(place, read(feature, inputs[place].value));
    onChange(values);
  }

  function draw(feature, place) {
    inputs[place] = h("input", {
      ...attributesOf(feature),
      value: String(values[place] ?? ""),
      onchange: () => enter(feature),
    });
    return h("div", field(feature.name, inputs[place]), suggestions(feature));
  }

  function show(next) {
    values = next;
    inputs.forEach((input, place) => (input.value = values[place] ?? ""));
  }

  const more = inPortions(grid, features, draw, FIRST_FIELDS);
  const actions = h("div.actions", note("Leave a value empty if it is missing."), primaryButton("Predict"));
  return {
    element: card(
      "Your row",
      form(() => onChange(values), grid, more, actions),
    ),
    show,
  };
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
