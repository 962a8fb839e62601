// What a model holds: its warnings, features, classes and settings.

import { h } from "../dom.js";
import { DAY_S, fromNumber } from "../explore/values.js";
import { amount, bytes, count, counted, listing, setting } from "../format.js";
import { paletteOf } from "../palette.js";
import { card, inPortions, longTable, note } from "../parts.js";
import { isInEffect, SETTING_NAMES, weightOf } from "../settings.js";
import { warnings } from "../status.js";

export function detailsTab({ model }) {
  const cautions = warnings(model.warnings);
  return h(
    "div.split",
    h("div.stack", cautions && card("Warnings", cautions), features(model)),
    h("div.stack", settings(model), model.classes && classes(model)),
  );
}

function features(model) {
  const others = [
    ["Kept and not measured", model.metadata],
    ["Ignored", model.ignore],
  ].filter(([, names]) => names.length);
  const headings = ["Feature", "Type", "Missing", "Center", "Scale", "Weight"];
  return card(
    "Features",
    longTable("Features", headings, model.features, (feature) => featureRow(model, feature)),
    others.map(([title, names]) => note(`${title}: ${listing(names, 200)}.`)),
  );
}

function featureRow(model, feature) {
  const { name, type, missing, center, scale } = feature;
  const scaling = () => [amount(center, scale / 100), amount(scale)];
  const [kind, ...scaled] = {
    number: () => ["number", ...scaling()],
    datetime: () => ["date", fromNumber(feature, center, DAY_S), `${amount(scale / DAY_S)} days`],
    ordered: () => [`ordered: ${listing(feature.order.map(String), 8)}`, ...scaling()],
    category: () => [counted(feature.n_categories, "category", "categories"), "–", "–"],
    text: () => [`text, by ${model.text_encoder}`, "–", "–"],
  }[type]();
  const cells = [kind, count(missing), ...scaled, amount(weightOf(model, name))].map((text) => h("td", text));
  return h("tr", h("th", { scope: "row" }, name), cells);
}

function classes(model) {
  const palette = paletteOf(model);
  const list = h("ul.bars");
  const line = (each) => palette.bar(each.label, each.count / model.n_rows, count(each.count));
  return card("Classes", list, inPortions(list, model.classes, line));
}

function settings(model) {
  const inEffect = Object.entries(SETTING_NAMES).filter(([name]) => isInEffect(model, name));
  const facts = [
    ["Label", model.label_column ?? "sent beside the rows"],
    ["Row ids", model.id_column],
    ["Row weights", model.weight_column],
    ...inEffect.map(([name, title]) => [title, setting(model[name])]),
    ["Memory", bytes(model.memory_bytes)],
    ["Updated", new Date(model.updated_at).toLocaleString()],
  ];
  const line = ([name, value]) => value && [h("dt", name), h("dd", value)];
  return card("Settings", h("dl.facts", facts.map(line)));
}
