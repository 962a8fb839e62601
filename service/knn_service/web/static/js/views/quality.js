// The tab that says how good a model is, why, and whether other settings would do better.

import { latestOnly } from "../api.js";
import { afterPress, fill, h } from "../dom.js";
import { stringify } from "../json.js";
import { button, card, field, note, select } from "../parts.js";
import { confusion } from "../quality/confusion.js";
import { diagnostics, importance } from "../quality/diagnostics.js";
import { scoreCurve, scores } from "../quality/scores.js";
import { suspects } from "../quality/suspects.js";
import { thresholdPicker } from "../quality/threshold.js";
import { tuningCard } from "../quality/tuning.js";
import { tabular } from "../rows/table.js";
import { attempt, progress } from "../status.js";

const MOST_VALUES_UNASKED = 500_000;
const VALUES_OF_A_TEXT = 100;
const MOST_OFFERED = 200;

export function qualityTab(page) {
  const { model, memory, mayList, mayWrite, read } = page;
  const summary = h("div.stack");
  const health = h("div.stack");
  const doubts = h("div.stack");
  const charts = h("div.contents");
  const ranking = h("div.contents");

  function showScores(result, signal) {
    fill(summary, scores(result));
    fill(
      charts,
      result.thresholds && card("Precision and recall", thresholdPicker(page, result, signal)),
      result.confusion && card("Confusion matrix", confusion(model, result)),
      card("Score against k", scoreCurve(model, result, signal)),
    );
  }

  function showDiagnostics(result) {
    fill(health, diagnostics(result));
    fill(ranking, model.n_features > 1 && card("Feature importance", importance(model, result)));
  }

  const showSuspects = (result) => fill(doubts, suspects(page, result));
  const evaluate = whenWanted(page, "Evaluate", summary, showScores, (options) => {
    return read("POST", "evaluate", { json: memory.scoring, ...options }).catch((error) => {
      if (error.name !== "AbortError") fill(charts);
      throw error;
    });
  });
  whenWanted(page, "Diagnose", health, showDiagnostics, (options) => read("GET", "diagnostics", options));
  if (mayList) whenWanted(page, "Find suspects", doubts, showSuspects, (options) => read("GET", "suspects", options));
  const isTrying = Object.keys(memory.changes).some((name) => name !== "threshold");
  const scope = isTrying && note("These scores are of the stored settings, not of those being tried under Explore.");
  return h(
    "div.stack",
    card("Score", scope, summary, scoringControls(memory, evaluate)),
    h("div.halves", charts, ranking, card("Diagnostics", health), mayWrite && tuningCard(page)),
    mayList && card("Suspect rows", doubts),
  );
}

/**
 * Starts at once on a small model. On a large one, opening a tab should not set the server to work.
 * The last result stands in until the next arrives. Gives the function that starts it again.
 */
function whenWanted({ model, memory, signal }, verb, place, show, load) {
  const nextLoad = latestOnly(signal);
  const nextView = latestOnly(signal);
  const last = memory.results.get(verb);
  const state = () => stringify([model.version, verb === "Evaluate" && memory.scoring]);

  async function start() {
    const current = nextLoad();
    if (!place.children.length || place.querySelector(".again")) fill(place, progress("Searching the rows"));
    place.ariaBusy = "true";
    const result = await attempt(place, () => load({ signal: current, title: verb }));
    await afterPress();
    if (current.aborted) return;
    place.ariaBusy = null;
    if (!result) return place.append(again);
    memory.results.set(verb, { result, state: state() });
    show(result, nextView());
  }

  const again = button(verb, start, { class: "again" });
  const nValues = model.n_rows * (model.n_features + VALUES_OF_A_TEXT * model.text.length);
  if (last) show(last.result, nextView());
  if (!last && nValues > MOST_VALUES_UNASKED)
    fill(place, note("This may take a while on a model of this size."), again);
  else if (last?.state !== state()) start();
  return start;
}

function scoringControls({ model, scoring }, onChange) {
  const columns = [...model.metadata, ...tabular(model)].slice(0, MOST_OFFERED).map((name) => [name, name]);
  const control = (title, name) => {
    const choose = (column) => onChange((scoring[name] = column));
    return field(title, select([[undefined, "None"], ...columns], scoring[name], choose));
  };
  const about = note("With groups, a row is scored by other groups only; with a time order, by earlier rows only.");
  const controls = h("div.controls", control("Groups", "group_column"), control("Time order", "time_column"));
  const open = Object.values(scoring).some(Boolean);
  return (
    columns.length > 0 && h("details", { open }, h("summary", "How rows are scored"), h("div.stack", about, controls))
  );
}
