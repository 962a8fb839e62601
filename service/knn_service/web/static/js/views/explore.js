// The tab on which a row is typed or picked, and its prediction is explained.

import { latestOnly } from "../api.js";
import { afterPress, h } from "../dom.js";
import { createAnswer } from "../explore/answer.js";
import { createMap } from "../explore/map.js";
import { createNeighbors } from "../explore/neighbors.js";
import { createQueryForm } from "../explore/query-form.js";
import { createTrial } from "../explore/trial.js";
import { fromNumber, isNumeric, named, profile, withValues } from "../explore/values.js";
import { paletteOf } from "../palette.js";
import { card } from "../parts.js";
import { attempt, reveal } from "../status.js";

const MOST_ROWS = 1500;
const MOST_SAMPLED_VALUES = 120_000;
const FEW_FEATURES = 12;
const FEW_TEXTS = 100;

/** `memory.query` is the row that is on screen. Only the user changes it. */
export async function exploreTab(page) {
  const { model, memory, mayList, mayJudge, signal } = page;
  const sample = (await (mayList ? sampleOf(page) : centralRows(page))).map((row) => withValues(model, row));
  const features = profile(model, sample);
  const palette = paletteOf(model, sample);
  const nextSignal = latestOnly(signal);
  const isTrying = () => Object.keys(memory.changes).length > 0;
  memory.query ??= firstQuery(model, features, sample);

  const answer = createAnswer(memory, palette);
  const neighbors = createNeighbors(page, palette);
  const queryForm = createQueryForm(features, memory, { onType: outdate, onEnter: update, onSubmit: updateAndReveal });
  const map = mayList && !model.text.length && createMap(page, { sample, features, palette, predict, onMove: move });

  /** Asks the stored model while no setting is being tried, and a preview of it otherwise. */
  function predict(json, options) {
    if (!isTrying()) return page.read("POST", "predict", { json, ...options });
    return page.read("POST", "preview", { json: { ...json, settings: memory.changes }, ...options });
  }

  function move(values) {
    memory.query = values;
    queryForm.show();
    update();
  }

  function outdate() {
    nextSignal();
    answer.body.ariaBusy = "true";
    neighbors.body.ariaBusy = "true";
  }

  async function update(title = isTrying() ? "Preview" : "Predict") {
    outdate();
    if (map) {
      map.setRefused(false);
      map.show();
    }
    const row = named(model, memory.query);
    const current = nextSignal();
    const asked = { rows: [row], probabilities: true, explain: true };
    await attempt(answer.body, async () => {
      const result = await predict(asked, { signal: current, title }).catch(clearAndThrow);
      await afterPress();
      current.throwIfAborted();
      answer.show(result, isTrying());
      explain(result.explanations[0], row);
    });
    if (!current.aborted) answer.body.ariaBusy = neighbors.body.ariaBusy = null;
  }

  async function updateAndReveal() {
    await update();
    reveal(answer.element);
  }

  function explain(explanation, row) {
    const found = (explanation?.neighbors ?? []).map((each) => withValues(model, each));
    neighbors.show(found, explanation?.rest, row);
    if (map) map.show(found);
  }

  function clearAndThrow(error) {
    if (error.name !== "AbortError") {
      explain();
      if (map) map.setRefused(true);
    }
    throw error;
  }

  update(null);
  const trial = mayJudge && createTrial(page, update);
  const sides = map
    ? h("div.split.explore", map.card(trial), h("div.stack", answer.element, queryForm.element))
    : h("div.split.explore", h("div.stack", queryForm.element, trial && card("Try settings", trial)), answer.element);
  return h("div.stack", sides, neighbors.element);
}

async function sampleOf({ model, read }) {
  const sample = model.text.length ? FEW_TEXTS : Math.min(MOST_ROWS, Math.ceil(MOST_SAMPLED_VALUES / model.n_features));
  return (await read("GET", "rows", { query: { sample } })).rows;
}

/** Where rows cannot be listed, the neighbors of a made-up row show what values look like. */
async function centralRows({ model, read }) {
  const guess = (feature) =>
    isNumeric(feature) ? fromNumber(feature, feature.center + feature.scale / 10, feature.scale / 100) : "a";
  const json = { rows: [model.features.map(guess)], explain: true };
  return (await read("POST", "predict", { json })).explanations[0].neighbors;
}

/** With many features, with text or by angle, a row of medians resembles no real one. */
function firstQuery(model, features, sample) {
  const real = features.length > FEW_FEATURES || model.metric === "cosine" || model.text.length;
  return real ? sample[0].values : features.map(({ typical }) => typical);
}
