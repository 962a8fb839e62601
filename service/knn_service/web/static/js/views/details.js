// What a model holds: its warnings, features, classes and settings.

import { h } from "../dom.js";
import { DAY_S, fromNumber } from "../explore/values.js";
import { amount, bytes, count, counted, listing, setting } from "../format.js";
import { paletteOf } from "../palette.js";
import { card, inPortions, longTable, note, warnings } from "../parts.js";

const SETTINGS = ["task", "k", "p", "metric", "weights", "scaler", "feature_weights", "class_weights", "projection"];

export function detailsTab({ model }) {
  return h(
    "div.split",
    h("div.stack", model.warnings.length > 0 && card("Warnings", warnings(model.warnings)), features(model)),
    h("div.stack", model.classes && classes(model), settings(model)),
  );
}

function features(model) {
  const others = [
    ["Kept and not measured", model.metadata],
    ["Ignored", model.ignore],
  ].filter(([, names]) => names.length);
  return card(
    "Features",
    longTable("Features", ["Feature", "Type", "Missing", "Center", "Scale"], model.features, featureRow),
    others.map(([title, names]) => note(`${title}: ${listing(names, 20)}.`)),
  );
}

function featureRow(feature) {
  const { name, type, missing, center, scale } = feature;
  const cells = {
    number: () => ["number", count(missing), amount(center), amount(scale)],
    datetime: () => ["date", count(missing), fromNumber(feature, center, DAY_S), `${amount(scale / DAY_S)} days`],
    ordered: () => [`ordered: ${listing(feature.order.map(String), 8)}`, count(missing), amount(center), amount(scale)],
    category: () => [counted(feature.n_categories, "category", "categories"), count(missing), "–", "–"],
  };
  return h(
    "tr",
    h("th", { scope: "row" }, name),
    cells[type]().map((text) => h("td", text)),
  );
}

function classes(model) {
  const [palette, list] = [paletteOf(model), h("ul.bars")];
  const line = (each) => palette.bar(each.label, each.count / model.n_rows, count(each.count));
  return card("Classes", list, inPortions(list, model.classes, line));
}

function settings(model) {
  const facts = [
    ...SETTINGS.map((name) => [name, setting(model[name])]),
    ["memory", bytes(model.memory_bytes)],
    ["updated", new Date(model.updated_at).toLocaleString()],
  ];
  return card(
    "Settings",
    h(
      "dl.facts",
      facts.map(([name, value]) => [h("dt", name), h("dd", value)]),
    ),
  );
}
