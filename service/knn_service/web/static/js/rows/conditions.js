// The conditions by which rows are found.

import { fill, h } from "../dom.js";
import { DAY_S } from "../explore/values.js";
import { button, field, select } from "../parts.js";

const TESTS = [
  ["is", "is"],
  ["not", "is not"],
  ["lt", "is below"],
  ["lte", "is at most"],
  ["gt", "is above"],
  ["gte", "is at least"],
  ["missing", "is missing"],
];

/** Controls that keep `conditions`, a list of {column, test, text}, as they are on screen. */
export function conditionControls(model, conditions, onRemove) {
  const columns = columnsOf(model).map((name) => [name, name]);
  const list = h("div.stack");
  const draw = () => fill(list, conditions.map(line));

  function line(condition, place) {
    const text = h("input", {
      value: condition.text,
      autocomplete: "off",
      oninput: () => (condition.text = text.value),
    });
    const choose = (test) => {
      condition.test = test;
      text.disabled = test === "missing";
    };
    const remove = () => {
      conditions.splice(place, 1);
      draw();
      onRemove();
    };
    choose(condition.test);
    const column = select(columns, condition.column, (name) => (condition.column = name));
    const fields = [
      field("Column", column),
      field("Test", select(TESTS, condition.test, choose)),
      field("Value", text),
    ];
    return h("div.controls", fields, button("Remove", remove, { class: "quiet" }));
  }

  function add() {
    conditions.push({ column: columns[0][0], test: "is", text: "" });
    draw();
  }

  if (conditions.length) draw();
  else add();
  return { list, add };
}

function columnsOf(model) {
  const names = [model.label_column ?? "label", model.id_column ?? "id", ...model.features.map(({ name }) => name)];
  return [...new Set([names, model.metadata, model.weight_column ?? []].flat())];
}

/** A condition with no value yet is passed over. A column that "is" several values may be any of them. */
export function whereOf(conditions) {
  const complete = conditions.filter(({ test, text }) => text.trim() || test === "missing");
  const byColumn = [...Map.groupBy(complete, ({ column }) => column)];
  return byColumn.length
    ? Object.fromEntries(byColumn.map(([column, all]) => [column, combined(column, byWholeDays(all))]))
    : null;
}

/** The service takes a plain date for its midnight, and a person means the whole day. */
function byWholeDays(conditions) {
  return conditions.flatMap(({ test, text }) => {
    const start = /^\d{4}-\d\d-\d\d$/.test(text.trim()) && Date.parse(text.trim());
    if (!start) return { test, text };
    const next = new Date(start + 1000 * DAY_S).toISOString().slice(0, 10);
    if (test === "is" && conditions.length === 1)
      return [
        { test: "gte", text },
        { test: "lt", text: next },
      ];
    return { lte: { test: "lt", text: next }, gt: { test: "gte", text: next } }[test] ?? { test, text };
  });
}

function combined(column, conditions) {
  const valueOf = ({ test, text }) => (test === "missing" ? null : text.trim());
  const kindOf = ({ test }) => (test === "missing" ? "is" : test);
  const { is, not, ...bounds } = Object.groupBy(conditions, kindOf);
  if (is?.length === conditions.length) return is.map(valueOf);
  if (is || Object.values(bounds).some((each) => each.length > 1))
    throw new Error(`The conditions on ${column} overlap; remove one.`);
  const range = Object.entries(bounds).map(([test, [bound]]) => [test, valueOf(bound)]);
  return { ...Object.fromEntries(range), ...(not && { not: not.map(valueOf) }) };
}
