// JSON in which no number changes: JavaScript's own would round 9007199254740993, and turn 1.0 into 1.

function parser(isKept) {
  const revive = (_, value, { source }) =>
    typeof value === "number" && isKept(value, source) ? JSON.rawJSON(source) : value;
  return (text) => JSON.parse(text, revive);
}

// For values that are sent back.
export const parseExactly = parser((value, source) => String(value) !== source);

// For replies whose times and counts are calculated with.
export const parseReply = parser((value) => Math.abs(value) > Number.MAX_SAFE_INTEGER);

export const isObject = (value) => value?.constructor === Object;

export const shown = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

export function parseOrExplain(text, name) {
  try {
    return parseExactly(text);
  } catch {
    throw new Error(`${name} must be JSON, with text in double quotes.`);
  }
}
