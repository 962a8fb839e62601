// The tab that says how good a model is, why, and whether other settings would do better.

import { call, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { attempt, button, card, note, progress } from "../parts.js";
import { confusion } from "../quality/confusion.js";
import { diagnostics } from "../quality/diagnostics.js";
import { scoreCurve, scores } from "../quality/scores.js";
import { tuningCard } from "../quality/tuning.js";

const MOST_VALUES_UNASKED = 500_000;

export function qualityTab(page) {
  const { model, signal } = page;
  const [summary, charts, health] = [h("div.stack"), h("div.halves"), h("div.stack")];
  const current = { min_version: model.version };

  async function evaluate() {
    const result = await call("POST", modelPath(model, "evaluate"), { json: current, signal, title: "Evaluate" });
    fill(summary, scores(result));
    const curve = scoreCurve(model, result, signal);
    fill(
      charts,
      card("Score against k", curve.content),
      result.confusion && card("Confusion matrix", confusion(model, result)),
    );
    curve.draw();
  }

  async function diagnose() {
    fill(
      health,
      diagnostics(await call("GET", modelPath(model, "diagnostics"), { query: current, signal, title: "Diagnose" })),
    );
  }

  whenWanted(model, health, "Diagnose", diagnose);
  whenWanted(model, summary, "Evaluate", evaluate);
  return h(
    "div.stack",
    card("Score", summary),
    charts,
    h("div.halves", card("Diagnostics", health), page.mayWrite && tuningCard(page)),
  );
}

/** Starts at once on a small model. On a large one, opening a tab should not set the server to work. */
function whenWanted(model, place, verb, action) {
  const start = () => {
    fill(place, progress("Searching the rows"));
    attempt(place, action);
  };
  if (model.n_rows * model.n_features <= MOST_VALUES_UNASKED) start();
  else fill(place, note("This may take a while on a model of this size."), button(verb, start));
}
