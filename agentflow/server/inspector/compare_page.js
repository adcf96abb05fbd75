// A fork beside its origin, from where they part.
import { Conversation } from "./conversation.js";
import { faint, fill, keepingFocus, make } from "./dom.js";
import { statusBadge } from "./format.js";
import { poll } from "./polling.js";
import { usageOf } from "./run_header.js";
import { agentsOf, loadRun, pauseFor } from "./run_page.js";
import { differences, loadSnapshot } from "./snapshot.js";
import { address } from "./state.js";

function column(label, id, fork, edits, signal) {
  const since = new Date(fork.forked_at.time) / 1000 + 0.001;
  const conversation = new Conversation(id, agentsOf(fork), { label, since });
  const head = make("div", { class: "row" });
  const element = make(
    "div",
    { class: "card talk" },
    head,
    edits.length > 0 && make("div", { class: "edits" }, ...edits),
    conversation.element,
  );
  let run;
  poll(signal, async () => {
    try {
      if ((await conversation.refresh()) || run?.status !== "idle") run = await loadRun(id);
    } catch (error) {
      if (error.status !== 404) throw error;
      fill(element, faint(`${label} has been deleted.`));
      return 60_000;
    }
    const link = make(
      "a",
      { href: address("run", id) },
      run.request_count ? "Open it to answer" : "Open it",
    );
    keepingFocus(head, () =>
      fill(
        head,
        make("h2", {}, label),
        statusBadge(run.status),
        link,
        make("span", { class: "faint" }, usageOf(run)),
      ),
    );
    return pauseFor(run);
  });
  return element;
}

export async function showComparison(page, { id }, signal) {
  const fork = await loadRun(id);
  if (!fork.forked_at)
    throw new Error("That run is no fork, so there is nothing to compare it with.");
  const snapshots = [fork.forked_from, fork.id].map((each) =>
    loadSnapshot(each, fork.forked_at.id),
  );
  const [before, after] = await Promise.all(snapshots).catch(() => []); // the original may be gone
  if (signal.aborted) return;
  const edits = (own, other) => (own ? differences(own, other) : []);
  const title = make(
    "h1",
    { tabindex: -1 },
    `${fork.title || fork.id}, after step ${fork.forked_at.step}`,
  );
  const columns = [
    column("The original", fork.forked_from, fork, edits(before, after), signal),
    column("The fork", fork.id, fork, edits(after, before), signal),
  ];
  fill(page, make("div", { class: "run" }, make("div", {}, title), ...columns));
}
