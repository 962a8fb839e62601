// A request as a command for a POSIX shell.

import { stringify } from "./json.js";

const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** The key is named and never included, so that the command can be shared. `fileFrom` is the address of its file. */
export function curl({ method, url, headers, json, form, fileFrom, saveAs }, needsKey) {
  const implied = json || form ? "POST" : "GET";
  return [
    fileFrom && `curl -s ${quoted(fileFrom)} |`,
    "curl",
    method !== implied && `-X ${method}`,
    quoted(url.href),
    needsKey && '-H "Authorization: Bearer $KNN_API_KEY"',
    ...Object.entries(headers).map(([name, value]) => `-H ${quoted(`${name}: ${value}`)}`),
    json && `-d ${quoted(stringify(json))}`,
    ...(form ?? []).map((field) => formField(field, fileFrom)),
    saveAs && `-o ${quoted(`./${saveAs}`)}`,
  ]
    .filter(Boolean)
    .join(" ");
}

// -F gives meaning to @, <, ; and commas, so text goes by --form-string and a file's name in curl's own quotes.
function formField([name, value], isPiped) {
  if (!(value instanceof File)) return `--form-string ${quoted(`${name}=${value}`)}`;
  if (isPiped) return `-F ${name}=@-`;
  const path = /^[\w.-]{2,}$/.test(value.name) ? value.name : `"./${value.name.replace(/["\\]/g, "\\$&")}"`;
  return `-F ${quoted(`${name}=@${path}`)}`;
}
