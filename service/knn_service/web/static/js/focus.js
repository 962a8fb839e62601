// Keeps the keyboard's place. When the focused control is drawn anew, its successor gets the focus, or else its card.

const main = document.querySelector("main");
const CONTROLS = "a, button, input, select, textarea, summary, [tabindex]";
let place = null;
let standIn = null;

const cardOf = (element) => element.closest("section")?.ariaLabel;
const nameOf = (element) => `${element.tagName} ${element.id || element.ariaLabel || element.textContent}`;

function restore() {
  if (!place || place.element.isConnected || ![document.body, standIn].includes(document.activeElement)) return;
  const card = [...main.querySelectorAll("section")].find((each) => each.ariaLabel === place.card);
  const successor = [...(card ?? main).querySelectorAll(CONTROLS)].find((each) => nameOf(each) === place.name);
  standIn = successor ? null : (card ?? main.querySelector("h1"));
  if (standIn) standIn.tabIndex = -1;
  (successor ?? standIn)?.focus({ preventScroll: true });
}

export function keepFocus() {
  main.addEventListener("focusin", ({ target }) => {
    if (target !== standIn) place = { element: target, name: nameOf(target), card: cardOf(target) };
  });
  new MutationObserver(restore).observe(document.body, { childList: true, subtree: true });
}
