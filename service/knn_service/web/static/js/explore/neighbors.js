// The neighbors' own values, with each feature's share of their distance.

import { fill, h } from "../dom.js";
import { amount, cell, count, featureValue, percent } from "../format.js";
import { button, card, longTable, meter, note } from "../parts.js";
import { sum } from "./values.js";

const MOST_COLUMNS = 12;
const MOST_METADATA = 4;

/** `edits` has `correct(row)` and `remove(row)`, or is null where the key may not write. */
export function createNeighbors(model, palette, edits) {
  const body = h("div.neighbors");

  function show(neighbors, query) {
    const all = columnsOf(model, neighbors);
    const columns = all.length > MOST_COLUMNS ? weightiest(all, neighbors) : all;
    const metadata = model.metadata.slice(0, MOST_METADATA);
    const headings = ["Row", model.label_column ?? "Label", "Distance", "Vote", ...columns, ...metadata];
    const draw = (row) => (row ? neighborRow(row, columns, metadata) : queryRow(query, columns, metadata));
    fill(
      body,
      note(explanation(model, all.length)),
      longTable("Neighbors", edits ? [...headings, h("span.unseen", "Actions")] : headings, [null, ...neighbors], draw),
    );
  }

  function queryRow(query, columns, metadata) {
    const values = columns.map((name) => h("td", Object.hasOwn(query, name) && featureValue(query[name])));
    const blanks = (length) => Array.from({ length }, () => h("td"));
    return h(
      "tr.query",
      h("th", { scope: "row" }, "Your row"),
      blanks(3),
      values,
      blanks(metadata.length),
      edits && h("td.edits"),
    );
  }

  function neighborRow(row, columns, metadata) {
    const action = (verb, edit) => button(verb, () => edit(row), { "aria-label": `${verb} row ${row.id}` });
    return h(
      "tr",
      h("th", { scope: "row" }, cell(row.id)),
      h("td", palette.tag(row.label)),
      h("td", amount(row.distance)),
      h("td", percent(row.weight)),
      columns.map((name) => valueCell(row, name)),
      metadata.map((name) => h("td.muted", cell(row.metadata[name]))),
      edits && h("td.edits", action("Correct", edits.correct), action("Delete", edits.remove)),
    );
  }

  return { element: card("Nearest neighbors", body), body, show };
}

/** Under a projection the shares belong to components, which get columns beside the features. */
const columnsOf = (model, [first]) => [
  ...new Set([...model.features.map(({ name }) => name), ...Object.keys(first.contributions)]),
];

const shareOf = (row, name) => (Object.hasOwn(row.contributions, name) ? row.contributions[name] : null);

function weightiest(columns, neighbors) {
  const totals = columns.map((name) => [sum(neighbors.map((row) => shareOf(row, name) ?? 0)), name]);
  return totals
    .sort(([a], [b]) => b - a)
    .slice(0, MOST_COLUMNS)
    .map(([, name]) => name);
}

function valueCell(row, name) {
  const [share, value] = [shareOf(row, name), Object.hasOwn(row.features, name) && featureValue(row.features[name])];
  if (share === null) return h("td", value);
  return h("td", h("div.share", h("span", value), h("small", `${Math.round(100 * share)}%`), meter(share)));
}

function explanation(model, nColumns) {
  const shares = `Each bar is that ${model.projection ? "component" : "feature"}'s share of the distance to your row.`;
  return nColumns > MOST_COLUMNS ? `${shares} Shown are the ${MOST_COLUMNS} largest of ${count(nColumns)}.` : shares;
}
