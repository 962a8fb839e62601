// Which labels are taken for which.

import { sum } from "../explore/values.js";
import { h } from "../dom.js";
import { cell, count, percent } from "../format.js";
import { paletteOf } from "../palette.js";
import { note, table } from "../parts.js";

const MOST_LABELS = 12;

export function confusion(model, { confusion: { labels, matrix } }) {
  const [palette, shown] = [paletteOf(model), mostConfused(matrix)];
  const row = (truth) => {
    const total = sum(matrix[truth]);
    const cells = shown.map((guess) => countCell(matrix[truth][guess], total, truth === guess));
    return h(
      "tr",
      h("th", { scope: "row" }, palette.tag(labels[truth])),
      cells,
      h("td.muted", total ? percent(matrix[truth][truth] / total) : "–"),
    );
  };
  const scope =
    shown.length < labels.length && ` Shown are the ${shown.length} most confused of ${count(labels.length)} labels.`;
  return [
    note("A row for each true label, and a column for each predicted one.", scope),
    h(
      "div.confusion",
      table(
        "Confusion",
        ["True label", ...shown.map((place) => cell(labels[place])), "Recall"],
        h("tbody", shown.map(row)),
      ),
    ),
  ];
}

function countCell(rows, total, isRight) {
  return rows ? h(isRight ? "td.right" : "td.wrong", { "--share": rows / total }, count(rows)) : h("td.muted", "0");
}

/** The places of the labels that take part in the most mistakes, in their own order. */
function mostConfused(matrix) {
  const mistakes = matrix.map((row, place) => sum(row) + sum(matrix.map((other) => other[place])) - 2 * row[place]);
  return [...matrix.keys()]
    .sort((a, b) => mistakes[b] - mistakes[a])
    .slice(0, MOST_LABELS)
    .sort((a, b) => a - b);
}
