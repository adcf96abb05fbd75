// Every open request, of all runs. A card never moves: new ones go last, and closed ones stay.
import { button, settle } from "./actions.js";
import { get } from "./api.js";
import { faint, fill, make } from "./dom.js";
import { Feed } from "./feed.js";
import { listed, time } from "./format.js";
import { poll } from "./polling.js";
import { loadRequest, RequestCard } from "./request_card.js";
import { address, keepInAddress } from "./state.js";

const PORTION = 20;

function cardFor(summary, request, onAnswered) {
  const feed = new Feed();
  for (const event of request.events) feed.show(event);
  const link = make("a", { href: address("run", summary.run_id) }, request.title || summary.run_id);
  const about = make(
    "p",
    { class: "faint" },
    link,
    ` · ${listed(request.workflow, summary.run_id, request.forked_from && `a fork of ${request.forked_from}`)} · asked `,
    time(summary.time),
  );
  const isCancelled = request.status === "cancelled";
  const note =
    isCancelled &&
    make("p", { class: "warning" }, "Its run was cancelled. Resume that before you answer.");
  const context = make(
    "div",
    { class: "context", tabindex: 0, role: "group", "aria-label": "The conversation so far" },
    feed.element,
  );
  const card = new RequestCard(
    summary.run_id,
    request,
    onAnswered,
    about,
    note,
    request.events.length > 0 && context,
  );
  return Object.assign(card, { asked: new Date(summary.time), context });
}

export function showInbox(page, { query }, signal) {
  let limit = Number(query.get("limit")) || PORTION;
  const cards = new Map();
  const list = make("div", { class: "inbox" });
  const empty = make("div", { hidden: true }, faint("Nothing waits for an answer."));
  const more = button(
    "Show older requests",
    () => {
      limit += PORTION;
      keepInAddress({ limit });
      hurry();
    },
    { hidden: true },
  );
  fill(page, make("h1", { tabindex: -1 }, "Inbox"), empty, list, more);

  const add = async (summary) => {
    const request = await loadRequest(summary.run_id, summary.id).catch((error) => error);
    if (request.status === 0 || request.status === 503) throw request;
    if (request.status === 404) return;
    const card =
      request instanceof Error
        ? unreadable(summary, request)
        : cardFor(summary, request, () => hurry());
    cards.set(summary.id, card);
    list.append(card.element);
    card.context?.scrollTo(0, card.context.scrollHeight);
    settle(card.element);
  };
  const hurry = poll(signal, async () => {
    const { requests } = await get("requests", { limit: limit + 1 });
    const open = new Set(requests.map((each) => each.id));
    const oldest = requests.length > limit ? new Date(requests.at(-1).time) : -Infinity;
    for (const [id, card] of cards) if (!open.has(id) && card.asked > oldest) card.close();
    for (const summary of requests.slice(0, limit))
      if (!(signal.aborted || cards.has(summary.id))) await add(summary);
    [empty.hidden, more.hidden] = [cards.size > 0, requests.length <= limit];
    return 2000;
  });
}

function unreadable(summary, error) {
  const link = make("a", { href: address("run", summary.run_id) }, summary.preview);
  return {
    element: make("div", { class: "request" }, link, make("p", { class: "error" }, error.message)),
  };
}
