// From a chosen file to a model. Its controls are made once, so that no new reading of the file loses a choice.

import { addressOf } from "../addresses.js";
import { call, follow, latestOnly } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, percent } from "../format.js";
import { describe, same } from "../memory.js";
import { button, card, field, form, note, primaryButton, select } from "../parts.js";
import { attempt, attemptOnce, progress } from "../status.js";
import { columnTable, likelyLabel, useFields } from "./columns.js";
import { fileButton, takingDrops } from "./picking.js";
import { createReading } from "./reading.js";

const TASKS = [
  ["", "Inferred"],
  ["classification", "Classification"],
  ["regression", "Regression"],
];
const DISTANCES = [
  ["learned", "Learned from the labels"],
  ["", "Plain: all features alike"],
  ["cosine", "Cosine, for embeddings"],
];

/** `onFitted` gets the new model's description. `stop()` ends a fit that is under way. */
export function createDraft(firstFile, onFitted) {
  const nextReading = latestOnly();
  const nextFit = latestOnly();
  const uses = new Map();
  const title = h("div.title");
  const readStatus = h("div");
  const fitStatus = h("div.stack");
  const columns = h("div.stack");
  const reading = createReading(() => attempt(readStatus, read));
  const label = select([], null, drawColumns);
  const task = select(TASKS, "");
  const distance = select(DISTANCES, "learned");
  const name = h("input", { maxlength: 64, placeholder: "generated" });
  const start = primaryButton("Fit model");
  const [labelField, ...settings] = [
    field("Column to predict", label),
    field("Task", task),
    field("Distance", distance),
  ];
  const exportNote = note("This is an exported model. It brings its own rows and settings.");
  const controls = h("div.controls", labelField, settings, field("Model name", name), start);
  const submit = () => attemptOnce(start, fitStatus, fit).then(offerNamesake);
  const fitCard = card("New model", form(submit, exportNote, controls, fitStatus));
  const columnCard = card("Columns", columns);
  let file = null;
  let survey = null;
  let surveyed = null;

  function choose(chosen) {
    if (!file || name.value === modelName(file)) name.value = modelName(chosen);
    file = chosen;
    fill(title, h("h1", file.name), h("span.chip", bytes(file.size)));
    reading.showFile(file);
    attempt(readStatus, read);
  }

  async function read() {
    const bar = progress("Uploading");
    const fields = reading.fields();
    const signal = nextReading();
    const onUpload = (share) => bar.showUpload(share, "Reading the columns");
    surveyed = null;
    fill(readStatus, bar);
    fill(fitStatus);
    try {
      survey = await call("POST", "columns", {
        form: [["file", file], ...fields],
        onUpload,
        signal,
        title: "List columns",
      });
    } catch (error) {
      signal.throwIfAborted();
      reading.element.open = true;
      columnCard.hidden = true;
      throw error;
    }
    surveyed = fields;
    fill(readStatus);
    drawSurvey();
  }

  function drawSurvey() {
    const names = survey.is_export || survey.has_labels ? [] : survey.columns.map((column) => column.name);
    const choices = names.map((each) => [each, each]);
    label.offer(choices, names.includes(label.chosen()) ? label.chosen() : likelyLabel(survey));
    labelField.hidden = !names.length;
    for (const each of [...settings, columnCard, reading.element]) each.hidden = Boolean(survey.is_export);
    fitCard.hidden = false;
    exportNote.hidden = !survey.is_export;
    start.textContent = survey.is_export ? "Import model" : "Fit model";
    reading.showSheets(survey);
    drawColumns();
  }

  function drawColumns() {
    fill(columns, columnTable(survey, label.chosen(), uses));
  }

  async function catchUp() {
    const wanted = label.chosen();
    await attempt(readStatus, read);
    if (!surveyed) throw new Error("The file cannot be read as it is set.");
    if (label.chosen() !== wanted) throw new Error(`There is no column ${wanted} now; check the “Column to predict”.`);
  }

  function fitFields() {
    const own = { label_column: label.chosen(), task: task.chosen(), metric: distance.chosen() };
    const fields = survey.is_export
      ? []
      : [...surveyed, ...Object.entries(own), ...useFields(survey, label.chosen(), uses)];
    return [["file", file], ["id", name.value], ...fields].filter(([field, value]) => field && value);
  }

  async function fit() {
    const bar = progress("Uploading");
    const signal = nextFit();
    if (!same(surveyed, reading.fields())) await catchUp();
    const onUpload = (share) => bar.showUpload(share, "Fitting");
    const onProgress = ({ fraction }) =>
      fraction && bar.show(`Fitting, ${percent(Math.floor(100 * fraction) / 100)}`, fraction);
    fill(fitStatus, bar, button("Stop", stop));
    const model = await follow("POST", "models", { form: fitFields(), onUpload, onProgress, signal, title: "Fit" });
    fill(fitStatus);
    onFitted(model);
  }

  /** A fit whose answer was lost may have been stored all the same. */
  async function offerNamesake() {
    const failure = fitStatus.querySelector(".problem");
    const model = failure && name.value && (await describe(name.value).catch(() => null));
    if (!model) return;
    const stored = `, stored ${new Date(model.updated_at).toLocaleString()}.`;
    failure.after(note("There is a model ", h("a", { href: addressOf(model) }, model.id), stored));
  }

  function stop() {
    nextFit();
    fill(fitStatus);
  }

  fitCard.hidden = true;
  columnCard.hidden = true;
  choose(firstFile);
  const header = h("header.title", title, fileButton("Choose a file", choose));
  return {
    element: takingDrops(h("div.stack", header, fitCard, readStatus, reading.element, columnCard), choose),
    stop,
  };
}

const modelName = (file) =>
  file.name
    .replace(/\.[^.]*$/, "")
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[_.-]+/, "")
    .slice(0, 64);
