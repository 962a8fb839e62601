// How values read on the page.

const SIZES = ["bytes", "kB", "MB", "GB", "TB"];
const DIGITS = 4;
const MOST_DIGITS = 15;
const LONGEST_EXACT = 14;
const ROUNDING_ERROR = 1e-9;

export const count = (value) => value.toLocaleString("en");
export const counted = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
export const shorten = (text, limit = 24) => (text.length > limit ? `${text.slice(0, limit - 1)}…` : text);

/** A score or a share, with the decimals that it takes not to read as 0 or 1 unless it is that. */
export function fraction(value, decimals = 3) {
  const gap = Math.min(Math.abs(value), Math.abs(1 - value));
  return Number(value.toFixed(Math.max(decimals, gap < ROUNDING_ERROR ? 0 : Math.ceil(-Math.log10(gap)))));
}

export const percent = (share) => fraction(share).toLocaleString("en", { style: "percent", maximumFractionDigits: 7 });

export function wholePercent(share) {
  const whole = Math.round(100 * share);
  if (Math.abs(100 * share - whole) < ROUNDING_ERROR || whole % 100) return `${whole}%`;
  return whole ? ">99%" : "<1%";
}

/** A computed amount, rounded, but not so far that it reads like one that is `step` away. */
export function amount(value, step = Infinity) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(Number(value));
  const needed = Math.floor(Math.log10(size)) - Math.floor(Math.log10(step)) + 1;
  const digits = Math.min(MOST_DIGITS, Math.max(DIGITS, needed || 0));
  if (size && (size < 1e-4 || size >= 1e15)) return Number(value).toExponential(digits - 1);
  const rounding = { maximumSignificantDigits: digits, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
  return Number(value).toLocaleString("en", { ...rounding, useGrouping: "min2" });
}

/** A cell, label or id as it was uploaded. */
export const cell = (value) => (value === null || value === undefined ? "missing" : String(value));

/** An uploaded value, without the long tail that a computed float has. */
export function featureValue(value) {
  if (typeof value !== "number" || String(value).length <= LONGEST_EXACT) return cell(value);
  const wholeDigits = Math.max(0, Math.ceil(Math.log10(Math.abs(value))));
  return String(Number(value.toPrecision(Math.min(17, wholeDigits + 6))));
}

export function bytes(size) {
  const step = Math.min(SIZES.length - 1, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${Number((size / 1000 ** step).toPrecision(3))} ${SIZES[step]}`;
}

export function listing(texts, limit = 6) {
  const shown = texts.slice(0, limit).join(", ");
  return texts.length > limit ? `${shown} and ${count(texts.length - limit)} more` : shown;
}

/** One setting's value in words. */
export function setting(value) {
  if (value === null || value === undefined) return "none";
  if (typeof value !== "object") return value === "inf" ? "∞" : String(value);
  if ("probability" in value) return `${value.label} from ${percent(value.probability)}`;
  return `${value.method.toUpperCase()}, ${counted(value.dimensions, "dimension")}`;
}
