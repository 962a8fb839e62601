// Searching for better settings, and applying them.

import { follow, latestOnly, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { amount, counted, setting } from "../format.js";
import { button, card, field, figure, longTable, note, primaryButton, select } from "../parts.js";
import { SETTING_NAMES, weightOf } from "../settings.js";
import { actionButton, attemptOnce, progress, warnings } from "../status.js";
import { OBJECTIVES } from "./scores.js";

const BUDGETS = [
  [5, "5 seconds"],
  [30, "30 seconds"],
  [120, "2 minutes"],
];
const FIRST_CHANGES = 12;

/** The card is kept in the model's memory, so that a search and its result outlast the tab. */
export const tuningCard = ({ memory, write }) => (memory.tuning ??= createCard(memory, write));

function createCard(memory, write) {
  const offered = Object.entries(OBJECTIVES).filter(([, { ofClasses }]) => ofClasses === Boolean(memory.model.classes));
  const choices = offered.map(([name, { title }]) => [name, title]);
  const objective = select(choices, memory.model.class_weights ? "balanced_accuracy" : choices[0][0]);
  const outcome = h("div.stack");
  const budget = select(BUDGETS, 30);
  const nextSignal = latestOnly();
  const start = primaryButton("Tune", { onclick: () => attemptOnce(start, outcome, tune) });

  function stop() {
    nextSignal();
    fill(outcome, note("Stopped. The model has not changed."));
    start.focus();
  }

  async function tune() {
    const { model, scoring } = memory;
    const bar = progress("Tuning");
    const { text } = OBJECTIVES[objective.chosen()];
    const json = {
      objective: objective.chosen(),
      time_budget_s: budget.chosen(),
      ...scoring,
      min_version: model.version,
    };
    const onProgress = ({ candidates, best_score, fraction }) =>
      bar.show(`${counted(candidates, "setting")} tried; the best so far scores ${text(best_score)}.`, fraction);
    fill(outcome, bar, button("Stop", stop));
    const result = await follow("POST", modelPath(model, "tune"), {
      json,
      onProgress,
      signal: nextSignal(),
      title: "Tune",
    });
    const [apply, status] = actionButton("Apply to model", () => save(result.best));
    fill(
      outcome,
      findings(model, result),
      warnings(result.warnings),
      result.improved && [h("div.actions", apply), status],
    );
  }

  async function save(json) {
    await write("PATCH", "", { json, title: "Apply tuning" }, "Applied the tuned settings.");
    fill(outcome);
  }

  const about = note(
    "Tries k, p, weights, scalers and the learned distance. Nothing changes until you apply the result.",
  );
  const controls = h("div.controls", field("Objective", objective), field("Time limit", budget), start);
  return card("Tuning", about, controls, outcome);
}

function findings(model, result) {
  const { title, text } = OBJECTIVES[result.objective];
  const tried = `${counted(result.candidates.length, "setting")} tried${result.complete ? "" : " before time ran out"}`;
  const before = figure(`${title} at version ${result.version}`, text(result.current_score), tried);
  if (!result.improved) return [h("dl.figures", before), h("p", "No other settings are really better. Keep these.")];
  const tuned = figure("After tuning", text(result.score), "to expect on new rows");
  return [h("dl.figures", before, tuned), differences(model, { ...model, ...result.best })];
}

function differences(model, best) {
  const settings = Object.entries(SETTING_NAMES).map(([name, title]) => [
    title,
    setting(model[name]),
    setting(best[name]),
  ]);
  const weights = model.features.map(({ name }) => [
    `Weight of ${name}`,
    ...[model, best].map((each) => amount(weightOf(each, name))),
  ]);
  const changed = [...settings, ...weights].filter(([, before, after]) => before !== after);
  const row = ([name, ...values]) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      values.map((value) => h("td.wrap", value)),
    );
  return longTable("Changes", ["Setting", "Before", "Tuned"], changed, row, FIRST_CHANGES);
}
