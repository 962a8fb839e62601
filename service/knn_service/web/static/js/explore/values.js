// A feature's values in a sample of rows, and the numbers that stand for them on an axis.

export const DAY_S = 86_400;
const FIRST_DATE_MS = Date.parse("0001-01-01");
const LAST_DATE_MS = Date.parse("9999-12-31");

export const isNumeric = (feature) => !["category", "text"].includes(feature.type);

/** The row with its `values` in the order of the model's features. */
export const withValues = (model, row) => ({ ...row, values: model.features.map(({ name }) => row.features[name]) });

export const named = (model, values) =>
  Object.fromEntries(model.features.map(({ name }, place) => [name, values[place]]));

/** Dates count in seconds. The service's are in UTC, which JavaScript assumes only if told. */
export function toNumber(feature, value) {
  if (value === null) return NaN;
  if (feature.order) return feature.order.map(String).indexOf(String(value));
  if (feature.type !== "datetime") return Number(value);
  return Date.parse(/T[\d:.]+$/.test(value) ? `${value}Z` : value) / 1000;
}

/** The value at `number`, with no more digits than are needed to tell it from one that is `precision` away. */
export function fromNumber(feature, number, precision) {
  if (feature.order) return feature.order[Math.max(0, Math.min(feature.order.length - 1, Math.round(number)))];
  if (feature.type === "datetime") {
    const written = new Date(Math.max(FIRST_DATE_MS, Math.min(LAST_DATE_MS, Math.round(number) * 1000))).toISOString();
    return written.slice(0, precision >= DAY_S / 4 ? 10 : 19);
  }
  const digits = Math.ceil(Math.log10(Math.abs(number) / precision)) + 1;
  return Number(number.toPrecision(Math.max(1, Math.min(17, digits || 1))));
}

/** For each feature, its `typical` value and either its `categories`, commonest first, or its `low` and `high`. */
export function profile(model, sample) {
  return model.features.map((feature, place) => {
    const values = sample.map((row) => row.values[place]);
    return { ...feature, place, ...(isNumeric(feature) ? numberFacts(feature, values) : categoryFacts(values)) };
  });
}

function numberFacts(feature, values) {
  const known = values.filter((value) => value !== null).map((value) => [toNumber(feature, value), value]);
  if (!known.length) known.push([feature.center, fromNumber(feature, feature.center, feature.scale / 100)]);
  known.sort(([a], [b]) => a - b);
  const [middle, typical] = known[known.length >> 1];
  return { typical, middle, low: known[0][0], high: known.at(-1)[0] };
}

function categoryFacts(values) {
  const groups = [...Map.groupBy(values, (value) => value)].sort(([, a], [, b]) => b.length - a.length);
  const categories = groups.map(([value]) => value);
  return { typical: categories[0], categories };
}

/** The features, numbers first, by how much of their variance in the sample goes with the label. */
export function mostTelling(model, features, sample) {
  const groups = model.classes ? [...Map.groupBy(sample, (row) => row.label).values()] : quartersByLabel(sample);
  const scored = features.map((feature) => [isNumeric(feature) ? explained(feature, groups) : -1, feature]);
  return scored.sort(([a], [b]) => b - a).map(([, feature]) => feature);
}

function quartersByLabel(sample) {
  const sorted = sample.toSorted((a, b) => Number(a.label) - Number(b.label));
  return [...Map.groupBy(sorted, (_, place) => Math.floor((4 * place) / sorted.length)).values()];
}

function explained(feature, groups) {
  const numbers = groups.map((rows) =>
    rows.map((row) => toNumber(feature, row.values[feature.place])).filter(Number.isFinite),
  );
  return 1 - sum(numbers.map(scatter)) / scatter(numbers.flat()) || 0;
}

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function scatter(numbers) {
  const mean = sum(numbers) / numbers.length;
  return sum(numbers.map((number) => (number - mean) ** 2));
}
