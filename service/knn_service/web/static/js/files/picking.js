// Taking a file from the user, and giving one back.

import { h } from "../dom.js";

/** The input is emptied, so that the same file can be chosen again once it has been corrected. */
function fileInput(onFile) {
  const onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (file) onFile(file);
  };
  const input = h("input.unseen", { type: "file", onchange });
  return input;
}

export const fileButton = (text, onFile) => h("label.button", fileInput(onFile), text);

export function takingDrops(element, onFile) {
  const highlight = (isOver) => (event) => element.classList.toggle("over", isOver && hasFiles(event));
  element.addEventListener("dragover", highlight(true));
  element.addEventListener("dragleave", highlight(false));
  element.addEventListener("drop", highlight(false));
  element.addEventListener("drop", ({ dataTransfer: { files } }) => files[0] && onFile(files[0]));
  return element;
}

export const hasFiles = (event) => event.dataTransfer.types.includes("Files");

/** It only shows where to drop: the view around it is `takingDrops`. */
export function dropZone(invitation, onFile) {
  return h(
    "label.drop-zone",
    fileInput(onFile),
    h("b", invitation),
    h("span", "or ", h("u", "choose a file")),
    h("small", "CSV, Excel, Parquet, Arrow, JSON Lines or NumPy"),
  );
}

export function save(file) {
  const href = URL.createObjectURL(file);
  h("a", { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Its first lines, if it is text. */
export async function firstLines(file, most = 6) {
  const text = await file
    .slice(0, 2 ** 14)
    .text()
    .catch(() => "");
  if (!text || text.includes("\0")) return null;
  const lines = text.split(/\r\n?|\n/).slice(0, most);
  return h("pre.scroller", { tabindex: 0, role: "group", "aria-label": "First lines" }, lines.join("\n"));
}
