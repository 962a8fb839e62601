// The controls and containers that every view is made of.

import { h } from "./dom.js";
import { count } from "./format.js";

export const button = (text, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, text);
export const primaryButton = (text, attributes) => h("button.primary", attributes, text);
export const note = (...text) => h("p.note", text);
export const meter = (share, color) => h("span.meter", { "--share": share, "--color": color, "aria-hidden": "true" });
export const figure = (name, value, remark) =>
  h("div.figure", h("dt", name), h("dd", h("b", value), remark && h("small", remark)));

export function chips(texts) {
  const chip = (text) => h("span.chip", text);
  return h("div.chips", texts.filter(Boolean).map(chip));
}

export function card(title, ...children) {
  return h("section.card", { "aria-label": title }, h("h2", title), children);
}

export function field(name, control) {
  control.setAttribute("aria-label", name);
  return h("label.field", h("span", { title: name }, name), control);
}

/** `choices` is a list of [value, text]. Values keep their types: `onChoice` and `.chosen()` give them back. */
export function select(choices, current, onChoice) {
  const element = h("select", { onchange: () => onChoice?.(element.chosen()) });
  element.offer = (list, chosen) => {
    element.replaceChildren(...list.map(([value, text]) => h("option", { selected: value === chosen }, text)));
    element.chosen = () => list[element.selectedIndex]?.[0];
  };
  element.offer(choices, current);
  return element;
}

/** A range over `values`, with the chosen one beside its name. `.pick(place)` moves it as the user would. */
export function slider(name, values, current, text, onInput) {
  const input = h("input", { type: "range", min: 0, max: values.length - 1, value: values.indexOf(current) });
  const element = field(name, input);
  const shown = h("b");
  const display = () => (shown.textContent = input.ariaValueText = text(values[input.value]));
  element.pick = (place) => {
    input.value = place;
    display();
    onInput(values[input.value]);
  };
  input.addEventListener("input", () => element.pick(input.value));
  display();
  element.firstChild.append(shown);
  return element;
}

export function form(onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return h("form", { onsubmit }, children);
}

export function table(name, headings, ...bodies) {
  const heading = (text) => h("th", { scope: "col" }, text);
  const head = h("thead", h("tr", headings.map(heading)));
  return h("div.scroller", { tabindex: 0, role: "group", "aria-label": name }, h("table", head, bodies));
}

/** Fills `container` with the first items, and gives a button that adds the next ones while there are any. */
export function inPortions(container, items, draw, size = 50) {
  const more = button("", addPortion);
  let shown = 0;
  function addPortion() {
    container.append(...items.slice(shown, shown + size).flatMap((item, place) => draw(item, shown + place)));
    shown += size;
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${count(Math.max(0, items.length - shown))} left)`;
  }
  addPortion();
  return more;
}

export function longTable(name, headings, items, drawRow, size) {
  const body = h("tbody");
  return [table(name, headings, body), inPortions(body, items, drawRow, size)];
}
