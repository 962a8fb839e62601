// What the page remembers of each model across its tabs and its writes, and reading and writing it in step with that.

import { call, modelPath } from "./api.js";
import { stringify } from "./json.js";
import { SETTING_NAMES } from "./settings.js";

const STALE = 412;
const LOST = [undefined, 502, 504];
const CHANGED = "The model was changed elsewhere, and the page now shows that version.";
const memories = new Map();

export const same = (one, other) => stringify(one) === stringify(other);
export const forget = (model) => memories.delete(model.id);

const shapeOf = (model) => [model.task, model.features.map(({ name, type }) => [name, type])];
const settingsOf = (model) => [...Object.keys(SETTING_NAMES), "feature_weights"].map((name) => model[name]);
const looksOf = (model) => [shapeOf(model), settingsOf(model), model.classes?.map(({ label }) => label)];

/** The description, no older than this page's last write. A server that started afresh has no such version. */
export async function describe(id, signal, version = memories.get(id)?.version) {
  const read = (query) => call("GET", modelPath({ id }), { query, signal });
  return read({ min_version: version }).catch((error) => (error.status === STALE ? read() : Promise.reject(error)));
}

/** Its `changes` are the settings being tried. A model that was replaced by one with other features starts anew. */
export function memoryOf(model) {
  const known = memories.get(model.id);
  const isKnown = known && same(shapeOf(known.model), shapeOf(model));
  const memory = isKnown ? known : { chosen: {}, changes: {}, scoring: {}, results: new Map() };
  memories.set(model.id, Object.assign(memory, { model, version: model.version }));
  for (const [name, value] of Object.entries(memory.chosen)) {
    if (same(value, model[name])) dropSetting(memory, name);
    else trySetting(memory, name, value);
  }
  return memory;
}

export function dropSetting({ chosen, changes }, name) {
  delete chosen[name];
  delete changes[name];
}

/** A choice that equals the stored setting is kept too, since a write that is under way may change that. */
export function trySetting({ model, chosen, changes }, name, value) {
  chosen[name] = value;
  if (same(value, model[name])) delete changes[name];
  else changes[name] = value;
}

/** An answer from another version is given only if the page would look the same for that one, but for `onGrowth`. */
export function readerOf({ refresh, signal }, memory, onGrowth) {
  const { model } = memory;
  return async (method, route, { query, ...options } = {}) => {
    const current = options.signal ?? signal;
    const asked = { ...options, query: { ...query, min_version: model.version }, signal: current };
    const answer = await call(method, modelPath(model, route), asked).catch((error) => ({ error }));
    current.throwIfAborted();
    if (answer.version !== model.version && (!answer.error || answer.error.status)) {
      const latest = await describe(model.id, current, answer.version);
      if (!same(looksOf(latest), looksOf(model))) refresh(CHANGED);
      else if (latest.version !== model.version) onGrowth(memoryOf(Object.assign(model, latest)));
    }
    current.throwIfAborted();
    if (answer.error) throw answer.error;
    return answer;
  };
}

/** Makes a write fail, and not overwrite, if someone else changed the model since the page showed it. */
export const unchanged = (model) => ({ "If-Match": `"${model.version}"` });

/** A write that succeeds has the page drawn anew, and announces `message`. */
export function writerOf({ refresh }, memory) {
  async function explained(error) {
    if (error.status !== STALE && !LOST.includes(error.status)) return error;
    const latest = await describe(memory.model.id).catch(() => null);
    if (!latest) return new Error("The server did not answer, so the change may or may not have been stored.");
    if (latest.version === memory.model.version)
      return new Error("The answer was lost, and the change has not been stored so far; try again.");
    const sentence =
      error.status === STALE
        ? `${CHANGED} Your change was not made; check it and try again.`
        : "The answer was lost, but the model has changed. The page now shows it as it is stored.";
    await refresh(sentence);
    return new Error(sentence);
  }

  return async (method, route, options, message) => {
    const { model } = memory;
    try {
      memory.version = (await call(method, modelPath(model, route), { ...options, headers: unchanged(model) })).version;
    } catch (error) {
      throw await explained(error);
    }
    refresh(message);
  };
}
