// The rows whose labels their neighbors doubt the most.

import { amount, percent } from "../format.js";
import { paletteOf } from "../palette.js";
import { note } from "../parts.js";
import { editButtons } from "../rows/edits.js";
import { rowTable } from "../rows/table.js";

const FIRST_SHOWN = 10;

export function suspects(page, { rows }) {
  const { model } = page;
  const actions = (row) => editButtons(page, row);
  const palette = paletteOf(model, rows);
  const facts = [
    ["Neighbors say", (row) => row.prediction !== null && palette.tag(row.prediction, palette.predicted)],
    model.classes ? ["Vote against it", (row) => percent(row.suspicion)] : ["Off by", (row) => amount(row.suspicion)],
  ];
  if (!rows.length) return note("No row stands out.");
  return [
    note("The labels most likely to be wrong come first. Many a row here is only unusual."),
    rowTable("Suspects", { model, palette }, rows, { facts, actions, portion: FIRST_SHOWN }),
  ];
}
