// Requests to the service. One that has a `title` is something the user did, and is offered as a curl command.

import { record } from "./commands.js";
import { curl } from "./curl.js";
import { parse, stringify } from "./json.js";
import { ApiError, transfer, unreachable } from "./transfer.js";

const KEY_ITEM = `knn-key:${location.pathname}`;

export const key = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (value) => sessionStorage.setItem(KEY_ITEM, value),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

export const modelPath = (model, route = "") => `models/${encodeURIComponent(model.id)}${route && `/${route}`}`;

/**
 * Options: `query`, `headers`, `signal`, `title`, and a body as `json` or as `form`, a list of [name, value].
 * `unquoted` are headers that the command leaves out. `onUpload` is given the share of a form that has been sent.
 */
export async function call(method, path, options = {}) {
  const text = await request(method, path, options, (response) => response.text());
  return text ? parse(text) : null;
}

/** As `call`, for an answer that is the file `saveAs`. */
export function fetchFile(method, path, options) {
  const read = async (response) => ({
    file: new File([await response.blob()], options.saveAs),
    headers: response.headers,
  });
  return request(method, path, options, read);
}

/** As `call`, for long work that tells `onProgress` how far it is. */
export function follow(method, path, { onProgress, ...options }) {
  const unquoted = { Accept: "text/event-stream" };
  return request(method, path, { ...options, unquoted }, async (response) => {
    for await (const { name, data } of eventsOf(response)) {
      if (name === "result") return data;
      if (name === "error") throw new ApiError(data.detail, data.status);
      onProgress(data);
    }
    throw unreachable();
  });
}

/** Gives a source of signals in which each new one aborts the one before, so that a late answer is never shown. */
export function latestOnly(parent) {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return parent ? AbortSignal.any([parent, controller.signal]) : controller.signal;
  };
}

async function request(method, path, { query = {}, headers = {}, unquoted, ...options }, read) {
  const { json, title, signal } = options;
  const url = new URL(path, document.baseURI);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined));
  const quoted = { ...(json && { "Content-Type": "application/json" }), ...headers };
  const all = { ...quoted, ...unquoted, ...(key.get() && { Authorization: `Bearer ${key.get()}` }) };
  try {
    const response = await transfer(url, { ...options, method, headers: all, body: json && stringify(json) });
    if (!response.ok) throw await refusal(response);
    const answer = await read(response);
    signal?.throwIfAborted();
    if (title) record(title, curl({ ...options, method, url, headers: quoted }, Boolean(key.get())));
    return answer;
  } catch (error) {
    signal?.throwIfAborted();
    throw error instanceof ApiError ? error : unreachable();
  }
}

// EventSource cannot send a body.
async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const blocks = (unread + piece.value).split("\n\n");
    unread = blocks.pop();
    for (const block of blocks) {
      const [name, data] = [/^event: ?([^\n]*)/m, /^data: ?([^\n]*)/m].map((field) => block.match(field)?.[1]);
      if (data) yield { name, data: parse(data) };
    }
  }
}

// A proxy in front of the service answers with pages of its own, which hold no sentence to show.
async function refusal(response) {
  const detail = response.headers.get("Content-Type")?.includes("json") && parse(await response.text()).detail;
  return new ApiError(detail || `The server answered with status ${response.status}.`, response.status);
}
