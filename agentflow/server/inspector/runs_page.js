// The stored runs, newest first. The search, the filters and the page are in the address.
import { form } from "./actions.js";
import { get } from "./api.js";
import { faint, fill, keepingFocus, make } from "./dom.js";
import { cost, STATUS_WORDS, statusBadge, time } from "./format.js";
import { poll } from "./polling.js";
import { address, go, state } from "./state.js";

const PAGE = 50;
const COLUMNS = ["Run", "Workflow", "Status", "Started", "Last change", "Tokens", "Cost"];

function filters(query) {
  const select = (name, choices) =>
    make(
      "select",
      { name, onchange: () => apply() },
      ...[["", "Any"], ...choices].map(([value, words]) =>
        make("option", { value, selected: value === query.get(name) }, words),
      ),
    );
  const apply = () => go("runs", "", new FormData(element));
  const element = form(
    apply,
    { class: "row filters", role: "search" },
    make(
      "label",
      {},
      "Search",
      make("input", {
        type: "search",
        name: "search",
        value: query.get("search"),
        placeholder: "A title or an id",
      }),
    ),
    make(
      "label",
      {},
      "Workflow",
      select(
        "workflow",
        [...state.workflows.keys()].map((name) => [name, name]),
      ),
    ),
    make("label", {}, "Status", select("status", Object.entries(STATUS_WORDS))),
    make(
      "label",
      {},
      "Metadata",
      make("input", {
        name: "metadata",
        value: query.get("metadata"),
        placeholder: "user=u7, plan=gold",
        pattern: ".*=.*",
      }),
    ),
    make("button", { name: "find" }, "Find"),
  );
  return element;
}

function row(run) {
  const origin =
    run.forked_from &&
    make(
      "span",
      {},
      ", a fork of ",
      make("a", { href: address("run", run.forked_from) }, run.forked_from),
    );
  const name = [
    make("a", { href: address("run", run.id) }, run.title || run.id),
    make("div", { class: "faint" }, run.id, origin),
  ];
  const cells = [
    run.workflow,
    statusBadge(run.status),
    time(run.created),
    time(run.time),
    run.tokens ? run.tokens.toLocaleString("en") : "",
    cost(run.cost),
  ];
  return make(
    "tr",
    {},
    make("td", {}, ...name),
    ...cells.map((cell, n) => make("td", { "data-label": COLUMNS[n + 1] }, cell)),
  );
}

function table({ runs, next }, query) {
  const page = (before) => address("runs", "", { ...Object.fromEntries(query), before });
  const head = make("thead", {}, make("tr", {}, ...COLUMNS.map((name) => make("th", {}, name))));
  return [
    runs.length
      ? make("table", { class: "runs" }, head, make("tbody", {}, ...runs.map(row)))
      : faint(query.size ? "No run matches." : "There are no runs yet."),
    make(
      "p",
      { class: "row" },
      query.has("before") && make("a", { href: page("") }, "Newest runs"),
      next && make("a", { href: page(next) }, "Older runs"),
    ),
  ];
}

export function showRuns(page, { query }, signal) {
  const list = make("div", { class: "card" });
  fill(page, make("h1", { tabindex: -1 }, "Runs"), filters(query), list);
  const pairs = (query.get("metadata") ?? "")
    .split(/,\s*(?=[^,=]+=)/)
    .map((pair) => ["metadata", pair.trim()]);
  const asked = [
    ...["search", "workflow", "status", "before"].map((name) => [name, query.get(name)]),
    ...pairs,
    ["limit", PAGE],
  ];
  let drawn = "";
  poll(signal, async () => {
    const found = await get("runs", asked);
    if (JSON.stringify(found) !== drawn)
      keepingFocus(list, () => fill(list, ...table(found, query)));
    drawn = JSON.stringify(found);
    return query.has("search") ? 10_000 : 2000; // a search looks at one run after another
  });
}
