// The tab on which a file of rows comes back with its predictions.

import { addressOf } from "../addresses.js";
import { call, fetchFile, latestOnly, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { dropZone, firstLines, save } from "../files/picking.js";
import { createReading } from "../files/reading.js";
import { counted } from "../format.js";
import { card, note, primaryButton } from "../parts.js";
import { attempt, progress } from "../status.js";

const MOST_KEPT = 1000;
const MOST_PROBABILITIES = 20;
const VECTOR_ITEM = /\[\d+\]$/;

export function fileTab(page) {
  const about = note("It comes back as CSV: its own columns, and then the stored model's predictions.");
  const zone = dropZone("Drop rows to predict", (file) => predictFile(page, file));
  return h("div.stack", card("Predict a file", about, zone), page.memory.batch?.element);
}

/** The work is kept in the model's memory, and goes on while another tab is shown. */
export function predictFile({ model, memory, refresh }, file) {
  memory.batch ??= createBatch(memory);
  memory.batch.choose(file);
  if (location.hash === addressOf(model, "file")) refresh();
  else location.hash = addressOf(model, "file");
}

function createBatch(memory) {
  const [outcome, nextSignal, reading] = [h("div.stack"), latestOnly(), createReading(start)];
  let file;

  function start() {
    attempt(outcome, () => predict().catch(openReadingAndThrow));
  }

  function openReadingAndThrow(error) {
    if (error.name !== "AbortError") reading.element.open = true;
    throw error;
  }

  async function predict() {
    const [bar, signal, fields] = [progress("Uploading"), nextSignal(), [["file", file], ...reading.fields()]];
    const uploading = (form, then) => ({ form, signal, onUpload: (share) => bar.showUpload(share, then) });
    fill(outcome, bar);
    const survey = await call("POST", "columns", uploading(fields, "Reading the columns"));
    reading.showSheets(survey);
    const answer = await fetchFile("POST", modelPath(memory.model, "predict"), {
      ...uploading([...fields, ...predictFields(memory.model, survey)], "Predicting"),
      headers: { Accept: "text/csv" },
      saveAs: `${file.name.replace(/\.[^.]*$/, "")}-predicted.csv`,
      title: "Predict a file",
    });
    fill(outcome, await summary(answer));
    save(answer.file);
  }

  function choose(chosen) {
    file = chosen;
    reading.showFile(file);
    start();
  }

  return { choose, element: h("div.stack", card("Predictions", outcome), reading.element) };
}

function predictFields({ classes }, { columns }) {
  const kept = columns.filter(({ name, role }) => !VECTOR_ITEM.test(name) && role !== "empty").slice(0, MOST_KEPT);
  const probabilities = !classes || classes.length <= MOST_PROBABILITIES;
  return [["on_error", "null"], ["probabilities", probabilities], ...kept.map(({ name }) => ["keep", name])];
}

async function summary({ file, headers }) {
  const nWarnings = Number(headers.get("X-Warnings"));
  const caution = `${counted(nWarnings, "warning")}. A row that got no prediction says why in the last column.`;
  const again = primaryButton("Save again", { onclick: () => save(file) });
  return [
    h("div.actions", note(`Saved as ${file.name}. It starts like this:`), again),
    await firstLines(file),
    nWarnings > 0 && h("ul.warnings", h("li", caution)),
  ];
}
