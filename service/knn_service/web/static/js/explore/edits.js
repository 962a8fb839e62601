// Correcting and deleting a training row.

import { call, modelPath, unchanged } from "../api.js";
import { h } from "../dom.js";
import { cell } from "../format.js";
import { ask, field, select } from "../parts.js";

export function editsOf({ model, onWrite }) {
  const write = (method, options) => call(method, modelPath(model, "rows"), { headers: unchanged(model), ...options });

  function correct(row) {
    const label = model.classes ? classInput(model, row) : amountInput(row);
    ask(`Correct row ${cell(row.id)}`, field("Right label", label), "Save", async () => {
      const json = { rows: [{ ...row.features, ...row.metadata }], labels: [label.chosen()], row_ids: [row.id] };
      onWrite(await write("POST", { json, title: "Correct a row" }), `Corrected row ${cell(row.id)}.`);
    });
  }

  function remove(row) {
    ask(
      `Delete row ${cell(row.id)}?`,
      h("p", "It will never vote again. This cannot be undone."),
      "Delete",
      async () => {
        onWrite(
          await write("DELETE", { query: { id: row.id }, title: "Delete a row" }),
          `Deleted row ${cell(row.id)}.`,
        );
      },
    );
  }

  return { correct, remove };
}

const classInput = (model, row) =>
  select(
    model.classes.map(({ label }) => [label, cell(label)]),
    row.label,
  );

function amountInput(row) {
  const input = h("input", { type: "number", step: "any", required: true, value: row.label });
  input.chosen = () => (/^-?\d+$/.test(input.value) ? BigInt(input.value) : Number(input.value));
  return input;
}
