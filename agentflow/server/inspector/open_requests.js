// The cards of one run's open requests, below its conversation.
import { settle } from "./actions.js";
import { make } from "./dom.js";
import { count } from "./format.js";
import { loadRequest, RequestCard } from "./request_card.js";
import { address } from "./state.js";

const LINGER_TIME = 4000; // milliseconds for which a closed card says what became of it

export class OpenRequests {
  #cards = new Map();
  #seen = new Set();
  #list = make("div");
  #more = make("a", { href: address("inbox"), hidden: true });
  element = make("div", { class: "requests" }, this.#list, this.#more);

  // `onLost` is for when a card that held the keyboard's focus has gone.
  constructor(runId, onAnswered, onLost) {
    Object.assign(this, { runId, onAnswered, onLost });
  }

  // A form that is being filled in stays as it is.
  async show({ requests, request_count: total }) {
    const open = new Set(requests.map((request) => request.id));
    for (const [id, card] of this.#cards) if (!open.has(id)) this.#retire(id, card);
    Object.assign(this.#more, {
      hidden: total <= open.size,
      textContent: `The inbox has all ${count(total, "request")}.`,
    });
    for (const id of [...open].filter((each) => !this.#seen.has(each))) {
      const request = await loadRequest(this.runId, id).catch((error) =>
        error.status === 404 ? null : Promise.reject(error),
      );
      this.#seen.add(id);
      if (!request) continue;
      this.#cards.set(id, new RequestCard(this.runId, request, this.onAnswered));
      this.#list.append(this.#cards.get(id).element);
      settle(this.#list);
    }
  }

  #retire(id, card) {
    card.close();
    this.#cards.delete(id);
    setTimeout(() => {
      if (card.element.contains(document.activeElement)) this.onLost();
      card.element.remove();
      settle(this.#list);
    }, LINGER_TIME);
  }
}
