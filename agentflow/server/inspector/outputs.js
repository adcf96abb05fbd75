// A run's outputs, and the plans of its manager, as a person would read them.
import { faint, inPortions, make } from "./dom.js";
import { saveButton } from "./files.js";
import { count, ownName } from "./format.js";
import { isObject, shown } from "./json.js";
import { markdown } from "./markdown.js";
import { attachments, speech } from "./message.js";

const LONGEST_SHOWN = 20_000; // characters

function segmentRow({ source, text, passed, problems, reason, line }) {
  const why = problems?.length ? problems : [reason].filter(Boolean);
  return make(
    "tr",
    { class: !passed && "failed" },
    make("td", {}, String(line ?? "")),
    make("td", {}, source),
    make(
      "td",
      {},
      text,
      !passed && make("ul", { class: "error" }, ...why.map((each) => make("li", {}, each))),
    ),
  );
}

function translation({ segments }) {
  const failed = segments.filter((each) => !each.passed);
  const body = make("tbody");
  const head = make("tr", {}, ...["Line", "Source", "Result"].map((name) => make("th", {}, name)));
  const more = inPortions(body, [...failed, ...segments.filter((each) => each.passed)], segmentRow);
  const order =
    failed.length && failed.length < segments.length ? " Those that did not are first." : "";
  const outcome = faint(
    `${segments.length - failed.length} of ${count(segments.length, "segment")} passed.${order}`,
  );
  return [outcome, make("table", { class: "segments" }, make("thead", {}, head), body), more];
}

const isTranslation = (data) =>
  Array.isArray(data?.segments) &&
  data.segments.length > 0 &&
  data.segments.every(
    (each) =>
      typeof each?.source === "string" &&
      typeof each.text === "string" &&
      typeof each.passed === "boolean",
  );

const isFile = (data) =>
  isObject(data) &&
  ["data media_type name", "url"].includes(Object.keys(data).sort().join(" ")) &&
  (typeof data.data === "string" || /^data:/.test(data.url));

function body(text, data) {
  if (isFile(data)) return attachments([data]);
  if (isTranslation(data)) return translation(data);
  const whole = typeof data === "string" || !/^[[{]/.test(text) ? text : shown(data);
  if (whole.length > LONGEST_SHOWN)
    return [
      make("pre", {}, `${whole.slice(0, LONGEST_SHOWN)}…`),
      faint("Save it to read the rest."),
    ];
  return [typeof data === "string" ? markdown(text) : make("pre", {}, whole)];
}

export function saveOutput(text, data = text) {
  const isDocument = typeof data?.text === "string" && typeof data.name === "string";
  if (isDocument) return saveButton("Save output", data.name || "output.txt", () => data.text);
  return typeof data === "string"
    ? saveButton("Save output", "output.md", () => data)
    : saveButton("Save output", "output.json", () => shown(data));
}

export function output({ text, data, intermediate, executor_id }) {
  const title = intermediate ? `from ${ownName(executor_id)}` : "output";
  return speech("output", title, ...body(text, data), !isFile(data) && saveOutput(text, data));
}

export const plan = ({ facts, plan }, isNew = true) =>
  speech(
    "plan",
    isNew ? "The plan" : "A new plan",
    markdown(plan),
    make("details", {}, make("summary", {}, "Facts"), markdown(facts)),
  );

export function progress(ledger, rounds) {
  const trouble = ledger.is_in_loop
    ? "The team is going in circles. "
    : ledger.is_progress_being_made
      ? ""
      : "No progress. ";
  const next = ledger.is_request_satisfied
    ? "The task is done."
    : `${trouble}Next is ${ledger.next_speaker}: ${ledger.instruction}`;
  return speech(
    "plan",
    rounds === undefined ? "Progress" : `Progress after ${count(rounds, "round")}`,
    markdown(next),
  );
}

// A typed reply is JSON, which reads better laid out.
export function typedReply(text) {
  let fields;
  try {
    fields = /^\s*\{/.test(text) && JSON.parse(text);
  } catch {
    return null;
  }
  if (!isObject(fields)) return null;
  return "is_request_satisfied" in fields ? progress(fields) : make("pre", {}, text);
}

// A map's progress, with the items that failed.
export class MapProgress {
  #bar = make("progress");
  #words = make("span");
  #failures = make("ul", { class: "error" });

  constructor(name) {
    this.#bar.setAttribute("aria-label", `Items of ${name}`);
    this.element = speech(
      "map",
      `${name}, for each item`,
      make("p", {}, this.#bar, this.#words),
      this.#failures,
    );
  }

  show({ done, failed, total }) {
    Object.assign(this.#bar, { max: total || 1, value: done + failed });
    this.#words.textContent = ` ${done.toLocaleString("en")} of ${count(total, "item")} done${failed ? `, ${failed} failed` : ""}`;
  }

  addFailure(index, cause) {
    this.#failures.append(make("li", {}, `Item ${index} failed${cause ? `: ${cause}` : "."}`));
  }
}
