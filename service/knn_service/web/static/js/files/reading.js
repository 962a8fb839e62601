// The settings with which a file is read.

import { fill, h } from "../dom.js";
import { field, form, select } from "../parts.js";
import { firstLines } from "./picking.js";

const INFERRED = ["", "Inferred"];
const MARKS = [INFERRED, [".", "Dot, as in 1.5"], [",", "Comma, as in 1,5"]];
const ORDERS = [INFERRED, ["true", "Day first"], ["false", "Month first"]];

const input = (placeholder) => h("input", { placeholder, autocomplete: "off" });
const items = ({ value }) => value.split(",").map((item) => item.trim());

/** `fields()` gives what is on screen, as fields of a form. */
export function createReading(onSubmit) {
  const separator = input("inferred");
  const encoding = input("inferred");
  const names = input("from the header");
  const markers = input("such as -9999, unknown");
  const [decimal, order, sheet] = [MARKS, ORDERS, [INFERRED]].map((choices) => select(choices, "", onSubmit));
  const lines = h("div");
  const sheetField = field("Sheet", sheet);
  const inputs = [
    h(
      "div.controls",
      sheetField,
      field("Separator", separator),
      field("Decimal mark", decimal),
      field("Encoding", encoding),
      field("Order of dates", order),
    ),
    h("div.controls", field("Column names, with commas", names), field("Missing markers, with commas", markers)),
  ];
  const again = h("div.actions", h("button", "Read again"));
  const element = h("details.card", h("summary", "How the file is read"), form(onSubmit, lines, inputs, again));

  let fileName;

  const fields = () =>
    [
      ["sheet", sheet.chosen()],
      ["separator", separator.value],
      ["decimal", decimal.chosen()],
      ["encoding", encoding.value.trim()],
      ["day_first", order.chosen()],
      ...items(names).map((name) => ["feature_names", name]),
      ...items(markers).map((marker) => ["missing", marker]),
    ].filter(([, value]) => value);

  function showSheets({ sheets = [] }) {
    sheet.offer([INFERRED, ...sheets.map((name) => [name, name])], sheet.chosen());
    sheetField.hidden = sheets.length < 2;
    if (sheets.length > 1) element.open = true;
  }

  /** The same file again, as after a correction, keeps its sheet. */
  async function showFile(file) {
    if (file.name !== fileName) showSheets({});
    fileName = file.name;
    fill(lines, await firstLines(file));
  }

  return { element, fields, showFile, showSheets };
}
