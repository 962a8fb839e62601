// JSON in which 64-bit ids and labels survive: an integer past 2^53 is a BigInt here and a plain number on the wire.

const LONG_INTEGER = /[[:,]\s*-?\d{16}/;

export const parse = (text) => JSON.parse(text, LONG_INTEGER.test(text) ? keepDigits : undefined);

export const stringify = (value) =>
  JSON.stringify(value, (_, each) => (typeof each === "bigint" ? JSON.rawJSON(String(each)) : each));

function keepDigits(_, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  if (!context) throw new Error("This model has integers that this browser would round; use a newer browser.");
  return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}
