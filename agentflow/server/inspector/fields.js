// Inputs for a JSON schema. Each reads as what the person gave, or as undefined if they gave nothing.
import { make } from "./dom.js";
import { parseOrExplain } from "./json.js";

const HINTS = { array: "A JSON list, like [1, 2]", object: 'A JSON object, like {"a": 1}' };
const FORMATS = { date: "2026-01-31", "date-time": "2026-01-31T09:30:00Z", time: "09:30:00" };
const NUMBERS = { integer: /^[+-]?\d+$/, number: /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i };

// Follows a reference, and reads "this or null" as this, with `isNullable`.
export function resolved(schema, root) {
  const { $ref, anyOf, ...rest } = schema;
  if ($ref) return { ...root.$defs[$ref.split("/").pop()], ...rest };
  const others = anyOf?.filter((each) => each.type !== "null");
  return others?.length === 1
    ? { ...resolved(others[0], root), ...rest, isNullable: true }
    : schema;
}

const labelled = (name, input, read) => ({ element: make("label", {}, name, input), read });

function choice(name, schema, choices, isRequired) {
  const all = schema.isNullable ? [...choices, null] : choices;
  const words = (each) =>
    ({ true: "yes", false: "no", null: "(none)" })[JSON.stringify(each)] ??
    (each.rawJSON || String(each));
  const chosen = all.findIndex(
    (each) => "default" in schema && JSON.stringify(each) === JSON.stringify(schema.default),
  );
  const options = all.map((each, index) =>
    make("option", { value: index, selected: index === chosen }, words(each)),
  );
  const input = make(
    "select",
    { required: isRequired },
    chosen < 0 && make("option", { value: "" }),
    ...options,
  );
  return labelled(name, input, () => (input.value === "" ? undefined : all[input.value]));
}

// An empty box is empty text, unless the type takes null or has a default that we can't show.
function text(name, schema, isRequired) {
  const input = make("textarea", { rows: 1, placeholder: FORMATS[schema.format] });
  input.value = schema.default ?? "";
  const shownDefault = input.value;
  const empty = schema.isNullable ? null : isRequired || "default" in schema ? "" : undefined;
  return labelled(name, input, () => {
    if (schema.default != null && input.value === shownDefault) return schema.default; // with its own line ends
    return input.value === "" ? empty : input.value;
  });
}

function number(name, schema, typed) {
  if (!NUMBERS[schema.type].test(typed))
    throw new Error(`${name} must be a ${schema.type === "integer" ? "whole " : ""}number.`);
  return JSON.rawJSON(schema.type === "integer" ? BigInt(typed).toString() : String(Number(typed)));
}

function typedValue(name, schema, isRequired) {
  const isNumber = schema.type in NUMBERS;
  const required = !schema.isNullable && (isRequired || "default" in schema);
  const input = isNumber
    ? make("input", { inputmode: schema.minimum >= 0 && "decimal", required })
    : make("textarea", { rows: 1, required, placeholder: HINTS[schema.type] ?? "JSON" });
  if (schema.default != null) input.value = JSON.stringify(schema.default);
  return labelled(name, input, () => {
    const typed = input.value.trim();
    if (typed === "") return schema.isNullable ? null : undefined;
    return isNumber ? number(name, schema, typed) : parseOrExplain(typed, name);
  });
}

function group(name, schema, root) {
  const parts = Object.entries(schema.properties).map(([key, part]) => {
    const given =
      schema.default && key in schema.default ? { ...part, default: schema.default[key] } : part;
    const title = key.replaceAll("_", " ").replace(/^./, (letter) => letter.toUpperCase());
    return [key, field(part.title ?? title, given, root, schema.required?.includes(key) ?? false)];
  });
  return {
    element: make(
      "fieldset",
      {},
      make("legend", {}, name),
      ...parts.map(([, part]) => part.element),
    ),
    read: () => Object.fromEntries(parts.map(([key, part]) => [key, part.read()])),
  };
}

// An object that may be left out is typed as JSON, which also ends the descent into a type that holds itself.
export function field(name, given, root, isRequired = true) {
  const schema = resolved(given, root);
  const choices =
    schema.enum ??
    ("const" in schema ? [schema.const] : schema.type === "boolean" && [true, false]);
  if (choices) return choice(name, schema, choices, isRequired);
  if (schema.properties && !schema.isNullable && (isRequired || schema.default))
    return group(name, schema, root);
  return schema.type === "string"
    ? text(name, schema, isRequired)
    : typedValue(name, schema, isRequired);
}

// For a value whose type nobody has told us: text as text, and the rest as JSON.
export function editor(name, value) {
  if (typeof value === "string") return text(name, { default: value }, true);
  const input = make("textarea", { rows: 1, required: true, class: "code" });
  input.value = JSON.stringify(value, null, 2);
  return labelled(name, input, () => parseOrExplain(input.value, name));
}
