// A file's columns, and what each is to be used as.

import { h } from "../dom.js";
import { count, counted, featureValue, shorten } from "../format.js";
import { longTable, note, select } from "../parts.js";
import { warnings } from "../status.js";
import { reworded } from "../wording.js";

const HEADINGS = ["Column", "Use as", "Distinct", "Missing", "Examples"];
const LABEL_NAMES = /^(label|target|class|outcome|y)$/i;
const MOST_GUESSED_CLASSES = 20;
const USES = [
  ["numeric", "Number"],
  ["categorical", "Category"],
  ["text", "Text"],
  ["metadata", "Keep, do not measure"],
  ["ignore", "Ignore"],
  ["id_column", "Row id"],
  ["weight_column", "Row weight"],
];
const INFERRED = {
  number: "number",
  category: "category",
  datetime: "date",
  ordered: "ordered category",
  id: "row id",
  metadata: "not measured",
  empty: "empty",
  invalid: "unreadable",
};

const useOf = (column, uses) => uses.get(column.name) ?? (column.is_prose ? "text" : "");

/** `uses` has what the user chose, by the column's name. */
export const useFields = ({ columns }, label, uses) =>
  columns.filter(({ name }) => name !== label).map((column) => [useOf(column, uses), column.name]);

export function columnTable(survey, label, uses) {
  const row = (column) => columnRow(column, column.name === label, uses);
  return [
    note(`${counted(survey.n_rows, "row")} and ${counted(survey.columns.length, "column")}.`),
    warnings(survey.warnings),
    longTable("Columns", HEADINGS, survey.columns, row),
  ];
}

function columnRow(column, isLabel, uses) {
  const remark = h("em", { hidden: isLabel || Boolean(useOf(column, uses)) }, reworded(column.note ?? ""));
  const choose = (use) => {
    uses.set(column.name, use);
    remark.hidden = Boolean(use);
  };
  const use = select([["", `Inferred: ${INFERRED[column.type ?? column.role]}`], ...USES], useOf(column, uses), choose);
  use.ariaLabel = `Use ${column.name} as`;
  return h(
    isLabel ? "tr.query" : "tr",
    h("th", { scope: "row" }, column.name),
    h("td", isLabel ? h("span.chip.preview", "Label") : use),
    h("td", count(column.distinct)),
    h("td", count(column.missing)),
    h("td.prose.muted", column.examples.map((value) => shorten(featureValue(value))).join(", "), remark),
  );
}

/** Tables put their label first or last far more often than anywhere else. */
export function likelyLabel({ columns }) {
  const fewClasses = ({ type, distinct, missing, is_prose }) =>
    type === "category" && !is_prose && !missing && distinct > 1 && distinct <= MOST_GUESSED_CLASSES;
  const first = columns[0];
  const last = columns.at(-1);
  const named = columns.find(({ name }) => LABEL_NAMES.test(name));
  return (named ?? [last, first].find(fewClasses) ?? (last.is_prose ? first : last)).name;
}
