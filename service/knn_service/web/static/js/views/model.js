// One model: its heading, and the tab that the address names.

import { addressOf } from "../addresses.js";
import { call, fetchFile, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { save, takingDrops } from "../files/picking.js";
import { count, counted } from "../format.js";
import { describe, forget, memoryOf, readerOf, unchanged, writerOf } from "../memory.js";
import { button, chips } from "../parts.js";
import { announce, ask, attemptOnce } from "../status.js";
import { surprises } from "../wording.js";
import { detailsTab } from "./details.js";
import { exploreTab } from "./explore.js";
import { fileTab, predictFile } from "./file.js";
import { qualityTab } from "./quality.js";
import { rowsTab } from "./rows.js";

const TABS = [
  { name: "explore", title: "Explore", draw: exploreTab },
  { name: "file", title: "File", draw: fileTab },
  { name: "quality", title: "Quality", draw: qualityTab, needs: "mayJudge" },
  { name: "rows", title: "Rows", draw: rowsTab, needs: "mayList" },
  { name: "details", title: "Details", draw: detailsTab },
];

export async function modelView(site, id, name) {
  const model = await describe(id, site.signal);
  const memory = memoryOf(model);
  const facts = h("div.about", factsOf(model));
  const status = h("div");
  const page = {
    ...site,
    model,
    memory,
    mayJudge: !model.sharded,
    mayList: site.mayWrite && !model.sharded,
    mayWrite: site.mayWrite && !model.read_only,
    read: readerOf(site, memory, () => fill(facts, factsOf(model))),
    write: writerOf(site, memory),
  };
  const tabs = TABS.filter(({ needs }) => !needs || page[needs]);
  const tab = tabs.find((each) => each.name === name) ?? tabs[0];
  const header = h("header.title.tabbed", h("h1", model.id), facts, tabLinks(model, tabs, tab), actions(page, status));
  return takingDrops(h("div.stack", header, status, await tab.draw(page)), (file) => predictFile(page, file));
}

function factsOf(model) {
  return chips([
    model.classes ? counted(model.classes.length, "class", "classes") : "regression",
    counted(model.n_rows, "row"),
    counted(model.n_features, "feature"),
    model.read_only ? "read-only" : `version ${model.version}`,
  ]);
}

function tabLinks(model, tabs, current) {
  const nWarnings = surprises(model.warnings).length;
  const caution = nWarnings > 0 && h("span.chip.caution", { title: counted(nWarnings, "warning") }, count(nWarnings));
  const link = ({ name, title }) => {
    const attributes = {
      id: `tab-${name}`,
      href: addressOf(model, name),
      "aria-current": name === current.name && "page",
    };
    return h("a", attributes, title, name === "details" && caution);
  };
  return h("nav.tabs", { "aria-label": "Model" }, tabs.map(link));
}

function actions({ model, mayList, mayWrite }, status) {
  const options = { saveAs: `${model.id}.parquet`, title: "Export" };
  const download = async () => save((await fetchFile("GET", modelPath(model, "export"), options)).file);
  const exporter = button("Export", () => attemptOnce(exporter, status, download), { class: "quiet" });
  const deleter = button("Delete model", () => confirmDeletion(model), { class: "quiet" });
  return h("div.model-actions", mayList && exporter, mayWrite && deleter);
}

function confirmDeletion(model) {
  const warning = h("p", `Its ${count(model.n_rows)} rows go with it. This cannot be undone.`);
  ask(`Delete ${model.id}?`, warning, "Delete", async () => {
    await call("DELETE", modelPath(model), { headers: unchanged(model), title: "Delete model" });
    forget(model);
    location.hash = "#/";
    announce(`Deleted ${model.id}.`);
  });
}
