// Telling the user how things go: progress, warnings, failures, questions and announcements.

import { fill, h } from "./dom.js";
import { percent } from "./format.js";
import { button, form, primaryButton } from "./parts.js";
import { reworded, surprises } from "./wording.js";

const ANNOUNCEMENT_MS = 4000;
const MS_PER_LETTER = 60;
let announcementTimer;

export const problem = (error) => h("p.problem", { role: "alert" }, reworded(error.message));

export function warnings(notices) {
  const line = ({ feature, msg }) => h("li", feature && !msg.includes(feature) && `${feature}: `, reworded(msg));
  const lines = surprises(notices).map(line);
  return lines.length ? h("ul.warnings", lines) : null;
}

/** A bar with a caption. Without a share it shows only that work goes on. */
export function progress(caption) {
  const bar = h("progress", { "aria-label": caption });
  const text = h("span", caption);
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

export const reveal = (element) => element.scrollIntoView({ block: "nearest" });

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
  if (place.querySelector(".problem")) reveal(place);
}

/** A button that does `action` once at a time, and the place where it says why that failed. */
export function actionButton(text, action) {
  const status = h("div");
  const control = primaryButton(text, { type: "button", onclick: () => attemptOnce(control, status, action) });
  return [control, status];
}

/** A modal question. It stays open, showing the reason, if `action` fails. */
export function ask(title, content, verb, action) {
  const status = h("div");
  const confirm = primaryButton(verb);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  const close = () => dialog.close();
  const submit = () => attemptOnce(confirm, status, () => action().then(close));
  const actions = h("div.actions", button("Cancel", close), confirm);
  document.body.append(fill(dialog, form(submit, h("h2", title), content, status, actions)));
  dialog.showModal();
}

export function announce(text = "") {
  const element = document.getElementById("announcement");
  element.textContent = text;
  clearTimeout(announcementTimer);
  announcementTimer = setTimeout(() => fill(element), ANNOUNCEMENT_MS + MS_PER_LETTER * text.length);
}
