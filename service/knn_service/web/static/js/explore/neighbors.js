// The neighbors' own values, with each feature's share of their distance.

import { fill, h } from "../dom.js";
import { amount, count, counted, percent, wholePercent } from "../format.js";
import { card, meter, note } from "../parts.js";
import { editButtons } from "../rows/edits.js";
import { MOST_COLUMNS, own, rowTable, tabular } from "../rows/table.js";
import { sum } from "./values.js";

const GUIDE = "(guide)";
const FACTS = [
  ["Distance", (row) => amount(row.distance)],
  ["Vote", (row) => percent(row.weight)],
];
const ADJUSTMENT = ["Adjusted by", (row) => `${row.adjustment > 0 ? "+" : ""}${amount(row.adjustment)}`];

export function createNeighbors(page, palette) {
  const { model } = page;
  const body = h("div.stack.neighbors");
  const actions = (row) => editButtons(page, row);

  function show(neighbors, rest, query) {
    if (!neighbors.length) return fill(body, note("There is no answer to explain."));
    const features = columnsOf(model, neighbors);
    const facts = "adjustment" in neighbors[0] ? [...FACTS, ADJUSTMENT] : FACTS;
    fill(
      body,
      features.length > 0 && note(legend(model, features)),
      rowTable("Neighbors", { model, palette }, neighbors, { facts, features, decorate, actions, query }),
      rest &&
        note(`Not shown: ${counted(rest.n_neighbors, "farther neighbor")}, with ${percent(rest.weight)} of the vote.`),
    );
  }

  function decorate(row, name, value) {
    const share = own(row.contributions, name);
    const words = own(row.shared_words, name);
    if (share === undefined) return value;
    if (!model.text.includes(name))
      return h("div.share", h("span", value), h("small", wholePercent(share)), meter(share));
    const remarks = [
      model.n_features > 1 && `${wholePercent(share)} of the distance`,
      words?.length && `shared words: ${words.join(", ")}`,
    ];
    return [h("p", value), h("small", remarks.filter(Boolean).join(" · "))];
  }

  return { element: card("Nearest neighbors", body), body, show };
}

/** Components and the guide have shares too, and get columns beside the features. Many go by their shares. */
function columnsOf(model, neighbors) {
  const shared = Object.keys(neighbors[0].contributions).filter((name) => !model.text.includes(name));
  const columns = [...new Set([...tabular(model), ...shared])];
  if (columns.length <= MOST_COLUMNS) return columns;
  const totals = new Map(columns.map((name) => [name, sum(neighbors.map((row) => own(row.contributions, name) ?? 0))]));
  return columns.sort((a, b) => totals.get(b) - totals.get(a));
}

function legend(model, columns) {
  return [
    `Each bar is that ${model.projection ? "component" : "feature"}'s share of the distance to your row. `,
    columns.includes(GUIDE) && `${GUIDE} is how differently the learned distance scores the two rows. `,
    columns.length > MOST_COLUMNS && `Shown are the ${MOST_COLUMNS} largest of ${count(columns.length)}.`,
  ];
}
