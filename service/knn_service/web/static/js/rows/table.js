// Training rows as a table, in which prose has a line of its own under its row.

import { h } from "../dom.js";
import { cell, count, featureValue } from "../format.js";
import { longTable, note } from "../parts.js";

export const MOST_COLUMNS = 12;
const LONGEST_IN_A_CELL = 30;

export const own = (values, name) => (values && Object.hasOwn(values, name) ? values[name] : undefined);

/** The features that get a column. */
export const tabular = (model) => model.features.filter(({ type }) => type !== "text").map(({ name }) => name);

/**
 * `facts` are further columns, each [heading, row => content], and `actions(row)` gives its buttons.
 * `decorate(row, name, value)` may add to a feature's value. `query` is a row of the user's to show first.
 */
export function rowTable(title, { model, palette }, rows, options) {
  const { facts = [], features = tabular(model), decorate = (row, name, value) => value, actions, query } = options;
  const metadata = [...new Set([model.weight_column ?? [], model.metadata].flat())];
  const isLong = (name) => rows.some((row) => cell(valueOf(row, name)).length > LONGEST_IN_A_CELL);
  const isWide = features.length > MOST_COLUMNS;
  const [measured, kept] = [features, metadata].map((names) => names.slice(0, MOST_COLUMNS));
  const all = isWide ? [...kept, ...measured] : [...measured, ...kept];
  const lines = [...model.text, ...all.filter(isLong)];
  const columns = all.filter((name) => !lines.includes(name));
  const hasActions = rows.some((row) => actions(row).length);
  const headings = ["Row", model.label_column ?? "Label", ...facts.map(([heading]) => heading), ...columns];
  const shown = (row, name) =>
    decorate(row, name, valueOf(row, name) !== undefined && featureValue(valueOf(row, name)));
  const cells = (row) => columns.map((name) => h(metadata.includes(name) ? "td.muted" : "td", shown(row, name)));

  function queryRow() {
    const blanks = [null, ...facts].map(() => h("td"));
    const values = columns.map((name) => h("td", own(query, name) !== undefined && featureValue(query[name])));
    return h("tr.query", h("th", { scope: "row" }, "Your row"), blanks, values, hasActions && h("td.edits"));
  }

  function trainingRow(row) {
    const first = [h("th", { scope: "row" }, cell(row.id)), h("td", palette.tag(row.label))];
    const more = facts.map(([, fact]) => h("td", fact(row)));
    const line = (name) => h("div.text", lines.length > 1 && h("small", name), shown(row, name));
    const below = h("tr.below", h("td", { colspan: headings.length + hasActions }, lines.map(line)));
    return [
      h("tr", first, more, cells(row), hasActions && h("td.edits", actions(row))),
      lines.length ? below : [],
    ].flat();
  }

  const items = query && columns.length ? [null, ...rows] : rows;
  const heads = hasActions ? [...headings, h("span.unseen", "Actions")] : headings;
  const left = features.length + metadata.length - all.length;
  return [
    longTable(title, heads, items, (row) => (row ? trainingRow(row) : queryRow()), options.portion),
    left > 0 && note(`${count(left)} more columns are not shown.`),
  ];
}

const valueOf = (row, name) => own(Object.hasOwn(row.features, name) ? row.features : row.metadata, name);
