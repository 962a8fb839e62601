// The prediction, and the votes behind it.

import { fill, h } from "../dom.js";
import { amount, counted } from "../format.js";
import { card, figure, note, warnings } from "../parts.js";

const MOST_VOTES = 6;
const TIE = 1e-12;

export function createAnswer(model, palette) {
  const body = h("div.answer", { "aria-live": "polite" });

  function show(answer, isPreview) {
    const [[label], [{ neighbors }]] = [answer.predictions, answer.explanations];
    fill(
      body,
      h("p.verdict", h("output", palette.tag(label)), isPreview && h("span.chip.preview", "Preview")),
      model.classes ? votes(answer.probabilities[0], neighbors, palette) : spread(answer.spread[0], neighbors),
      warnings(answer.warnings),
    );
  }

  return { element: card(model.label_column ? `Predicted ${model.label_column}` : "Prediction", body), body, show };
}

function votes(probabilities, neighbors, palette) {
  const voters = Map.groupBy(neighbors, (neighbor) => neighbor.label);
  const line = ({ label, probability }) =>
    palette.bar(label, probability, `${voters.get(label).length} of ${neighbors.length}`);
  const isTied = probabilities[0].probability - probabilities[1]?.probability < TIE;
  const rest = probabilities.length - MOST_VOTES;
  return [
    h("ul.bars", { "aria-label": "Votes" }, probabilities.slice(0, MOST_VOTES).map(line)),
    isTied && note("The vote is tied, so the farthest neighbors were dropped until one label led."),
    rest > 0 && note(`${counted(rest, "more label")} got votes.`),
  ];
}

function spread(deviation, neighbors) {
  const labels = neighbors.map((neighbor) => Number(neighbor.label));
  const figures = { Lowest: Math.min(...labels), Highest: Math.max(...labels), Spread: deviation };
  return [
    note(`The mean of ${counted(labels.length, "neighbor")}.`),
    h(
      "dl.figures",
      Object.entries(figures).map(([name, value]) => figure(name, amount(value))),
    ),
  ];
}
