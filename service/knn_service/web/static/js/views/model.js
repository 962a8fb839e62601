// One model: its heading, and the tab that the address names.

import { call, modelPath, unchanged } from "../api.js";
import { h } from "../dom.js";
import { count, counted } from "../format.js";
import { announce, ask, button } from "../parts.js";
import { detailsTab } from "./details.js";
import { exploreTab } from "./explore.js";
import { qualityTab } from "./quality.js";

const TABS = new Map([
  ["explore", { title: "Explore", draw: exploreTab }],
  ["quality", { title: "Quality", draw: qualityTab }],
  ["details", { title: "Details", draw: detailsTab }],
]);

// What outlasts a tab: the row and axes in use, and the version that this page last wrote.
const memories = new Map();

export const addressOf = ({ id }, tab = "explore") => `#/models/${id}/${tab}`;

/** Sets the row that the model will open on. */
export const startAt = (model, query) => Object.assign(memoryOf(model), { query });

export async function modelView(page, id, name) {
  const tab = TABS.get(name) ?? TABS.get("explore");
  const query = { min_version: memories.get(id)?.version };
  const model = await call("GET", modelPath({ id }), { query, signal: page.signal });
  const memory = memoryOf(model);
  const onWrite = ({ version }, message) => {
    memory.version = version;
    return page.refresh(message);
  };
  return h("div.stack", heading(model, tab, page), await tab.draw({ ...page, model, memory, onWrite }));
}

/** A model that was replaced under the same id may have other features, which a remembered row would not fit. */
function memoryOf(model) {
  const shape = JSON.stringify(model.features.map(({ name, type }) => [name, type]));
  if (memories.get(model.id)?.shape !== shape) memories.set(model.id, { shape });
  return memories.get(model.id);
}

function heading(model, tab, { mayWrite }) {
  const facts = [
    model.classes ? counted(model.classes.length, "class", "classes") : "regression",
    counted(model.n_rows, "row"),
    counted(model.n_features, "feature"),
    `version ${model.version}`,
  ];
  return h(
    "header.title.tabbed",
    h("h1", model.id),
    h(
      "div.chips",
      facts.map((fact) => h("span.chip", fact)),
    ),
    tabLinks(model, tab),
    mayWrite && button("Delete model", () => confirmDeletion(model), { class: "quiet" }),
  );
}

function tabLinks(model, current) {
  const link = ([name, tab]) =>
    h(
      "a",
      { id: `tab-${name}`, href: addressOf(model, name), "aria-current": tab === current && "page" },
      tab.title,
      name === "details" &&
        model.warnings.length > 0 &&
        h("span.chip.caution", counted(model.warnings.length, "warning")),
    );
  return h("nav.tabs", { "aria-label": "Model" }, [...TABS].map(link));
}

function confirmDeletion(model) {
  ask(
    `Delete ${model.id}?`,
    h("p", `Its ${count(model.n_rows)} rows go with it. This cannot be undone.`),
    "Delete",
    async () => {
      await call("DELETE", modelPath(model), { headers: unchanged(model), title: "Delete model" });
      memories.delete(model.id);
      location.hash = "#/";
      announce(`Deleted ${model.id}.`);
    },
  );
}
