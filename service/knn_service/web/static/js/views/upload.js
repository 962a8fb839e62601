// The view of a chosen file. It is kept, with all its choices, for Back and Forward to return to.

import { addressOf, NEW_MODEL } from "../addresses.js";
import { h } from "../dom.js";
import { createDraft } from "../files/draft.js";
import { dropZone, takingDrops } from "../files/picking.js";
import { forget } from "../memory.js";

let draft;

export function startDraft(file) {
  draft?.stop();
  draft = createDraft(file, (model) => {
    forget(model);
    location.hash = addressOf(model);
  });
  location.hash = NEW_MODEL;
}

export function uploadView({ signal, refresh }) {
  if (draft) {
    signal.addEventListener("abort", draft.stop);
    return draft.element;
  }
  const onFile = (file) => {
    startDraft(file);
    refresh();
  };
  return takingDrops(h("div.stack", h("h1", "New model"), dropZone("Drop a table here", onFile)), onFile);
}
