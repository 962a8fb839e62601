// Whether nearness still means something in a model's space, and which features it rests on.

import { sum } from "../explore/values.js";
import { h } from "../dom.js";
import { amount, count, percent } from "../format.js";
import { figure, inPortions, meter, note } from "../parts.js";
import { reworded } from "../wording.js";
import { usualObjective } from "./scores.js";

const FIRST_FEATURES = 10;

const rough = (value) => amount(value === null ? null : Number(value.toPrecision(3)));

export function diagnostics(found) {
  const variance = found.explained_variance;
  const inPlane = `The first two principal components hold ${percent(sum(variance.slice(0, 2)))} of the variance.`;
  return [
    h(
      "dl.figures",
      figure("Intrinsic dimension", rough(found.intrinsic_dimension), `of the ${count(found.dimensions)} measured`),
      figure("Relative contrast", rough(found.relative_contrast), "how much farther a typical row is than the nearest"),
      figure("Edge length", rough(found.edge_length), "of each range to reach k evenly spread rows"),
      figure("Duplicate rows", count(found.duplicate_rows), "repeat an earlier row"),
    ),
    variance.length > 2 && note(inPlane),
    h(
      "ul.advice",
      found.advice.map((sentence) => h("li", reworded(sentence))),
    ),
  ];
}

export function importance(model, found) {
  const { title, text } = usualObjective(model);
  const list = h("ul.bars");
  const ranked = Object.entries(found.importance).sort(([, a], [, b]) => b - a);
  const share = (lost) => (lost > 0 ? lost / ranked[0][1] : 0);
  const line = ([name, lost]) =>
    h("li", h("span.tag", h("span", name)), h("small"), h("b", text(lost)), meter(share(lost)));
  const about = note(`${title} that is lost without each. Below zero, the feature does harm.`);
  return [about, list, inPortions(list, ranked, line, FIRST_FEATURES)];
}
