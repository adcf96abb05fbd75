// One thread of @ag-ui/client, which checks the order of the events that it gets.
import { HttpAgent } from "@ag-ui/client";
import { obey } from "./commands.mjs";

const [url, threadId, token] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId, headers: { Authorization: `Bearer ${token}` } });
let events = [];

async function run(parameters = {}, stopsAtWords = false) {
  events = [];
  let willStop = stopsAtWords;
  await agent.runAgent(parameters, {
    onEvent({ event }) {
      events.push(event);
      if (!(willStop && event.type === "TEXT_MESSAGE_CONTENT")) return;
      willStop = false; // or a later timer would stop the next run
      setTimeout(() => agent.abortRun(), 50);
    },
  });
}

function say(content, stopsAtWords) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  return run({}, stopsAtWords);
}

await obey({ say, run }, () => ({ events, messages: agent.messages }));
