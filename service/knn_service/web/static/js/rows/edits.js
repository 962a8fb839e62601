// Correcting and deleting a training row.

import { h } from "../dom.js";
import { cell, featureValue } from "../format.js";
import { button, field, note, select } from "../parts.js";
import { ask } from "../status.js";

const NEW_CLASS = Symbol();
const BOOLEANS = [false, true].map((label) => [label, cell(label)]);

export function editButtons(page, row) {
  const action = (verb, edit) => button(verb, () => edit(page, row), { "aria-label": `${verb} row ${row.id}` });
  return page.mayWrite ? [action("Correct", correct), action("Delete", remove)] : [];
}

function correct({ model, write }, row) {
  const { fields, chosen } = model.classes ? classFields(model, row) : amountFields(row);
  const hint = "prediction" in row && note(`Its neighbors say ${featureValue(row.prediction)}.`);
  ask(`Correct row ${row.id}`, [fields, hint], "Save", () => {
    const options = { json: { ids: [row.id], label: chosen() }, title: "Correct a row" };
    return write("PATCH", "rows", options, `Corrected row ${row.id}.`);
  });
}

function remove({ write }, row) {
  const options = { json: { ids: [row.id] }, title: "Delete a row" };
  const warning = h("p", "It will never vote again. This cannot be undone.");
  ask(`Delete row ${row.id}?`, warning, "Delete", () =>
    write("POST", "rows/delete", options, `Deleted row ${row.id}.`),
  );
}

function classFields(model, row) {
  const input = typeof row.label === "string" ? textInput() : numberInput();
  const known = model.classes.map(({ label }) => [label, cell(label)]);
  const newField = field("New class", input);
  const toggle = (label) => {
    newField.hidden = label !== NEW_CLASS;
    input.disabled = newField.hidden;
  };
  const choice = select(
    typeof row.label === "boolean" ? BOOLEANS : [...known, [NEW_CLASS, "A new class…"]],
    row.label,
    toggle,
  );
  toggle(row.label);
  const chosen = () => (choice.chosen() === NEW_CLASS ? input : choice).chosen();
  return { fields: [field("Right label", choice), newField], chosen };
}

function amountFields(row) {
  const input = numberInput(row.label);
  return { fields: field("Right label", input), chosen: input.chosen };
}

function textInput() {
  const input = h("input", { required: true, autocomplete: "off" });
  return Object.assign(input, { chosen: () => input.value });
}

function numberInput(value) {
  const input = h("input", { type: "number", step: "any", required: true, value });
  return Object.assign(input, { chosen: () => (/^-?\d+$/.test(input.value) ? BigInt : Number)(input.value) });
}
