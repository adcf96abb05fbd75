// A run's state after a step, and what that step changed.
import { get, runPath } from "./api.js";
import { faint, folded, make } from "./dom.js";
import { isObject, parseExactly, shown } from "./json.js";
import { value } from "./message.js";

export const loadSnapshot = (runId, checkpoint) =>
  get(`${runPath(runId)}/checkpoints/${checkpoint}/snapshot`, {}, parseExactly);

// A stored value without its marks of type, and a message as its words.
export function readable(stored) {
  if (Array.isArray(stored)) return stored.map(readable);
  if (!isObject(stored)) return stored;
  if ("$message" in stored) {
    const parts = [...stored.contents, ...(stored.quotes?.contents ?? [])];
    return `${stored.author ?? stored.role}: ${parts.map((part) => (isObject(part) ? JSON.stringify(readable(part)) : part)).join(" ")}`;
  }
  const fields = Object.entries(stored).filter(([name]) => !["$type", "$unset"].includes(name));
  if (Array.isArray(stored.$dict)) {
    const flat = readable(stored.$dict);
    return Object.fromEntries(flat.flatMap((key, n) => (n % 2 ? [] : [[shown(key), flat[n + 1]]])));
  }
  if (fields.length === 1 && fields[0][0].startsWith("$")) return readable(fields[0][1]);
  return Object.fromEntries(fields.map(([name, each]) => [name, readable(each)]));
}

function flat({ fields, state }) {
  const groups = [...Object.entries(fields), ...Object.entries(state)];
  return new Map(
    groups.flatMap(([owner, own]) =>
      Object.entries(own).map(([name, each]) => [`${owner}.${name}`, readable(each)]),
    ),
  );
}

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// The library's own fields are mostly empty, and say nothing then.
const isTelling = (name, each) => !/\._\w+$/.test(name) || (each && shown(each).length > 2);

function change(name, before, after) {
  if (after === undefined) return make("p", {}, `${name} is gone`);
  const isLonger =
    Array.isArray(before) && Array.isArray(after) && isSame(before, after.slice(0, before.length));
  if (isLonger) return value(`${name} gains`, after.slice(before.length));
  if (before === undefined) return value(`${name} is`, after);
  return make("div", {}, value(`${name} was`, before), value(`${name} is`, after));
}

// The messages and state of one snapshot that are not so in another.
export function differences(snapshot, other) {
  const all = (each) =>
    new Map([
      ...flat(each),
      ...Object.entries(each.mail).map(([node, mail]) => [`For ${node}`, readable(mail)]),
    ]);
  const others = all(other);
  return [...all(snapshot)]
    .filter(([name, each]) => !isSame(each, others.get(name)))
    .map(([name, each]) => value(name, each));
}

export async function stateAt(runId, { checkpoint, previous }) {
  const [now, earlier] = await Promise.all(
    [checkpoint, previous].map((id) => id !== null && loadSnapshot(runId, id)),
  );
  const [after, before] = [flat(now), earlier ? flat(earlier) : new Map()];
  const changed = [...new Set([...before.keys(), ...after.keys()])].filter(
    (name) =>
      !isSame(before.get(name), after.get(name)) &&
      (before.has(name) || isTelling(name, after.get(name))),
  );
  const mail = Object.entries(now.mail).flatMap(([node, messages]) =>
    messages.map((each) => value(`For ${node}`, readable(each))),
  );
  const all = () =>
    [...after]
      .filter(([name, each]) => isTelling(name, each))
      .map(([name, each]) => value(name, each));
  return [
    make("h3", {}, "What changed"),
    ...(changed.length
      ? changed.map((name) => change(name, before.get(name), after.get(name)))
      : [faint("No state.")]),
    make("h3", {}, "Messages for the next step"),
    ...(mail.length ? mail : [faint("None.")]),
    after.size > 0 && folded("All state", all),
  ];
}
