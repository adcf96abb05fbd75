// Calls to the server. Paths are relative, so that it works wherever it is mounted.
import { parseReply } from "./json.js";
import { state, update } from "./state.js";

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const runPath = (id) => `runs/${encodeURIComponent(id)}`;

async function request(path, options, parse = parseReply) {
  const headers = {
    ...options.headers,
    ...(state.token && { Authorization: `Bearer ${state.token}` }),
  };
  let response, text;
  try {
    response = await fetch(path, { ...options, headers });
    text = await response.text();
  } catch {
    throw new ApiError(0, "The server can't be reached.");
  }
  if (response.ok) return parse(text);
  if (response.status === 401 && state.caller) update({ caller: null });
  const isOurs = response.headers.get("Content-Type") === "application/json";
  throw new ApiError(
    response.status,
    (isOurs && JSON.parse(text).error?.message) || `HTTP ${response.status}`,
  );
}

export function get(path, query = {}, parse = undefined) {
  const pairs = Array.isArray(query) ? query : Object.entries(query);
  const given = new URLSearchParams(pairs.filter(([, value]) => value != null && value !== ""));
  return request(`${path}?${given}`, {}, parse);
}

// With a `key`, the server takes the same request only once.
export function post(path, body = {}, key = undefined) {
  const headers = { "Content-Type": "application/json", ...(key && { "Idempotency-Key": key }) };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

export const newKey = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(3)), (each) =>
    each.toString(16).padStart(8, "0"),
  ).join("");
