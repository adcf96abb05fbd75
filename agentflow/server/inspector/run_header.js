// A run's title, status, cost and origin, with the buttons that stop it and set it going.
import { action, button } from "./actions.js";
import { post, runPath } from "./api.js";
import { fill, keepingFocus, make } from "./dom.js";
import { cost, count, listed, statusBadge, time } from "./format.js";
import { address } from "./state.js";

const CAN_CANCEL = ["running", "pending_requests", "sleeping"];
const CAN_RESUME = ["failed", "halted", "cancelled"];

export const usageOf = ({ usage }) =>
  listed(
    count(usage.model_calls, "model call"),
    count(usage.input_tokens + usage.output_tokens, "token"),
    cost(usage.cost),
  );

function origin({ id, forked_from, forked_at }) {
  return make(
    "span",
    {},
    " · forked from ",
    make("a", { href: address("run", forked_from) }, forked_from),
    forked_at && ` after step ${forked_at.step} · `,
    forked_at && make("a", { href: address("compare", id) }, "Compare"),
  );
}

export class RunHeader {
  #title = make("h1", { tabindex: -1 });
  #status = make("span", { role: "status" });
  #about = make("p", { class: "faint" });
  #failure = make("p", { class: "banner", role: "alert", hidden: true });

  constructor(runId, onActed) {
    const act = action(async (verb) => {
      await post(`${runPath(runId)}/${verb}`);
      this.#title.focus();
      onActed();
    });
    this.cancel = button("Cancel", () => act("cancel"), { hidden: true });
    this.resume = button("Resume", () => act("resume"), { hidden: true });
    this.element = make(
      "div",
      {},
      make("div", { class: "row" }, this.#title, this.#status, this.cancel, this.resume),
      this.#about,
      this.#failure,
    );
  }

  show(run) {
    this.#title.textContent = run.title || run.id;
    if (!this.#status.querySelector(`.${run.status}`)) fill(this.#status, statusBadge(run.status));
    const tags = Object.entries(run.metadata).map((pair) => pair.join("="));
    keepingFocus(this.#about, () =>
      fill(
        this.#about,
        `${listed(run.workflow, run.id, ...tags, usageOf(run))} · started `,
        time(run.created),
        ...(run.wakes_at && run.status !== "cancelled" ? [" · wakes ", time(run.wakes_at)] : []),
        run.forked_from && origin(run),
      ),
    );
    const failure = run.status === "failed" ? (run.error ?? "The run failed.") : "";
    if (this.#failure.textContent !== failure)
      Object.assign(this.#failure, { hidden: !failure, textContent: failure });
    this.cancel.hidden = !CAN_CANCEL.includes(run.status);
    this.resume.hidden = !CAN_RESUME.includes(run.status);
  }
}
