// The tab on which a row is typed or picked, and its prediction is explained.

import { call, latestOnly, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { createAnswer } from "../explore/answer.js";
import { editsOf } from "../explore/edits.js";
import { createMap } from "../explore/map.js";
import { createNeighbors } from "../explore/neighbors.js";
import { createQueryForm } from "../explore/query-form.js";
import { createTrial } from "../explore/trial.js";
import { fromNumber, isNumeric, named, profile, withValues } from "../explore/values.js";
import { paletteOf } from "../palette.js";
import { attempt, card, note } from "../parts.js";

const MOST_ROWS = 1500;
const MOST_SAMPLED_VALUES = 120_000;
const FEW_FEATURES = 12;

export async function exploreTab(page) {
  const { model, memory, mayWrite, signal } = page;
  const sample = (await (mayWrite ? sampleOf(page) : centralRows(page))).map((row) => withValues(model, row));
  const [features, palette, changes, nextSignal] = [
    profile(model, sample),
    paletteOf(model, sample),
    {},
    latestOnly(signal),
  ];
  memory.query ??= firstQuery(model, features, sample);

  const predict = predictor(model, changes);
  const answer = createAnswer(model, palette);
  const neighbors = createNeighbors(model, palette, mayWrite ? editsOf(page) : null);
  const queryForm = createQueryForm(features, memory.query, setQuery);
  const map = mayWrite && createMap(page, { sample, features, palette, changes, predict, onMove: setQuery });

  function setQuery(values) {
    memory.query = values;
    queryForm.show(values);
    update("Predict");
  }

  async function update(title) {
    const row = named(model, memory.query);
    const current = nextSignal();
    const request = predict({ rows: [row], probabilities: true, explain: true }, { signal: current, title });
    answer.body.ariaBusy = "true";
    await attempt(answer.body, () => request.then((result) => show(result, row), clearAndThrow));
    if (!current.aborted) answer.body.ariaBusy = null;
  }

  function show(result, row) {
    const found = result.explanations[0].neighbors.map((each) => withValues(model, each));
    answer.show(result, Object.keys(changes).length > 0);
    neighbors.show(found, row);
    if (map) map.show(memory.query, found);
  }

  function clearAndThrow(error) {
    if (error.name !== "AbortError") fill(neighbors.body, note("There is no answer to explain."));
    throw error;
  }

  update();
  const trial = createTrial(page, changes, () => update(Object.keys(changes).length ? "Preview" : "Predict"));
  const left = map
    ? map.card(trial)
    : card("Try settings", note("A read key may not list rows, so there is no plot."), trial);
  return h(
    "div.stack",
    h("div.split.explore", left, h("div.stack", answer.element, queryForm.element)),
    neighbors.element,
  );
}

async function sampleOf({ model, signal }) {
  const sample = Math.min(MOST_ROWS, Math.ceil(MOST_SAMPLED_VALUES / model.n_features));
  const { rows } = await call("GET", modelPath(model, "rows"), {
    query: { sample, min_version: model.version },
    signal,
  });
  return rows;
}

/** A read key gets no sample, so the neighbors of a made-up row show what values look like. */
async function centralRows({ model, signal }) {
  const guess = (feature) =>
    isNumeric(feature) ? fromNumber(feature, feature.center + feature.scale / 10, feature.scale / 100) : "-";
  const json = { rows: [model.features.map(guess)], explain: true };
  return (await call("POST", modelPath(model, "predict"), { json, signal })).explanations[0].neighbors;
}

/** With many features, or by angle, a row of medians resembles no real one. */
function firstQuery(model, features, sample) {
  const real = features.length > FEW_FEATURES || model.metric === "cosine";
  return real ? sample[0].values : features.map(({ typical }) => typical);
}

/** Asks the stored model while no setting is being tried, and a preview of it otherwise. */
function predictor(model, changes) {
  return (body, options) => {
    const [route, extra] = Object.keys(changes).length ? ["preview", { settings: changes }] : ["predict", {}];
    return call("POST", modelPath(model, route), {
      json: { ...body, ...extra, min_version: model.version },
      ...options,
    });
  };
}
