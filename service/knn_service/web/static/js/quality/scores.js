// An evaluation's figures, and its score at each k.

import { color, createChart, scale } from "../charts.js";
import { h } from "../dom.js";
import { amount, count, percent } from "../format.js";
import { figure, note, warnings } from "../parts.js";

export const scoreName = (model) => (model.classes ? "Accuracy" : "R²");
export const scoreText = (model, score) => (model.classes ? percent(score) : amount(Number(score.toFixed(3))));

export function scores(result) {
  const figures = result.per_class ? classFigures(result) : amountFigures(result);
  return [
    h("dl.figures", figures, figure("Rows scored", count(result.n_rows), result.method)),
    warnings(result.warnings),
  ];
}

function classFigures({ accuracy, baseline_accuracy, n_rows }) {
  return [
    figure("Accuracy", percent(accuracy), "of rows predicted right"),
    figure("Baseline", percent(baseline_accuracy), "by always answering the commonest class"),
    figure("Mistakes", count(Math.round((1 - accuracy) * n_rows)), "rows predicted wrong"),
  ];
}

function amountFigures({ r2, rmse, mae, baseline_rmse }) {
  return [
    figure("R²", amount(r2), "of the labels' variance explained"),
    figure("RMSE", amount(rmse), `against ${amount(baseline_rmse)} by always answering the mean`),
    figure("MAE", amount(mae), "the mean absolute error"),
  ];
}

/** `draw()` is for when `content` is on the page, since a chart takes its size from there. */
export function scoreCurve(model, { scores_by_k }, signal) {
  const best = scores_by_k.reduce((leader, each) => (each.score > leader.score ? each : leader));
  const summary = `The ring is this model's k, ${model.k}. The best here is ${scoreText(model, best.score)}, at k = ${best.k}.`;
  const canvas = h("canvas", { role: "img", "aria-label": `${scoreName(model)} against k. ${summary}` });
  const draw = () => createChart(canvas, { type: "line", signal }, () => curve(model, scores_by_k));
  return { content: [note(summary), h("div.curve", canvas)], draw };
}

function curve(model, points) {
  const own = (ring, dot) => points.map(({ k }) => (k === model.k ? ring : dot));
  const line = {
    data: points.map(({ k, score }) => ({ x: k, y: score })),
    borderColor: color("--accent"),
    borderWidth: 2,
    clip: false,
    pointRadius: own(6, 2),
    pointBorderWidth: own(3, 1),
    pointBorderColor: own(color("--ink"), color("--accent")),
    pointBackgroundColor: own(color("--card"), color("--accent")),
  };
  const callbacks = { title: ([{ raw }]) => `k = ${raw.x}`, label: ({ raw }) => scoreText(model, raw.y) };
  const scales = {
    x: scale("Neighbors, k", { bounds: "data", ticks: { precision: 0 } }),
    y: scale(scoreName(model), { ticks: { callback: (score) => scoreText(model, score) } }),
  };
  const interaction = { mode: "index", intersect: false };
  return { data: { datasets: [line] }, options: { scales, interaction, plugins: { tooltip: { callbacks } } } };
}
