// The first view: a place to drop a table, the example, and the stored models.

import { call, upload } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, setting } from "../format.js";
import { attemptOnce, button, note, primaryButton } from "../parts.js";
import { addressOf, startAt } from "./model.js";
import { uploadView } from "./upload.js";

const EXAMPLE = { id: "penguins", label_column: "species", metadata: "year", k: 7 };
// A penguin between the species, so that the first vote is a divided one.
const EXAMPLE_ROW = ["Biscoe", 46.5, 17.8, 206, 4550, "male"];
const CONFLICT = 409;

export async function homeView(page) {
  const listed = await call("GET", "models", { signal: page.signal });
  const view = h("div.home");
  const onFile = (file) => fill(view, uploadView(page, file)).querySelector("h1").focus();
  return fill(
    view,
    h("div.hero", introduction(page, listed.models), page.mayWrite && dropZone(onFile)),
    modelList(page, listed),
  );
}

function introduction(page, models) {
  const status = h("div");
  const start = primaryButton("Try the penguins example", {
    onclick: () => attemptOnce(start, status, () => openExample(page, models)),
  });
  return h(
    "div.introduction",
    h("h1", "Predictions that show their reasons"),
    h(
      "p",
      "Give it a table with a column to predict. Each answer comes from the most similar rows, and you see which they are and why they are near.",
    ),
    page.mayWrite ? start : note("This key may look, predict and evaluate. Fitting a model needs the API key."),
    status,
  );
}

async function openExample({ signal }, models) {
  if (!models.some(({ id }) => id === EXAMPLE.id)) {
    const file = new File([await (await fetch("static/penguins.csv", { signal })).blob()], "penguins.csv");
    const form = [["file", file], ...Object.entries(EXAMPLE)];
    try {
      startAt(await upload("models", { form, signal, title: "Fit" }), EXAMPLE_ROW);
    } catch (error) {
      if (error.status !== CONFLICT) throw error;
    }
  }
  location.hash = addressOf(EXAMPLE);
}

function dropZone(onFile) {
  const input = h("input.unseen", { type: "file", onchange: () => input.files[0] && onFile(input.files[0]) });
  const highlight = (over) => (event) => {
    event.preventDefault();
    zone.classList.toggle("over", over);
    if (event.type === "drop" && event.dataTransfer.files[0]) onFile(event.dataTransfer.files[0]);
  };
  const zone = h(
    "label.drop-zone",
    { ondragover: highlight(true), ondragleave: highlight(false), ondrop: highlight(false) },
    input,
    h("b", "Drop a table here"),
    h("span", "or ", h("u", "choose a file")),
    h("small", "CSV, Excel, Parquet, Arrow, JSON Lines or NumPy"),
  );
  return zone;
}

function modelList({ signal }, first) {
  const [list, status] = [h("ul.models"), h("div")];
  let cursor;
  const fetchMore = async () => add(await call("GET", "models", { query: { cursor }, signal }));
  const more = button("Show more", () => attemptOnce(more, status, fetchMore));
  function add({ models, next_cursor }) {
    list.append(...models.map(modelTile));
    [cursor, more.hidden] = [next_cursor, !next_cursor];
  }
  add(first);
  return h(
    "section.stack",
    h("h2", "Models"),
    first.models.length ? list : note("There are no models yet."),
    more,
    status,
  );
}

function modelTile(model) {
  const distance = model.metric === "minkowski" ? `p = ${setting(model.p)}` : model.metric;
  return h(
    "li",
    h(
      "a.card",
      { href: addressOf(model) },
      h("b", model.id),
      h("span", `${counted(model.n_rows, "row")} · ${counted(model.n_features, "feature")}`),
      h(
        "div.chips",
        [model.task, `k = ${model.k}`, distance].map((text) => h("span.chip", text)),
      ),
    ),
  );
}
