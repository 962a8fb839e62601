// Searching for better settings, and applying them.

import { ApiError, call, events, latestOnly, modelPath, unchanged } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, setting } from "../format.js";
import { attemptOnce, button, card, field, figure, note, primaryButton, progress, select, table } from "../parts.js";
import { scoreName, scoreText } from "./scores.js";

const BUDGETS = [
  [5, "5 seconds"],
  [30, "30 seconds"],
  [120, "2 minutes"],
];

export function tuningCard(page) {
  const { model } = page;
  const [outcome, budget, nextSignal] = [h("div.stack"), select(BUDGETS, 30), latestOnly(page.signal)];
  const start = primaryButton("Tune", { onclick: () => attemptOnce(start, outcome, tune) });

  function stop() {
    nextSignal();
    fill(outcome, note("Stopped. The model has not changed."));
    start.focus();
  }

  async function tune() {
    const bar = progress("Tuning");
    const options = {
      json: { time_budget_s: budget.chosen(), min_version: model.version },
      signal: nextSignal(),
      title: "Tune",
    };
    fill(outcome, bar, button("Stop", stop));
    for await (const { name, data } of events(modelPath(model, "tune"), options)) {
      if (name === "result") return fill(outcome, findings(page, data));
      if (name === "error") throw new ApiError(data.detail);
      bar.show(
        `${counted(data.candidates, "setting")} tried; the best so far scores ${scoreText(model, data.best_score)}.`,
        data.fraction,
      );
    }
    throw new ApiError("The connection ended before tuning did; try again.");
  }

  const about = note("Tries k, p, weights, scalers and learned metrics. Nothing changes until you apply the result.");
  return card("Tuning", about, h("div.controls", field("Time limit", budget), start), outcome);
}

function findings(page, result) {
  const { model } = page;
  const tried = `${counted(result.candidates.length, "setting")} tried${result.complete ? "" : " before time ran out"}`;
  const name = result.objective === "balanced_accuracy" ? "Balanced accuracy" : scoreName(model);
  const now = figure(`${name} now`, scoreText(model, result.current_score), tried);
  if (!result.improved) return [h("dl.figures", now), h("p", "No other settings are really better. Keep these.")];
  const tuned = figure("After tuning", scoreText(model, result.score), "to expect on new rows");
  return [h("dl.figures", now, tuned), differences(model, result.best), applyButton(page, result.best)];
}

function differences(model, best) {
  const differs = ([name, value]) => name !== "tuned" && setting(value) !== setting(model[name]);
  const changed = Object.entries(best).filter(differs);
  const row = ([name, value]) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      [model[name], value].map((each) => h("td.wrap", setting(each))),
    );
  return table("Changes", ["Setting", "Now", "Tuned"], h("tbody", changed.map(row)));
}

function applyButton({ model, onWrite }, best) {
  const save = async () => {
    const options = { json: best, headers: unchanged(model), title: "Apply tuning" };
    await onWrite(await call("PATCH", modelPath(model), options), "Applied the tuned settings.");
  };
  const [status, apply] = [
    h("div"),
    primaryButton("Apply to model", { onclick: () => attemptOnce(apply, status, save) }),
  ];
  return [h("div.actions", apply), status];
}
