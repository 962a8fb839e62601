// Shows the view that the address names: #/ for the models, #/new for a chosen file, and #/models/ID/TAB for a model.

import { NEW_MODEL } from "./addresses.js";
import { call, key, latestOnly } from "./api.js";
import { afterPress, fill, h } from "./dom.js";
import { hasFiles } from "./files/picking.js";
import { keepFocus } from "./focus.js";
import { button } from "./parts.js";
import { announce, problem } from "./status.js";
import { homeView } from "./views/home.js";
import { keyView } from "./views/key.js";
import { modelView } from "./views/model.js";
import { uploadView } from "./views/upload.js";

const main = document.querySelector("main");
const forgetKey = document.getElementById("forget-key");
const nextSignal = latestOnly();

async function viewOf(signal) {
  const { permission } = await call("GET", "access", { signal });
  forgetKey.hidden = !key.get();
  if (!["read", "write"].includes(permission)) return keyView(permission, render);
  const [, id, tab] = location.hash.match(/^#\/models\/([^/]+)(?:\/(\w+))?$/) ?? [];
  const page = { mayWrite: permission === "write", signal, refresh };
  if (id) return modelView(page, id, tab);
  return location.hash === NEW_MODEL && page.mayWrite ? uploadView(page) : homeView(page);
}

function failure(error) {
  const ways = h("div.actions", h("a", { href: "#/" }, "See all models"), button("Try again", render));
  return h("div.narrow", h("h1", "This cannot be shown"), problem(error), ways);
}

async function render() {
  const signal = nextSignal();
  main.ariaBusy = "true";
  const view = await viewOf(signal).catch(failure);
  await afterPress();
  if (signal.aborted) return;
  fill(main, view);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · knn-service`;
  main.querySelector("[autofocus]")?.focus();
}

/** The view keeps its height, so that it stays scrolled where it was while its parts arrive. */
async function refresh(message) {
  main.style.minHeight = `${main.offsetHeight}px`;
  await render();
  announce(message);
}

async function navigate() {
  await render();
  main.style.minHeight = null;
  scrollTo(0, 0);
}

forgetKey.addEventListener("click", () => {
  key.forget();
  render();
});
for (const link of document.querySelectorAll("a[href='#/']"))
  link.addEventListener("click", () => link.href === location.href && render());
// A browser would leave the page to show a file that was dropped beside its target.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => hasFiles(event) && event.preventDefault());
addEventListener("hashchange", navigate);
keepFocus();
render();
