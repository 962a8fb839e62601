// The first view: a place to drop a table, the example, and the stored models.

import { addressOf } from "../addresses.js";
import { call, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { dropZone, takingDrops } from "../files/picking.js";
import { counted, setting } from "../format.js";
import { memoryOf } from "../memory.js";
import { chips, field, inPortions, note } from "../parts.js";
import { actionButton } from "../status.js";
import { startDraft } from "./upload.js";

const EXAMPLE = { id: "penguins" };
const EXAMPLE_FIELDS = { label_column: "species", metadata: "year", k: 7 };
// A penguin between the species, so that the first vote is a divided one.
const EXAMPLE_ROW = ["Biscoe", 46.5, 17.8, 206, 4550, "male"];
const EXISTS = 412;
const LONGEST_PAGE = 10_000;
const FEW_MODELS = 8;
const PITCH =
  "Give it a table with a column to predict. " +
  "Each answer comes from the most similar rows, and you see which they are and why they are near.";

export async function homeView({ mayWrite, signal }) {
  const introduction = h(
    "div.introduction",
    h("h1", "Predictions that show their reasons"),
    h("p", PITCH),
    mayWrite
      ? actionButton("Try the penguins example", () => openExample(signal))
      : note("This key may look, predict and evaluate. Fitting a model needs a key that may write."),
  );
  const hero = h("div.hero", introduction, mayWrite && dropZone("Drop a table here", startDraft));
  const view = h("div.home", hero, modelList(await allModels(signal)));
  return mayWrite ? takingDrops(view, startDraft) : view;
}

async function openExample(signal) {
  const fileFrom = new URL("static/penguins.csv", document.baseURI).href;
  const file = new File([await (await fetch(fileFrom, { signal })).blob()], "penguins.csv");
  const form = [["file", file], ...Object.entries(EXAMPLE_FIELDS)];
  const options = { form, fileFrom, unquoted: { "If-None-Match": "*" }, signal, title: "Fit" };
  try {
    memoryOf(await call("PUT", modelPath(EXAMPLE), options)).query = EXAMPLE_ROW;
  } catch (error) {
    if (error.status !== EXISTS) throw error;
  }
  location.hash = addressOf(EXAMPLE);
}

async function allModels(signal, cursor) {
  const { models, next_cursor } = await call("GET", "models", { query: { limit: LONGEST_PAGE, cursor }, signal });
  return next_cursor ? [...models, ...(await allModels(signal, next_cursor))] : models;
}

function modelList(models) {
  const found = h("div.stack");
  const search = h("input", { type: "search", oninput: draw });

  function draw() {
    const list = h("ul.models");
    const sought = search.value.trim().toLowerCase();
    const matches = models.filter(({ id }) => id.toLowerCase().includes(sought));
    if (matches.length) fill(found, list, inPortions(list, matches, modelTile, 60));
    else fill(found, note(models.length ? "No model has that in its name." : "There are no models yet."));
  }

  draw();
  const header = h("div.list-title", h("h2", "Models"), models.length > FEW_MODELS && field("Find a model", search));
  return h("section.stack", { "aria-label": "Models" }, header, found);
}

function modelTile(model) {
  const distance = model.metric === "minkowski" ? `p = ${setting(model.p)}` : model.metric;
  const size = h("span", `${counted(model.n_rows, "row")} · ${counted(model.n_features, "feature")}`);
  const facts = chips([model.task, `k = ${model.k}`, distance]);
  return h("li", h("a.card", { href: addressOf(model) }, h("b", model.id), size, facts));
}
