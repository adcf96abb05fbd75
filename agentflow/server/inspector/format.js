// Times, counts and names as people read them.
import { make } from "./dom.js";

export const STATUS_WORDS = {
  running: "running",
  pending_requests: "waiting",
  sleeping: "sleeping",
  idle: "idle",
  failed: "failed",
  cancelled: "cancelled",
  halted: "halted",
};
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];

export const count = (number, thing) =>
  `${number.toLocaleString("en")} ${thing}${number === 1 ? "" : "s"}`;

export const cost = (dollars) => (dollars == null ? "" : `$${dollars.toFixed(4)}`);

export const listed = (...parts) => parts.filter(Boolean).join(" · ");

export const tokens = ({ input_tokens, output_tokens }) =>
  `${count(input_tokens, "token")} in, ${output_tokens} out`;

// A node inside a nested workflow goes by its own name, and one in a map's item keeps its number.
export const ownName = (path) => path.split("/").at(-1) + (/\[\d+\](?=\/)/.exec(path)?.[0] ?? "");

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const [unit, length] = UNITS.find(([, length]) => seconds >= length);
  return count(Math.round(seconds / length), unit);
}

function fromNow(moment) {
  const seconds = (new Date(moment) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? UNITS.at(-1);
  return new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(
    Math.round(seconds / length),
    unit,
  );
}

export const time = (moment) =>
  make("time", { datetime: moment, title: new Date(moment).toLocaleString() }, fromNow(moment));

export function refreshTimes() {
  for (const element of document.querySelectorAll("time"))
    element.textContent = fromNow(element.dateTime);
}

export const statusBadge = (status) =>
  make("span", { class: `status ${status}` }, STATUS_WORDS[status] ?? "starting");
