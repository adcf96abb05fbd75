// What was said in a run, as it happens.
import { make, oncePerFrame, shown } from "./dom.js";

export class Feed {
  #messages = new Map();
  #latest = null;
  #isAtEnd = null; // as it was before this frame's events
  #scroll = oncePerFrame(() => {
    if (this.#isAtEnd) this.element.scrollTop = this.element.scrollHeight;
    this.#isAtEnd = null;
  });

  constructor(element) {
    this.element = element;
    element.replaceChildren();
  }

  add(kind, speaker, text) {
    const words = document.createTextNode(text);
    this.element.append(make("p", { class: kind }, speaker ? make("b", {}, speaker) : null, words));
    return words;
  }

  show(event) {
    const { element } = this;
    this.#isAtEnd ??= element.scrollHeight - element.scrollTop - element.clientHeight < 60;
    this.#show(event);
    this.#scroll();
  }

  #show(event) {
    switch (event.type) {
      case "AgentResponseUpdateEvent": {
        const { message_id: id, author_name: name, text } = event.update;
        if (!this.#messages.has(id)) this.#messages.set(id, this.add("speech", name, ""));
        this.#latest = this.#messages.get(id);
        return this.#latest.appendData(text);
      }
      case "AgentResponseDiscardedEvent":
        return this.#messages.get(event.message_id)?.parentElement.remove();
      case "InputEvent":
        return this.add("user", "you", event.text);
      case "ToolCallEvent":
        return this.add("faint", "", `${event.author_name} calls ${event.call.name} with ${JSON.stringify(event.call.arguments)}`);
      case "WorkflowOutputEvent": {
        const isSaid = this.#latest?.data === event.text;
        return isSaid || this.add("output", event.intermediate ? `from ${event.executor_id}` : "output", event.text);
      }
    }
    if (event.type.endsWith("WarningEvent")) this.add("warning", "", `Warning: ${event.message}`);
    else if (event.type.endsWith("ErrorEvent")) this.add("error", "", shown(event.error));
    else if (event.text) this.add("faint", "", event.text);
  }
}
