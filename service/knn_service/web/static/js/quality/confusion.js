// Which labels are taken for which.

import { sum } from "../explore/values.js";
import { h } from "../dom.js";
import { cell, count, percent } from "../format.js";
import { paletteOf } from "../palette.js";
import { note, table } from "../parts.js";

const MOST_LABELS = 12;
const LONGEST_HEADINGS = 30; // letters in all, past which labels go by number

export function confusion(model, { confusion: { labels, matrix } }) {
  const palette = paletteOf(model);
  const shown = mostConfused(matrix);
  const names = shown.map((place) => cell(labels[place]));
  const tags = shown.map((place) => palette.tag(labels[place]));
  const isNumbered = names.join("").length > LONGEST_HEADINGS;
  const numbers = () => names.map((title, place) => h("span", { title }, place + 1));
  const row = (heading, place) => {
    const truth = shown[place];
    const total = sum(matrix[shown[place]]);
    const cells = shown.map((guess) => countCell(matrix[truth][guess], total, truth === guess));
    const recall = h("td.muted", total ? percent(matrix[truth][truth] / total) : "–");
    return h("tr", h("th", { scope: "row" }, heading), cells, recall);
  };
  const headings = isNumbered ? ["True", ...numbers(), "Recall"] : ["True label", ...names, "Recall"];
  const scope = ` Shown are the ${shown.length} most confused of ${count(labels.length)} labels.`;
  return [
    note("A row for each true label, and a column for each predicted one.", shown.length < labels.length && scope),
    h("div.confusion", table("Confusion", headings, h("tbody", (isNumbered ? numbers() : tags).map(row)))),
    isNumbered &&
      h(
        "ol.key",
        tags.map((tag) => h("li", tag)),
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
