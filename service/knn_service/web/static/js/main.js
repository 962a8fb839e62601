// Shows the view that the address names: #/ for the models, and #/models/ID/TAB for one of them.

import { call, key, latestOnly } from "./api.js";
import { fill, h } from "./dom.js";
import { announce, problem } from "./parts.js";
import { homeView } from "./views/home.js";
import { keyView } from "./views/key.js";
import { modelView } from "./views/model.js";

const main = document.querySelector("main");
const forgetKey = document.getElementById("forget-key");
const nextSignal = latestOnly();

async function viewOf(signal) {
  const { permission } = await call("GET", "access", { signal });
  forgetKey.hidden = !key.get();
  if (permission === "none") return keyView(render);
  const [, id, tab] = location.hash.match(/^#\/models\/([^/]+)(?:\/(\w+))?$/) ?? [];
  const page = { mayWrite: permission === "write", signal, refresh };
  return id ? modelView(page, id, tab) : homeView(page);
}

function failure(error) {
  return h(
    "div.narrow",
    h("h1", "This cannot be shown"),
    problem(error),
    h("p", h("a", { href: "#/" }, "See all models")),
  );
}

async function render() {
  const [signal, focused] = [nextSignal(), document.activeElement];
  main.ariaBusy = "true";
  const view = await viewOf(signal).catch(failure);
  if (signal.aborted) return;
  fill(main, view);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · knn-service`;
  if (!focused.isConnected || main.querySelector("[autofocus]")) restoreFocus(focused.id);
}

// Replacing a view drops the focus, which would send a keyboard user back to the top of the page.
function restoreFocus(id) {
  const heading = Object.assign(main.querySelector("h1"), { tabIndex: -1 });
  (main.querySelector("[autofocus]") ?? document.getElementById(id) ?? heading).focus({ preventScroll: true });
}

async function refresh(message) {
  await render();
  announce(message);
}

forgetKey.addEventListener("click", () => {
  key.forget();
  render();
});
document
  .querySelectorAll("a[href='#/']")
  .forEach((link) => link.addEventListener("click", () => link.href === location.href && render()));
addEventListener("hashchange", () => render().then(() => scrollTo(0, 0)));
render();
