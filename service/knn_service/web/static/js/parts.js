// The controls and containers that every view is made of.

import { fill, h } from "./dom.js";
import { count, percent } from "./format.js";

const ANNOUNCEMENT_MS = 5000;
let announcementTimer;

export const button = (text, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, text);
export const primaryButton = (text, attributes) => h("button.primary", attributes, text);
export const note = (...text) => h("p.note", text);
export const problem = (error) => h("p.problem", { role: "alert" }, error.message);
export const meter = (share, color) => h("span.meter", { "--share": share, "--color": color, "aria-hidden": "true" });
export const figure = (name, value, remark) =>
  h("div.figure", h("dt", name), h("dd", h("b", value), remark && h("small", remark)));

export function card(title, ...children) {
  return h("section.card", { "aria-label": title }, h("h2", title), children);
}

export function field(name, control) {
  control.setAttribute("aria-label", name);
  return h("label.field", h("span", { title: name }, name), control);
}

/** `choices` is a list of [value, text]. Values keep their types: `onChoice` and `.chosen()` give them back. */
export function select(choices, current, onChoice) {
  const options = choices.map(([value, text]) => h("option", { selected: value === current }, text));
  const element = h("select", { onchange: () => onChoice?.(element.chosen()) }, options);
  element.chosen = () => choices[element.selectedIndex][0];
  return element;
}

export function form(onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return h("form", { onsubmit }, children);
}

export function table(name, headings, body) {
  const head = h(
    "thead",
    h(
      "tr",
      headings.map((heading) => h("th", { scope: "col" }, heading)),
    ),
  );
  return h("div.scroller", { tabindex: 0, role: "group", "aria-label": name }, h("table", head, body));
}

/** Fills `container` with the first items, and gives a button that adds the next ones while there are any. */
export function inPortions(container, items, draw, size = 50) {
  const more = button("", addPortion);
  let shown = 0;
  function addPortion() {
    container.append(...items.slice(shown, shown + size).map((item, place) => draw(item, shown + place)));
    shown += size;
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${count(Math.max(0, items.length - shown))} left)`;
  }
  addPortion();
  return more;
}

export function longTable(name, headings, items, drawRow) {
  const body = h("tbody");
  return [table(name, headings, body), inPortions(body, items, drawRow)];
}

export function warnings(notices) {
  const text = ({ feature, msg }) => (feature && !msg.includes(feature) ? `${feature}: ${msg}` : msg);
  return notices?.length
    ? h(
        "ul.warnings",
        notices.map((notice) => h("li", text(notice))),
      )
    : null;
}

/** A bar with a caption. Without a share it shows only that work goes on. */
export function progress(caption) {
  const [bar, text] = [h("progress", { "aria-label": caption }), h("span", caption)];
  const element = h("div.progress", bar, text);
  element.show = (words, share) => {
    text.textContent = words;
    if (share === undefined) bar.removeAttribute("value");
    else bar.value = share;
  };
  element.showUpload = (share, afterwards) =>
    share < 1 ? element.show(`Uploading, ${percent(share)}`, share) : element.show(afterwards);
  return element;
}

/** Runs `action`, and shows in `place` why it failed. Being aborted is no failure. */
export async function attempt(place, action) {
  try {
    return await action();
  } catch (error) {
    if (error.name !== "AbortError") fill(place, problem(error));
  }
}

/** As `attempt`, with `control` ignoring clicks meanwhile. It is not disabled, which would drop the focus. */
export async function attemptOnce(control, place, action) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  fill(place);
  await attempt(place, action);
  control.ariaDisabled = null;
}

/** A modal question. It stays open, showing the reason, if `action` fails. */
export function ask(title, content, verb, action) {
  const [status, confirm] = [h("div"), primaryButton(verb)];
  const submit = () => attemptOnce(confirm, status, () => action().then(() => dialog.close()));
  const actions = h(
    "div.actions",
    button("Cancel", () => dialog.close()),
    confirm,
  );
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  document.body.append(fill(dialog, form(submit, h("h2", title), content, status, actions)));
  dialog.showModal();
}

export function announce(text) {
  const element = document.getElementById("announcement");
  element.textContent = text;
  clearTimeout(announcementTimer);
  announcementTimer = setTimeout(() => fill(element), ANNOUNCEMENT_MS);
}
