// Asks for the server's key.

import { key } from "../api.js";
import { h } from "../dom.js";
import { field, form, note, primaryButton, problem } from "../parts.js";

export function keyView(onEntered) {
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "off",
    autofocus: true,
  });
  const submit = () => {
    key.set(input.value.trim());
    onEntered();
  };
  return h(
    "section.card.narrow",
    h("h1", "This server needs a key"),
    note("Enter its API key, or its read key to look and predict. The key is kept in this tab until you close it."),
    key.get() && problem(new Error("The server does not know that key; check it and try again.")),
    form(submit, field("Key", input), h("div.actions", primaryButton("Continue"))),
  );
}
