// `fetch`, and the same for a form, of which only XMLHttpRequest can tell how much has been sent.

const CHANGED_ON_DISK = "The file has changed on disk since you chose it; choose it again.";

/** It has no `status` if no answer came. */
export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const unreachable = () => new ApiError("The server did not answer; check that it is running and try again.");

export async function transfer(url, options) {
  if (!options.form) return fetch(url, { ...options, cache: "no-store" });
  await Promise.all(options.form.map(([, value]) => value instanceof File && checkUnchanged(value)));
  options.signal?.throwIfAborted();
  return new Promise((resolve, reject) => sendForm(url, options, resolve, reject));
}

// Chromium refuses to read a file that has changed. Firefox reads what is there now, up to the size that it had.
async function checkUnchanged(file) {
  const last = file.slice(-1);
  const read = await last.arrayBuffer().catch(() => null);
  if (read?.byteLength !== last.size) throw new ApiError(CHANGED_ON_DISK);
}

function sendForm(url, { method, headers, form, signal, onUpload }, resolve, reject) {
  const sending = new XMLHttpRequest();
  const body = new FormData();
  const stream = textStreamOf(sending).pipeThrough(new TextEncoderStream());
  for (const [name, value] of form) body.append(name, value);
  sending.open(method, url);
  for (const header of Object.entries(headers)) sending.setRequestHeader(...header);
  sending.upload.onprogress = ({ loaded, total }) => onUpload?.(loaded / total);
  sending.onreadystatechange = () => {
    if (sending.readyState !== XMLHttpRequest.HEADERS_RECEIVED) return;
    resolve(new Response(stream, { status: sending.status, headers: headersOf(sending) }));
  };
  sending.onloadend = () => reject(unreachable());
  signal?.addEventListener("abort", () => sending.abort());
  sending.send(body);
}

function textStreamOf(sending) {
  let passed = 0;
  const start = (stream) => {
    const pass = () => {
      stream.enqueue(sending.responseText.slice(passed));
      passed = sending.responseText.length;
    };
    sending.onprogress = pass;
    sending.onload = () => {
      pass();
      stream.close();
    };
    sending.onerror = sending.onabort = () => stream.error(unreachable());
  };
  return new ReadableStream({ start });
}

const headersOf = (sending) =>
  [...sending.getAllResponseHeaders().matchAll(/^([^:]+): (.*)\r\n/gm)].map(([, name, value]) => [name, value]);
