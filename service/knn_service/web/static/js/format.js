// How values read on the page.

const ROUNDED = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, useGrouping: "min2" });
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });
const SIZES = ["bytes", "kB", "MB", "GB", "TB"];

export const count = (value) => value.toLocaleString("en");
export const counted = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
export const percent = (share) => PERCENT.format(share);
export const shorten = (text, limit = 24) => (text.length > limit ? `${text.slice(0, limit - 1)}…` : text);

/** A measured amount, rounded. */
export function amount(value) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(Number(value));
  if (size && (size < 1e-4 || size >= 1e12)) return Number(value).toExponential(2);
  return size >= 1e4 ? count(Math.round(value)) : ROUNDED.format(value);
}

/** A cell, label or id as it was uploaded. */
export const cell = (value) => (value === null || value === undefined ? "missing" : String(value));

/** A feature's value, without the long tails that floats have. */
export const featureValue = (value) =>
  typeof value === "number" && !Number.isInteger(value) ? String(Number(value.toPrecision(7))) : cell(value);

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
  if ("label" in value && "probability" in value) return `${value.label} from ${percent(value.probability)}`;
  if (typeof value.method === "string")
    return `${value.method.toUpperCase()}, ${counted(value.dimensions, "dimension")}`;
  return (
    listing(
      Object.entries(value).map(([name, factor]) => `${name} × ${amount(factor)}`),
      4,
    ) || "none"
  );
}
