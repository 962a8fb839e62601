// Whether nearness still means something in a model's space.

import { sum } from "../explore/values.js";
import { h } from "../dom.js";
import { amount, count, percent } from "../format.js";
import { figure, note } from "../parts.js";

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
      found.advice.map((sentence) => h("li", sentence)),
    ),
  ];
}
