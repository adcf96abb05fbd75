// One open request, with the ways to answer it. A card answers that request and no other.
import { action, button, errorLine, form, submitButton } from "./actions.js";
import { get, post, runPath } from "./api.js";
import { faint, fill, make } from "./dom.js";
import { alternatives, editor, field, resolved } from "./fields.js";
import { ownName, time } from "./format.js";
import { parseExactly, shown } from "./json.js";
import { markdown } from "./markdown.js";
import { state } from "./state.js";

const ANSWERED_ELSEWHERE = "Someone else has answered this, or its time ran out.";

export const loadRequest = (runId, id) => get(`requests/${id}`, { run_id: runId }, parseExactly);

export class RequestCard {
  #controls = make("div");
  #deadline = make("p", { class: "warning" });
  #error = errorLine();
  #outcome = make("p", { class: "outcome", tabindex: -1, hidden: true });
  #answer = action((read, words) => this.#send(read, words), this.#error.show);
  #isSending = false;
  isClosed = false;

  constructor(runId, request, onAnswered, ...context) {
    Object.assign(this, { runId, request, onAnswered });
    const { data, is_approval: isApproval, expires } = request;
    const title = isApproval
      ? `${data.agent_name || ownName(request.port_id)} wants to call ${data.name}`
      : `${ownName(request.port_id)} asks`;
    const question = isApproval ? argumentList(data.arguments) : markdown(request.text);
    this.element = make(
      "section",
      { class: "request", "aria-label": `${title} (${request.id})` },
      make("h2", {}, title),
      ...context,
      question,
      expires && this.#deadline,
      this.#controls,
      this.#error.element,
      this.#outcome,
    );
    if (expires) fill(this.#deadline, "It lapses ", time(expires));
    if (!isApproval) fill(this.#controls, ...this.#questionForms());
    else if (state.caller.can_approve) this.#offerVerdicts();
    else fill(this.#controls, faint("This waits for someone who may approve it."));
  }

  // It keeps its height, or the next card would move under the pointer.
  close(words = ANSWERED_ELSEWHERE) {
    if (this.isClosed || (this.#isSending && words === ANSWERED_ELSEWHERE)) return;
    this.isClosed = true;
    const hadFocus = this.element.contains(document.activeElement);
    this.element.style.height = `${this.element.getBoundingClientRect().height}px`;
    this.element.classList.add("closed");
    this.#controls.remove();
    this.#deadline.remove();
    Object.assign(this.#outcome, { hidden: false, textContent: words });
    if (hadFocus) this.#outcome.focus();
  }

  async #send(read, words) {
    const value = read();
    this.#isSending = true;
    try {
      await post(`${runPath(this.runId)}/responses`, { request_id: this.request.id, value });
      this.close(words);
    } catch (error) {
      if (!/no open request|lapsed at/.test(error.message)) throw error;
      this.#isSending = false;
      this.close();
    } finally {
      this.#isSending = false;
    }
    this.onAnswered();
  }

  #offerVerdicts() {
    fill(
      this.#controls,
      make(
        "div",
        { class: "row" },
        button("Approve", () => this.#answer(() => true, "You approved this."), {
          class: "primary",
        }),
        button("Change…", () => this.#offerChange()),
        button("Refuse…", () => this.#offerRefusal()),
      ),
    );
  }

  #offerChange() {
    const given = this.request.data.arguments;
    const parts = Object.entries(given).map(([name, value]) => [name, editor(name, value)]);
    const read = () => {
      const changed = parts
        .map(([name, part]) => [name, part.read()])
        .filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(given[name]));
      return { approve: true, changed: Object.fromEntries(changed) };
    };
    this.#offer(
      "Approve as changed",
      read,
      "You approved this with changes.",
      parts.map(([, part]) => part.element),
    );
  }

  #offerRefusal() {
    const reason = editor("Reason, for the agent", "");
    this.#offer("Refuse", () => ({ approve: false, reason: reason.read() }), "You refused this.", [
      reason.element,
    ]);
  }

  #offer(label, read, words, elements) {
    const back = button("Back", () => {
      this.#offerVerdicts();
      this.#controls.querySelectorAll("button")[1].focus();
    });
    fill(
      this.#controls,
      form(
        () => this.#answer(read, words),
        {},
        ...elements,
        make("div", { class: "row" }, submitButton(label), back),
      ),
    );
    this.#controls.querySelector("textarea, select, button").focus();
  }

  #questionForms() {
    const root = this.request.response_schema ?? {};
    const give = (read) => this.#answer(read, "You answered this.");
    return alternatives(root).map((each) => {
      const schema = resolved(each, root);
      if (schema.type === "null")
        return make(
          "div",
          { class: "row" },
          button("No answer", () => give(() => null)),
        );
      if (schema.type === "boolean")
        return make(
          "div",
          { class: "row" },
          button("Yes", () => give(() => true)),
          button("No", () => give(() => false)),
        );
      const { element, read } = field("Your answer", schema, root);
      return form(
        () => give(read),
        {},
        element,
        make("div", { class: "row" }, submitButton("Answer")),
      );
    });
  }
}

function argumentList(given) {
  const rows = Object.entries(given).flatMap(([name, value]) => [
    make("dt", {}, name),
    make("dd", {}, shown(value)),
  ]);
  return rows.length ? make("dl", {}, ...rows) : faint("With no arguments.");
}
