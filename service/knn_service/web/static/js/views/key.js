// Asks for the server's key.

import { key } from "../api.js";
import { h } from "../dom.js";
import { field, form, note, primaryButton } from "../parts.js";
import { problem } from "../status.js";

const REFUSALS = {
  none: "The server does not know that key; check it and try again.",
  predict: "That key only gets predictions through the API. This page needs one that may read or write.",
};

export function keyView(permission, onEntered) {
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
    note(
      "Enter one that may write, or a read key to look and predict. The key is kept in this tab until you close it.",
    ),
    key.get() && problem(new Error(REFUSALS[permission])),
    form(submit, field("Key", input), h("div.actions", primaryButton("Continue"))),
  );
}
