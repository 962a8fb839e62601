// The prediction, and the votes behind it.

import { fill, h } from "../dom.js";
import { amount, counted, listing, percent } from "../format.js";
import { card, figure, note } from "../parts.js";
import { warnings } from "../status.js";

const MOST_VOTES = 6;
const TIE = 1e-12;

export function createAnswer({ model, changes }, palette) {
  const body = h("div.answer", { "aria-live": "polite" });

  function show(answer, isPreview) {
    const [label] = answer.predictions;
    const [explanation] = answer.explanations;
    const settings = { ...model, ...changes };
    if (label === null) return fill(body, note("Enter at least one value."));
    const reasons = model.classes
      ? votes(answer.probabilities[0], explanation, settings, palette)
      : spread(answer.spread[0], explanation, settings, palette);
    const verdict = h("output", palette.tag(label, palette.predicted));
    fill(
      body,
      h("p.verdict", verdict, isPreview && h("span.chip.preview", "Preview")),
      reasons,
      warnings(answer.warnings),
    );
  }

  const element = card(model.label_column ? `Predicted ${model.label_column}` : "Prediction", body);
  return { element, body, show };
}

const nVoters = ({ neighbors, rest }) => neighbors.length + (rest?.n_neighbors ?? 0);

/** What makes one neighbor count for more than another. */
function weighting({ weights, weight_column, class_weights }) {
  const causes = [weights !== "uniform" && "nearness", weight_column, class_weights && "the rarity of their class"];
  return listing(causes.filter(Boolean));
}

function votes(probabilities, explanation, settings, palette) {
  const { threshold } = settings;
  const causes = weighting(settings);
  const voters = Map.groupBy(explanation.neighbors, (neighbor) => neighbor.label);
  const tally = (label) => !explanation.rest && `${voters.get(label)?.length ?? 0} of ${nVoters(explanation)}`;
  const line = ({ label, probability }) => palette.bar(label, probability, tally(label));
  const isTied = !threshold && probabilities[0].probability - probabilities[1]?.probability < TIE;
  const rest = probabilities.length - MOST_VOTES;
  return [
    h("ul.bars", { "aria-label": "Votes" }, probabilities.slice(0, MOST_VOTES).map(line)),
    rest > 0 && note(`${counted(rest, "more label")} got votes.`),
    causes && note(`The votes of ${counted(nVoters(explanation), "neighbor")}, weighted by ${causes}.`),
    threshold && note(`${threshold.label} is predicted from ${percent(threshold.probability)} up, and never below.`),
    isTied && note("The vote is tied, so the farthest neighbors were dropped until one label led."),
  ];
}

function spread(deviation, explanation, settings, palette) {
  const { neighbors, rest } = explanation;
  const causes = weighting(settings);
  const labels = neighbors.map((neighbor) => Number(neighbor.label));
  const of = counted(nVoters(explanation), "neighbor");
  const adjusted = "adjustment" in neighbors[0] && " Each label is first adjusted for how its row differs from yours.";
  const scope = rest && `of the nearest ${labels.length}`;
  return [
    note(causes ? `The mean of ${of}, weighted by ${causes}.` : `The mean of ${of}.`, adjusted),
    h(
      "dl.figures",
      figure("Lowest", palette.predicted(Math.min(...labels)), scope),
      figure("Highest", palette.predicted(Math.max(...labels)), scope),
      figure("Spread", amount(deviation)),
    ),
  ];
}
