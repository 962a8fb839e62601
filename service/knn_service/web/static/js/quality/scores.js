// An evaluation's figures, and its score at each k.

import { createChart, markedLine, scale } from "../charts.js";
import { h } from "../dom.js";
import { amount, count, fraction, percent } from "../format.js";
import { figure, note } from "../parts.js";
import { warnings } from "../status.js";

const decimal = (score) => String(fraction(score));

/** What a model can be tuned for, each with its name and the way to show it. */
export const OBJECTIVES = {
  accuracy: { title: "Accuracy", text: percent, ofClasses: true },
  balanced_accuracy: { title: "Balanced accuracy", text: percent, ofClasses: true },
  auc: { title: "AUC", text: decimal, ofClasses: true },
  f1: { title: "F1", text: decimal, ofClasses: true },
  log_loss: { title: "Log loss", text: amount, ofClasses: true },
  r2: { title: "R²", text: decimal, ofClasses: false },
  mae: { title: "MAE", text: amount, ofClasses: false },
};

export const usualObjective = (model) => OBJECTIVES[model.classes ? "accuracy" : "r2"];

export function scores(result) {
  const score = (name, remark) =>
    name in result && figure(OBJECTIVES[name].title, OBJECTIVES[name].text(result[name]), remark);
  const figures = result.per_class
    ? [
        score("accuracy", `against ${percent(result.baseline_accuracy)} by always answering the commonest class`),
        figure("Mistakes", count(Math.round((1 - result.accuracy) * result.n_rows)), "rows predicted wrong"),
        score("balanced_accuracy", "with every class counting alike"),
        score("auc", "1 ranks every row right, and 0.5 is chance"),
      ]
    : [
        score("r2", "of the labels' variance explained"),
        figure("RMSE", amount(result.rmse), `against ${amount(result.baseline_rmse)} by always answering the mean`),
        score("mae", "the mean absolute error"),
      ];
  return [
    h("dl.figures", figures, figure("Rows scored", count(result.n_rows), result.method)),
    warnings(result.warnings),
  ];
}

export function scoreCurve(model, { scores_by_k: points }, signal) {
  const { title, text } = usualObjective(model);
  const best = points.reduce((leader, each) => (each.score > leader.score ? each : leader));
  const summary = `The ring is this model's k, ${model.k}. The best here is ${text(best.score)}, at k = ${best.k}.`;
  const canvas = h("canvas", { role: "img", "aria-label": `${title} against k. ${summary}` });
  const content = [note(summary), h("div.curve", canvas)];

  function configure() {
    const data = points.map(({ k, score }) => ({ x: k, y: score }));
    const line = markedLine(
      data,
      points.findIndex(({ k }) => k === model.k),
    );
    const callbacks = { title: ([{ raw }]) => `k = ${raw.x}`, label: ({ raw }) => text(raw.y) };
    const scales = {
      x: scale("Neighbors, k", { bounds: "data", ticks: { precision: 0 } }),
      y: scale(title, { ticks: { callback: (score) => text(score) } }),
    };
    const interaction = { mode: "index", intersect: false };
    return { data: { datasets: [line] }, options: { scales, interaction, plugins: { tooltip: { callbacks } } } };
  }

  createChart(canvas, { type: "line", signal }, configure);
  return content;
}
