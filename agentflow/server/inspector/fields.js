// Inputs for a JSON schema. Each reads as what the person gave, or as undefined if they gave nothing.
import { make } from "./dom.js";
import { parseOrExplain } from "./json.js";

const HINTS = { array: "A JSON list: [ … ]", object: "A JSON object: { … }" };
const FORMATS = { date: "2026-01-31", "date-time": "2026-01-31T09:30:00Z", time: "09:30:00" };
const NUMBERS = { integer: /^[+-]?\d+$/, number: /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i };

// The members of a union. A number or text, as a decimal is, takes one box.
export function alternatives(schema) {
  const all = schema.anyOf ?? [schema];
  const either = all.filter((each) => ["number", "string"].includes(each.type));
  if (new Set(either.map((each) => each.type)).size < 2) return all;
  return [{ type: "string", orNumber: true }, ...all.filter((each) => !either.includes(each))];
}

// Follows a reference, and reads "this or null" as this, with `isNullable`.
export function resolved(schema, root) {
  const { $ref, anyOf, ...rest } = schema;
  if ($ref) return { ...root.$defs[$ref.split("/").pop()], ...rest };
  const others = anyOf ? alternatives(schema).filter((each) => each.type !== "null") : [];
  const isNullable = anyOf?.some((each) => each.type === "null");
  return others.length === 1 ? { ...resolved(others[0], root), ...rest, isNullable } : schema;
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

// What an empty box gives. A default that we can't show, as one from a factory, is left to apply.
function blank(schema, isRequired, otherwise) {
  if (!isRequired && !("default" in schema)) return undefined;
  return schema.isNullable ? null : otherwise;
}

function text(name, schema, isRequired) {
  const empty = blank(schema, isRequired, "");
  const placeholder = FORMATS[schema.format];
  const input = make("textarea", { rows: 1, placeholder, required: !!placeholder && empty === "" });
  input.value = schema.default ?? "";
  const shownDefault = input.value;
  return labelled(name, input, () => {
    if (schema.default != null && input.value === shownDefault) return schema.default; // with its own line ends
    const isExact = schema.orNumber && JSON.stringify(Number(input.value)) === input.value;
    return input.value === "" ? empty : isExact ? Number(input.value) : input.value;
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
    if (typed === "") return blank(schema, isRequired, undefined);
    return isNumber ? number(name, schema, typed) : parseOrExplain(typed, name);
  });
}

function group(name, schema, root) {
  const parts = Object.entries(schema.properties).map(([key, part]) => {
    const given =
      schema.default && key in schema.default ? { ...part, default: schema.default[key] } : part;
    const title = key.replaceAll("_", " ").replace(/^./, (letter) => letter.toUpperCase());
    const made = field(part.title ?? title, given, root, schema.required?.includes(key) ?? false);
    if (part.description) made.element.append(make("small", { class: "faint" }, part.description));
    return [key, made];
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
  if (typeof value === "boolean") return choice(name, { default: value }, [true, false], true);
  const input = make("textarea", { rows: 1, required: true, class: "code" });
  input.value = JSON.stringify(value, null, 2);
  const isWords = () =>
    value === null && !/^\s*([[{"]|(null|true|false|-?[\d.]+)\s*$)/.test(input.value);
  return labelled(name, input, () => (isWords() ? input.value : parseOrExplain(input.value, name)));
}
