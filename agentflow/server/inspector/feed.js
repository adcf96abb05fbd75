// What was said and done in a run, in the order in which its agents saw it.
import { faint, make } from "./dom.js";
import { count, ownName } from "./format.js";
import { shown } from "./json.js";
import { markdown, setMarkdown } from "./markdown.js";
import {
  attachments,
  reasoning,
  speech,
  textOf,
  toolCall,
  toolResult,
  userSpeech,
  value,
} from "./message.js";
import { MapProgress, output, plan, progress, saveOutput, typedReply } from "./outputs.js";

const SKIPPED_ITEM = /^'(.+?)\[(\d+)\].*?' failed, and its item is left out(?:: (.*))?/s;
const OF_THE_ENGINE = /^(Executor|SuperStep|WorkflowStarted|Turn(Started|Ended)|ModelCall)/;
const LONGEST_PREVIEW = 500; // characters of a message, in the event of the node that gets it

const isInItem = (event) => /\[\d+\]/.test(event.executor_id ?? "");

function answerWords({ request, response }) {
  if (!request.is_approval) return value(`The answer to ${ownName(request.port_id)}`, response);
  const { approve = response, arguments: changed, reason } = response;
  const words = `${approve ? "Approved" : "Refused"}: ${request.data.name}`;
  return changed
    ? value(`${words}, with other arguments`, changed)
    : make("p", {}, reason ? `${words}. ${reason}` : words);
}

export class Feed {
  #said = make("div");
  #unheard = make("div"); // the user's messages that came in the middle of a turn
  #messages = new Map();
  #known = new Set(); // calls and results that are shown
  #callNames = new Map();
  #maps = new Map();
  #waiting = [];
  #isWorking = false;
  #lastText = "";

  // `agents` are their nodes' ids. What `earlier` shows already is left out.
  constructor(agents = [], earlier = null) {
    Object.assign(this, { agents, earlier });
    this.element = make("div", {}, this.#said, this.#unheard);
  }

  has(id) {
    return this.#messages.has(id) || this.#known.has(id) || Boolean(this.earlier?.has(id));
  }

  show(event) {
    this.#trackTurn(event);
    if (event.type === "MapProgressEvent") this.#map(event.executor_id).show(event);
    else if (event.type.endsWith("WarningEvent")) this.#warn(event.message);
    else if (!isInItem(event)) this.#showOwn(event);
  }

  showAsData({ type, time: _, ...fields }) {
    this.#add(value(type, fields));
  }

  #add(...elements) {
    this.#said.append(...elements);
  }

  #showOwn(event) {
    switch (event.type) {
      case "InputEvent":
        return this.#hear(event);
      case "AgentResponseUpdateEvent":
      case "ReasoningUpdateEvent":
        return this.#write(event.update, event.type === "ReasoningUpdateEvent");
      case "AgentResponseDiscardedEvent":
        return this.#messages.get(event.message_id)?.element.remove();
      case "AgentResponseEvent":
        return this.#finish(event.response.messages);
      case "MessageEvent":
        return this.#showMessage(event.message);
      case "ToolCallEvent":
        return this.#call(event.author_name, event.call);
      case "ToolResultEvent":
        this.#call(event.author_name, event.call);
        return this.#result(event.result);
      case "WorkflowOutputEvent":
        return this.#output(event);
      default:
        return this.#note(event);
    }
  }

  #note(event) {
    const { type, request } = event;
    if (type === "RequestInfoEvent" && request.is_approval)
      this.#call(request.data.agent_name, { ...request.data, id: request.data.call_id });
    else if (type === "RequestInfoEvent")
      this.#add(speech("", `${ownName(request.port_id)} asks`, markdown(request.text)));
    else if (type === "StoredRequestEvent")
      this.#add(value(`${ownName(event.port_id)} asks`, event.text));
    else if (type === "RequestAnsweredEvent")
      this.#add(make("div", { class: "answer" }, answerWords(event)));
    else if (type === "RequestLapsedEvent")
      this.#add(make("p", { class: "warning" }, "Nobody answered in time."));
    else if (type.startsWith("Magentic")) this.#ledger(event);
    else if (/^(Sub)?[Ww]orkflowErrorEvent$/.test(type))
      this.#add(make("p", { class: "error" }, shown(event.error)));
    else if (type === "GuardrailEvent") this.#add(make("p", { class: "warning" }, event.text));
    else if (type === "ContextTrimmedEvent")
      this.#add(
        faint(
          `${count(event.messages_left_out, "message")} did not fit the window of ${event.author_name}.`,
        ),
      );
    else if (type === "RunStatusEvent")
      event.status === "cancelled" && this.#add(faint("It was cancelled."));
    else if (event.text) this.#add(faint(event.text));
    else if (!OF_THE_ENGINE.test(type)) this.showAsData(event);
  }

  // It takes the place of the manager's replies that it was made from.
  #ledger({ type, ledger, rounds }) {
    const isSource = (text) =>
      "plan" in ledger
        ? [ledger.plan, ledger.facts].includes(text)
        : text.includes("is_request_satisfied");
    for (const { element, text } of [...this.#messages.values()].slice(-2))
      if (isSource(text)) element.remove();
    this.#add("plan" in ledger ? plan(ledger, type.includes("Created")) : progress(ledger, rounds));
  }

  #hear({ text, media }) {
    const element = userSpeech(text, media);
    if (!this.#isWorking) return this.#add(element);
    const note = faint("No agent has read this yet.");
    element.append(note);
    this.#unheard.append(element);
    this.#waiting.push({ element, note, start: [...text].slice(0, LONGEST_PREVIEW).join("") });
  }

  // Such a message takes its place when an agent gets it.
  #trackTurn({ type, executor_id: node, preview, status }) {
    let heard = 0;
    if (type === "SuperStepStartedEvent") this.#isWorking = true;
    else if (type === "RunStatusEvent" && status !== "running") {
      this.#isWorking = false;
      heard = this.#waiting.length;
    } else if (
      type === "ExecutorInvokedEvent" &&
      (!this.agents.length || this.agents.includes(node))
    )
      heard = this.#waiting.findLastIndex(({ start }) => start === preview) + 1;
    for (const { element, note } of this.#waiting.splice(0, heard)) {
      note.remove();
      this.#add(element);
    }
  }

  #message(id, author) {
    if (!this.#messages.has(id)) {
      const words = markdown();
      const element = speech("", ownName(author || "assistant"), words);
      this.#messages.set(id, { element, words, text: "" });
      this.#add(element);
    }
    return this.#messages.get(id);
  }

  #write({ message_id, author_name, text }, isReasoning) {
    const message = this.#message(message_id, author_name);
    if (isReasoning) {
      message.thoughts ??= make("pre");
      if (!message.thoughts.parentElement) message.words.before(reasoning(message.thoughts));
      return message.thoughts.append(text);
    }
    this.#lastText = message.text += text;
    setMarkdown(message.words, message.text);
  }

  // Only now are a reply's images, files and citations known.
  #finish(messages) {
    for (const { id, role, author_name, contents } of messages) {
      const extras = role === "assistant" && !this.has(`${id} extras`) ? attachments(contents) : [];
      if (!extras.length) continue;
      this.#known.add(`${id} extras`);
      this.#message(id, author_name).element.append(...extras);
    }
  }

  #showMessage(message) {
    const { id, role, author_name, contents } = message;
    const text = textOf(message);
    if (this.has(id)) return;
    if (role === "user") return this.#add(userSpeech(text, contents, author_name));
    for (const part of contents.filter((each) => "reasoning" in each))
      this.#write({ message_id: id, author_name, text: part.reasoning }, true);
    const typed = typedReply(text);
    if (typed) this.#message(id, author_name).words.replaceWith(typed);
    else if (text) this.#write({ message_id: id, author_name, text });
    this.#finish([message]);
    for (const part of contents) {
      if ("arguments" in part) this.#call(author_name, part);
      if ("call_id" in part) this.#result(part);
    }
  }

  #call(author, call) {
    this.#callNames.set(call.id, call.name);
    if (this.has(`${call.id} call`)) return;
    this.#known.add(`${call.id} call`);
    this.#add(toolCall(ownName(author || "An agent"), call));
  }

  #result(result) {
    if (this.has(`${result.call_id} result`)) return;
    this.#known.add(`${result.call_id} result`);
    this.#add(toolResult(this.#callNames.get(result.call_id) ?? "A tool", result));
  }

  #output(event) {
    if (!event.said && event.data !== this.#lastText) return this.#add(output(event));
    const said = event.said ?? [];
    for (const { id, author_name, text } of said.filter((each) => !this.has(each.id)))
      this.#write({ message_id: id, author_name, text });
    const whole =
      said.length > 1
        ? said.map((each) => `${each.author_name}: ${each.text}`).join("\n\n")
        : event.text;
    if (!event.intermediate) this.#add(make("p", {}, saveOutput(whole)));
  }

  #warn(message) {
    const [, node, index, cause] = SKIPPED_ITEM.exec(message) ?? [];
    if (node) this.#map(node).addFailure(index, cause);
    else this.#add(make("p", { class: "warning" }, `Warning: ${message}`));
  }

  #map(node) {
    if (!this.#maps.has(node)) {
      this.#maps.set(node, new MapProgress(ownName(node)));
      this.#add(this.#maps.get(node).element);
    }
    return this.#maps.get(node);
  }
}
