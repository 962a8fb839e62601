// The tab on which a file of rows comes back with its predictions.

import { addressOf } from "../addresses.js";
import { call, fetchFile, latestOnly, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { dropZone, firstLines, save } from "../files/picking.js";
import { createReading } from "../files/reading.js";
import { counted } from "../format.js";
import { card, note, primaryButton } from "../parts.js";
import { attempt, progress } from "../status.js";

const WHERE_TO_LOOK = "A row that got no prediction for that says so in the last column.";
const MOST_KEPT = 1000;
const MOST_PROBABILITIES = 20;
const NOT_KEPT = /\[\d+\]$|^(prediction|spread|warning|probability_.*)$/; // a list's items, and earlier answers

export function fileTab(page) {
  const about = note("It comes back as CSV: its own columns, but for lists, and then the stored model's predictions.");
  const zone = dropZone("Drop rows to predict", (file) => predictFile(page, file));
  return h("div.stack", card("Predict a file", about, zone), page.memory.batch?.element);
}

/** The work is kept in the model's memory, and goes on while another tab is shown. Another file is read afresh. */
export function predictFile({ model, memory, refresh }, file) {
  if (memory.batch?.name !== file.name) {
    memory.batch?.stop();
    memory.batch = { name: file.name, ...createBatch(memory) };
  }
  memory.batch.choose(file);
  if (location.hash === addressOf(model, "file")) refresh();
  else location.hash = addressOf(model, "file");
}

function createBatch(memory) {
  const outcome = h("div.stack");
  const nextSignal = latestOnly();
  const reading = createReading(start);
  let file;

  function start() {
    attempt(outcome, () => predict().catch(openReadingAndThrow));
  }

  function openReadingAndThrow(error) {
    if (error.name !== "AbortError") reading.element.open = true;
    throw error;
  }

  async function predict() {
    const bar = progress("Uploading");
    const signal = nextSignal();
    const fields = [["file", file], ...reading.fields()];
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

  return { choose, stop: nextSignal, element: h("div.stack", card("Predictions", outcome), reading.element) };
}

function predictFields({ classes }, { columns }) {
  const kept = columns.filter(({ name }) => !NOT_KEPT.test(name)).slice(0, MOST_KEPT);
  const probabilities = !classes || classes.length <= MOST_PROBABILITIES;
  return [["on_error", "null"], ["probabilities", probabilities], ...kept.map(({ name }) => ["keep", name])];
}

async function summary({ file, headers }) {
  const nWarnings = Number(headers.get("X-Warnings"));
  const caution = `${counted(nWarnings, "time")}, a value was missing, unusual or unreadable. ${WHERE_TO_LOOK}`;
  const again = primaryButton("Save again", { onclick: () => save(file) });
  return [
    h("div.actions", note(`Saved as ${file.name}. It starts like this:`), again),
    await firstLines(file),
    nWarnings > 0 && h("ul.warnings", h("li", caution)),
  ];
}
