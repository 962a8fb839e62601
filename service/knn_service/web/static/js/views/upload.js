// From a chosen file to a model: its columns, the label, and the fit.

import { latestOnly, upload } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, count, counted, featureValue, shorten } from "../format.js";
import {
  attempt,
  attemptOnce,
  card,
  field,
  form,
  longTable,
  note,
  primaryButton,
  progress,
  select,
  warnings,
} from "../parts.js";
import { addressOf } from "./model.js";

const LABEL_NAMES = /^(label|target|class|outcome|y)$/i;
const MOST_GUESSED_CLASSES = 20;
const TASKS = [
  ["", "Inferred"],
  ["classification", "Classification"],
  ["regression", "Regression"],
];
const ROLES = [
  ["numeric", "Number"],
  ["categorical", "Category"],
  ["metadata", "Keep, do not measure"],
  ["ignore", "Ignore"],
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

export function uploadView({ signal }, file) {
  const [body, nextSignal] = [h("div.stack"), latestOnly(signal)];
  const reading = readingOptions(inspect);

  async function inspect() {
    const [bar, fields, current] = [progress("Uploading"), [["file", file], ...reading.fields()], nextSignal()];
    const onProgress = (share) => bar.showUpload(share, "Reading the columns");
    fill(body, bar);
    await attempt(body, async () => {
      const survey = await upload("columns", { form: fields, onProgress, signal: current, title: "List columns" });
      fill(body, fitForm(file, survey, fields, current));
    });
    if (body.querySelector(".problem")) reading.element.open = true;
  }

  inspect();
  return h(
    "div.stack",
    h("header.title", h("h1", { tabindex: -1 }, file.name), h("span.chip", bytes(file.size))),
    body,
    reading.element,
  );
}

function readingOptions(onSubmit) {
  const input = (placeholder) => h("input", { placeholder, autocomplete: "off" });
  const [separator, decimal, encoding, names] = [
    input("inferred"),
    input("inferred"),
    input("inferred"),
    input("from the header"),
  ];
  const inputs = h(
    "div.controls",
    field("Separator", separator),
    field("Decimal mark", decimal),
    field("Encoding", encoding),
    field("Column names, with commas", names),
  );
  const fields = () =>
    [
      ...Object.entries({ separator, decimal, encoding }).map(([name, { value }]) => [name, value]),
      ...names.value.split(",").map((name) => ["feature_names", name.trim()]),
    ].filter(([, value]) => value);
  const actions = h("div.actions", h("button", "Read again"));
  return { fields, element: h("details.card", h("summary", "How the file is read"), form(onSubmit, inputs, actions)) };
}

function fitForm(file, survey, fileFields, signal) {
  const [roles, status, fit] = [new Map(), h("div"), primaryButton("Fit model")];
  const choices = [
    ...survey.columns.map(({ name }) => [name, name]),
    ["", "None: an exported model, or an npz with y"],
  ];
  const label = select(choices, survey.is_export || survey.has_labels ? "" : likelyLabel(survey.columns), drawColumns);
  const [task, columns] = [select(TASKS, ""), card("Columns")];
  const name = h("input", { value: modelName(file), maxlength: 64, placeholder: "generated" });

  function drawColumns() {
    const rows = (column) => columnRow(column, column.name === label.chosen(), roles);
    const summary = note(`${counted(survey.n_rows, "row")} and ${counted(survey.columns.length, "column")}.`);
    const headings = ["Column", "Use as", "Distinct", "Missing", "Examples"];
    fill(
      columns,
      columns.firstChild,
      summary,
      warnings(survey.warnings),
      longTable("Columns", headings, survey.columns, rows),
    );
  }

  async function send() {
    const bar = progress("Uploading");
    const chosen = [...roles]
      .filter(([column, role]) => role && column !== label.chosen())
      .map(([column, role]) => [role, column]);
    const fields = [
      ...fileFields,
      ["id", name.value],
      ["label_column", label.chosen()],
      ["task", task.chosen()],
      ...chosen,
    ];
    const options = { form: fields.filter(([, value]) => value), signal, title: "Fit" };
    fill(status, bar);
    location.hash = addressOf(
      await upload("models", { ...options, onProgress: (share) => bar.showUpload(share, "Fitting") }),
    );
  }

  drawColumns();
  const controls = h(
    "div.controls",
    field("Column to predict", label),
    field("Task", task),
    field("Model name", name),
    fit,
  );
  return [
    card(
      "What should it predict?",
      form(() => attemptOnce(fit, status, send), controls, status),
    ),
    columns,
  ];
}

function columnRow(column, isLabel, roles) {
  const choices = [["", `Inferred: ${INFERRED[column.type ?? column.role]}`], ...ROLES];
  const role = select(choices, roles.get(column.name) ?? "", (chosen) => roles.set(column.name, chosen));
  role.ariaLabel = `Use ${column.name} as`;
  return h(
    isLabel ? "tr.query" : "tr",
    h("th", { scope: "row" }, column.name),
    h("td", isLabel ? h("span.chip.preview", "Label") : role),
    h("td", count(column.distinct)),
    h("td", count(column.missing)),
    h(
      "td.prose.muted",
      column.examples.map((value) => shorten(featureValue(value))).join(", "),
      !isLabel && column.note && h("em", column.note),
    ),
  );
}

/** Tables put their label first or last far more often than anywhere else. */
function likelyLabel(columns) {
  const fewClasses = ({ type, distinct, missing }) =>
    type === "category" && !missing && distinct > 1 && distinct <= MOST_GUESSED_CLASSES;
  const [first, last] = [columns[0], columns.at(-1)];
  return (columns.find(({ name }) => LABEL_NAMES.test(name)) ?? [last, first].find(fewClasses) ?? last).name;
}

const modelName = (file) =>
  file.name
    .replace(/\.[^.]*$/, "")
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[_.-]+/, "")
    .slice(0, 64);
