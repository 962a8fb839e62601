// Requests to the service. One that has a `title` is something the user did, and is offered as a curl command.

import { record } from "./commands.js";
import { curl } from "./curl.js";
import { parse, stringify } from "./json.js";

const UNREACHABLE = "The server did not answer; check that it is running and try again.";
const KEY_ITEM = `knn-key:${location.pathname}`;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const key = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (value) => sessionStorage.setItem(KEY_ITEM, value),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

export const modelPath = (model, route = "") => `models/${encodeURIComponent(model.id)}${route && `/${route}`}`;

/** Makes a write fail, and not overwrite, if someone else changed the model since the page showed it. */
export const unchanged = (model) => ({ "If-Match": `"${model.version}"` });

/** Options: `query`, `json`, `headers`, `signal` and `title`. */
export async function call(method, path, options = {}) {
  const request = prepare(method, path, options);
  const text = await (await send(request)).text();
  request.signal?.throwIfAborted();
  offer(request);
  return text ? parse(text) : null;
}

/** The server-sent events of a POST, which EventSource cannot make. */
export async function* events(path, options) {
  const request = prepare("POST", path, { ...options, headers: { Accept: "text/event-stream" } });
  const reader = (await send(request)).body.pipeThrough(new TextDecoderStream()).getReader();
  offer(request);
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

/** Posts `form`, a list of [name, value]. Only XMLHttpRequest reports how much of a body has been sent. */
export function upload(path, { onProgress, ...options }) {
  const request = prepare("POST", path, options);
  const [transfer, body] = [new XMLHttpRequest(), new FormData()];
  for (const [name, value] of request.form) body.append(name, value);
  transfer.open(request.method, request.url);
  for (const header of Object.entries(authorization())) transfer.setRequestHeader(...header);
  transfer.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
  request.signal?.addEventListener("abort", () => transfer.abort());
  return new Promise((resolve) => {
    transfer.onloadend = resolve;
    transfer.send(body);
  }).then(() => {
    request.signal?.throwIfAborted();
    if (!transfer.status) throw new ApiError(UNREACHABLE);
    if (transfer.status >= 400)
      throw refusal(transfer.status, transfer.getResponseHeader("Content-Type"), transfer.response);
    offer(request);
    return parse(transfer.response);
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

function prepare(method, path, { query = {}, headers = {}, ...options }) {
  const url = new URL(path, document.baseURI);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined));
  return {
    method,
    url,
    headers: { ...(options.json && { "Content-Type": "application/json" }), ...headers },
    ...options,
  };
}

async function send({ method, url, headers, json, signal }) {
  const options = { method, headers: { ...headers, ...authorization() }, body: json && stringify(json), signal };
  const response = await fetch(url, { ...options, cache: "no-store" }).catch(() => {
    signal?.throwIfAborted();
    throw new ApiError(UNREACHABLE);
  });
  if (!response.ok) throw refusal(response.status, response.headers.get("Content-Type"), await response.text());
  return response;
}

const authorization = () => (key.get() ? { Authorization: `Bearer ${key.get()}` } : {});

const offer = (request) => request.title && record(request.title, curl(request, Boolean(key.get())));

// A proxy in front of the service answers with pages of its own, which hold no sentence to show.
const refusal = (status, type, text) =>
  new ApiError((type?.includes("json") && parse(text).detail) || `The server answered with status ${status}.`, status);
