// The precision and recall of the rarer class, and picking the probability from which it is predicted.

import { createChart, markedLine, scale } from "../charts.js";
import { fill, h } from "../dom.js";
import { percent, setting } from "../format.js";
import { dropSetting, trySetting } from "../memory.js";
import { button, note, slider } from "../parts.js";
import { actionButton, attemptOnce } from "../status.js";

const SHARES = { min: 0, max: 1, ticks: { callback: (share) => percent(share), includeBounds: true } };

export function thresholdPicker({ model, memory, mayWrite, write, refresh }, { positive, thresholds }, signal) {
  const points = thresholds
    .filter(({ probability }) => probability > 0)
    .toSorted((a, b) => a.probability - b.probability);
  if (!points.length) return note(`No row got a vote for ${positive}.`);
  const summary = h("p");
  const footer = h("div.actions");
  const canvas = h("canvas", { role: "img", "aria-label": `Precision against recall of ${positive}` });
  const store = (threshold, message) =>
    write("PATCH", "", { json: { threshold }, title: "Set the threshold" }, message);
  const [apply, status] = actionButton("Apply threshold", () =>
    store(memory.changes.threshold, "Applied the threshold."),
  );
  const clear = button("Remove threshold", () =>
    attemptOnce(clear, status, () => store(null, "Removed the threshold.")),
  );
  let chosen = pointOf(points, positive, memory.changes.threshold ?? model.threshold);

  function pick(point) {
    chosen = point;
    trySetting(memory, "threshold", { label: positive, probability: point.probability });
    chart.redraw();
    draw();
  }

  function reset() {
    dropSetting(memory, "threshold");
    refresh();
  }

  function draw() {
    const recall = percent(chosen.recall);
    const precision = percent(chosen.precision);
    const isTrying = Boolean(memory.changes.threshold);
    const stored = note(model.threshold ? `Stored: ${setting(model.threshold)}.` : "No threshold is stored.");
    fill(
      summary,
      `From there up, ${recall} of the rows of ${positive} are found, and ${precision} of those flagged are right.`,
    );
    fill(
      footer,
      stored,
      isTrying && button("Reset", reset),
      mayWrite && [model.threshold && !isTrying && clear, isTrying && apply],
    );
  }

  function configure() {
    const data = points.map(({ recall, precision }) => ({ x: recall, y: precision }));
    const line = markedLine(data, points.indexOf(chosen));
    const onClick = (_, [hit]) => hit && range.pick(hit.index);
    const label = ({ dataIndex }) => `From ${percent(points[dataIndex].probability)}`;
    const options = {
      scales: { x: scale("Recall", SHARES), y: scale("Precision", SHARES) },
      interaction: { mode: "nearest", intersect: false },
      plugins: { tooltip: { callbacks: { title: () => "", label } } },
    };
    return { data: { datasets: [line] }, options: { ...options, onClick } };
  }

  const range = slider("Threshold", points, chosen, ({ probability }) => percent(probability), pick);
  const curve = h("div.curve", canvas);
  const chart = createChart(canvas, { type: "line", signal }, configure);
  draw();
  return [curve, range, summary, footer, status];
}

/** The point that a threshold amounts to. With none, the class wins from just over half of the vote. */
function pointOf(points, positive, threshold) {
  const isFlagged = ({ probability }) => {
    if (!threshold) return probability > 0.5;
    return threshold.label === positive
      ? probability >= threshold.probability
      : probability > 1 - threshold.probability;
  };
  return points.find(isFlagged) ?? points.at(-1);
}
