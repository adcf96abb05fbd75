// The parts of a message: words, reasoning, images, files, citations, calls and results.
import { folded, make } from "./dom.js";
import { fromBase64, saveButton } from "./files.js";
import { shown } from "./json.js";
import { markdown } from "./markdown.js";

const LONGEST_INLINE = 200; // characters

export const textOf = (message) =>
  message.contents
    .filter(isText)
    .map((part) => part.text)
    .join("\n");

const isText = (part) => "text" in part && Object.keys(part).length === 1;

function link(url, label) {
  const isSafe = /^https?:\/\//i.test(url);
  return isSafe
    ? make("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, label)
    : make("span", {}, label);
}

// An image at an address is only a link, since loading it would tell that host who is looking.
function attachment(part) {
  if ("media_type" in part)
    return make(
      "p",
      {},
      saveButton(`Save ${part.name}`, part.name, () => fromBase64(part.data)),
    );
  if ("title" in part)
    return make(
      "p",
      { class: "citation" },
      "Source: ",
      link(part.url, part.title || part.url),
      part.text && make("q", {}, part.text),
    );
  if (!("url" in part)) return null;
  return part.url.startsWith("data:image/")
    ? make("img", { src: part.url, alt: "An attached image" })
    : make("p", {}, link(part.url, `Image at ${part.url}`));
}

export const attachments = (parts) => parts.map(attachment).filter(Boolean);

export function value(title, content) {
  const text = typeof content === "string" ? content : JSON.stringify(content);
  if (text.length <= LONGEST_INLINE && !text.includes("\n"))
    return make("p", {}, `${title}: `, make("code", {}, text));
  return folded(title, () => make("pre", {}, shown(content)));
}

export const reasoning = (content) =>
  make("details", { class: "reasoning" }, make("summary", {}, "Reasoning"), content);

export const toolCall = (author, call) =>
  make(
    "div",
    { class: "tool" },
    value(`${author} calls ${call.name}`, call.malformed ?? call.arguments),
  );

export const toolResult = (name, result) =>
  make(
    "div",
    { class: `tool${result.is_error ? " error" : ""}` },
    value(`${name} ${result.is_error ? "gives an error" : "returns"}`, result.text),
    ...attachments(result.media ?? []),
  );

export const speech = (kind, speaker, ...content) =>
  make("div", { class: `speech ${kind}` }, make("b", {}, speaker), ...content);

// With nothing formatted or left out, as a model gets it.
export function exactMessage(message) {
  const speaker = message.role + (message.author_name ? ` (${message.author_name})` : "");
  const parts = message.contents.map((part) => {
    if ("reasoning" in part) return reasoning(make("pre", {}, part.reasoning));
    if ("call_id" in part) return toolResult("A tool", part);
    if ("arguments" in part) return toolCall("It", part);
    return isText(part) ? make("pre", {}, part.text) : attachment(part);
  });
  return speech(message.role, speaker, ...parts);
}

export const userSpeech = (text, media = [], author = "") =>
  speech("user", author ? `user (${author})` : "user", markdown(text), ...attachments(media));
