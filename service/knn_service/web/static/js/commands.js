// The bar at the foot of the page: the curl command for what was just done, and for what came before.

import { fill, h } from "./dom.js";
import { button } from "./parts.js";
import { announce } from "./status.js";

const MOST_KEPT = 20;
const bar = document.getElementById("commands");
let commands = [];
let expanded = false;

export function record(title, text) {
  commands = [{ title, text }, ...commands.filter((command) => command.title !== title)].slice(0, MOST_KEPT);
  draw();
}

function draw() {
  const toggle = button(expanded ? "Hide history" : "History", toggleHistory, { "aria-expanded": String(expanded) });
  bar.hidden = false;
  fill(bar, h("ol", commands.slice(0, expanded ? MOST_KEPT : 1).map(line)), toggle);
}

function toggleHistory() {
  expanded = !expanded;
  draw();
  bar.lastChild.focus();
}

function line({ title, text }) {
  const code = h("code", text);
  return h(
    "li",
    h("strong", title),
    code,
    button("Copy curl", () => copy(code), { "aria-label": `Copy curl: ${title}` }),
  );
}

// The clipboard is closed to pages served over plain HTTP from another machine.
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    announce("Copied the command.");
  } catch {
    getSelection().selectAllChildren(code);
    announce("The command is selected; copy it with your keyboard or menu.");
  }
}
