// One chat of the AI SDK: the class behind `useChat`, with its default transport.
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from "ai";
import { obey } from "./commands.mjs";

const [api, id, token, sending] = process.argv.slice(2);
const state = {
  status: "ready",
  messages: [],
  pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
  popMessage: () => (state.messages = state.messages.slice(0, -1)),
  replaceMessage: (index, message) =>
    (state.messages = state.messages.with(index, structuredClone(message))),
  snapshot: structuredClone,
};
let onEnd = () => {};
let requests = 0;
const headers = () => {
  requests += 1;
  return { Authorization: `Bearer ${token}` };
};
const chat = new (class extends AbstractChat {})({
  id,
  state,
  transport: new DefaultChatTransport({ api, headers }),
  sendAutomaticallyWhen:
    sending === "by hand" ? undefined : lastAssistantMessageIsCompleteWithApprovalResponses,
  onFinish: () => setTimeout(onEnd),
});

const lastParts = () => state.messages.at(-1).parts;

async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 10));
}

await obey(
  {
    say: (text, more) => chat.sendMessage({ text, ...more }),
    regenerate: () => chat.regenerate(),
    poll: () => chat.sendMessage(),
    async pollAndStop(words) {
      const sent = chat.sendMessage();
      await until(() => lastParts().some((part) => part.text?.includes(words)));
      await chat.stop();
      await sent;
    },
    async sayAndStop(text) {
      const sent = chat.sendMessage({ text });
      await until(
        () => state.messages.at(-1)?.role === "assistant" && lastParts().some((part) => part.text),
      );
      await chat.stop();
      await sent;
    },
    decide: (approved, reason) =>
      new Promise((resolve) => {
        onEnd = resolve;
        chat.addToolApprovalResponse({
          id: lastParts().findLast((part) => part.approval).approval.id,
          approved,
          reason,
        });
      }),
    async decideAndSend(approved) {
      const { id } = lastParts().findLast((part) => part.approval).approval;
      await chat.addToolApprovalResponse({ id, approved });
      await chat.sendMessage();
    },
    async decideAndStop(approved, words) {
      const { id } = lastParts().findLast((part) => part.approval).approval;
      await chat.addToolApprovalResponse({ id, approved });
      await until(() => chat.error || lastParts().some((part) => part.text?.includes(words)));
      await chat.stop();
    },
    async answer(output) {
      await chat.addToolOutput({
        tool: "answer",
        toolCallId: lastParts().at(-1).toolCallId,
        output,
      });
      await chat.sendMessage();
    },
  },
  (thrown) => ({
    messages: state.messages,
    requests,
    error: thrown ?? chat.error?.message ?? null,
  }),
);
