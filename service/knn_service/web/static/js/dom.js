// Building elements. Strings only ever become text nodes, so nothing that a user wrote is parsed as markup.

/** `h("a.button", {href, onclick}, "text", child)`. Attributes and children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

let release = Promise.resolve();

addEventListener("pointerdown", () => {
  release = new Promise((resolve) => {
    const done = new AbortController();
    const onRelease = () => setTimeout(resolve, 0, done.abort());
    for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"])
      addEventListener(type, onRelease, { signal: done.signal });
  });
});

/** Waits for the end of a press on a button, since one that is replaced meanwhile gets no click. */
export const afterPress = () => (document.querySelector(":is(button, a):active") ? release : null);
