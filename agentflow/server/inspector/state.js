// The one place for what the page knows. The address holds what is open, and the rest is here.

const listeners = new Set();

export const state = {
  token: sessionStorage.getItem("token") ?? "",
  caller: null, // null until the server has let us in
  workflows: new Map(),
  problem: null, // of the last action
  outage: null, // of the last look at the server, which a later one clears
};

export function update(changes) {
  Object.assign(state, changes);
  if ("token" in changes) sessionStorage.setItem("token", state.token);
  for (const listener of listeners) listener(changes);
}

export const subscribe = (listener) => listeners.add(listener);

// A bare "#ID" is a run's address too.
export function route() {
  const hash = location.hash.slice(1) || "/runs";
  const [path, query] = (hash.startsWith("/") ? hash : `/run/${hash}`).split("?");
  const [, page, id = ""] = path.split("/");
  return { page, id: decodeURIComponent(id), query: new URLSearchParams(query) };
}

export function address(page, id = "", query = {}) {
  const given = new URLSearchParams([...new URLSearchParams(query)].filter(([, value]) => value));
  return `#/${page}${id && `/${encodeURIComponent(id)}`}${given.size ? `?${given}` : ""}`;
}

export function go(...where) {
  location.hash = address(...where);
}

// For a change within the open page, which stays as it is.
export function keepInAddress(changes) {
  const { page, id, query } = route();
  history.replaceState(null, "", address(page, id, { ...Object.fromEntries(query), ...changes }));
}
