// A pane that keeps one run's feed up to date, and stays at its end unless a reader scrolls away.
import { action, button } from "./actions.js";
import { get } from "./api.js";
import { faint, make } from "./dom.js";
import { Feed } from "./feed.js";

const FIRST_PORTION = 300; // events

export class Conversation {
  #last = FIRST_PORTION;
  #cursor = "";
  #isAtEnd = true;
  #turn = Promise.resolve();
  #logged;
  #unlogged;
  #content = make("div");
  #empty = faint("Nothing has been said yet.");
  #earlier = button(
    "Show earlier",
    action(() => this.#showEarlier()),
    { class: "small", hidden: true },
  );

  // `onEvent` hears of each event. Those until the time `since` are left out.
  constructor(runId, agents, { label = "Conversation", since = 0, onEvent = () => {} } = {}) {
    Object.assign(this, { runId, agents, since, onEvent });
    const onscroll = () => {
      const { scrollHeight, scrollTop, clientHeight } = this.element;
      this.#isAtEnd = scrollHeight - scrollTop - clientHeight < 60;
    };
    this.element = make(
      "div",
      { class: "feed", role: "log", "aria-label": label, tabindex: 0, onscroll },
      this.#earlier,
      this.#content,
    );
    const resizing = new ResizeObserver(
      () => this.#isAtEnd && this.element.scrollTo(0, this.element.scrollHeight),
    );
    for (const each of [this.#content, this.element]) resizing.observe(each);
  }

  // Gives whether the run has changed. Calls take turns, since each goes on from the last.
  refresh() {
    this.#turn = this.#turn.catch(() => {}).then(() => this.#refresh());
    return this.#turn;
  }

  async #refresh() {
    const [cursor, last] = [this.#cursor, this.#last];
    const news = await get("feed", { run_id: this.runId, cursor, last, since: this.since });
    if (last !== this.#last) return true;
    if (cursor && news.has_earlier && news.events.length) {
      this.#cursor = ""; // or what was left out would be a hole in the middle
      return this.#refresh();
    }
    if (!cursor) this.#logged = new Feed(this.agents);
    if (!cursor || news.has_earlier) this.#earlier.hidden = !news.has_earlier;
    this.#cursor = news.cursor;
    this.#show(this.#logged, news.events);
    if (news.unlogged) {
      this.#unlogged = new Feed(this.agents, this.#logged);
      this.#show(this.#unlogged, news.unlogged);
    }
    if (cursor === news.cursor) return false;
    if (this.#content.firstChild !== this.#logged.element)
      this.#content.replaceChildren(this.#logged.element, "", this.#empty);
    this.#content.childNodes[1].replaceWith(this.#unlogged.element);
    this.#empty.hidden = Boolean(
      this.#logged.element.textContent || this.#unlogged.element.textContent,
    );
    return true;
  }

  #show(feed, events) {
    for (const event of events) {
      try {
        feed.show(event);
      } catch {
        feed.showAsData(event); // a user's own event may have the name of one of ours
      }
      this.onEvent(event);
    }
  }

  async #showEarlier() {
    [this.#last, this.#cursor, this.#isAtEnd] = [Math.min(this.#last * 4, 100_000), "", false];
    await this.refresh();
    this.element.focus();
  }
}
