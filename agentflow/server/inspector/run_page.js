// One run: its conversation and requests beside its graph, steps and model calls.
import { Activity } from "./activity.js";
import { get, post, runPath } from "./api.js";
import { callsPane } from "./calls.js";
import { composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { fill, make } from "./dom.js";
import { drawGraph } from "./graph.js";
import { OpenRequests } from "./open_requests.js";
import { poll } from "./polling.js";
import { RunHeader } from "./run_header.js";
import { state } from "./state.js";
import { stepsPane } from "./steps.js";
import { Tabs } from "./tabs.js";

export const loadRun = (id) =>
  get(runPath(id), { last_outputs: 0, last_checkpoints: 0, first_requests: 5 });

export const pauseFor = (run) => (run.status === "running" ? 200 : 1000); // milliseconds

export function agentsOf(run) {
  return state.workflows.get(run.workflow)?.agents ?? [];
}

function layOut(page, run, hurry) {
  const activity = new Activity();
  const header = new RunHeader(run.id, hurry);
  const conversation = new Conversation(run.id, agentsOf(run), {
    onEvent: (event) => activity.note(event),
  });
  const box = composer("Message", "Send", (body, key) =>
    post(`${runPath(run.id)}/messages`, body, key).then(hurry),
  );
  const requests = new OpenRequests(run.id, hurry, () => box.text.focus());
  const graph = make("div", { class: "graph" });
  const pagers = { Steps: stepsPane(run.id, activity.toolRuns), Calls: callsPane(run.id) };
  const tabs = new Tabs(
    { Graph: graph, Steps: pagers.Steps.element, Calls: pagers.Calls.element },
    hurry,
  );
  const talk = make(
    "div",
    { class: "card talk" },
    conversation.element,
    requests.element,
    box.element,
  );
  fill(page, make("div", { class: "run" }, header.element, talk, tabs.element));
  const diagram = state.workflows.get(run.workflow)?.graph;
  return {
    activity,
    header,
    conversation,
    requests,
    pagers,
    tabs,
    mark: diagram ? drawGraph(graph, diagram) : () => {},
  };
}

export function showRun(page, { id }, signal) {
  let run, parts, shownTab;
  let isStale = true; // until all of a change has been shown
  const hurry = poll(signal, async () => {
    run ??= await loadRun(id);
    if (signal.aborted) return 0;
    parts ??= layOut(page, run, () => hurry());
    const { activity, header, conversation, requests, pagers, tabs, mark } = parts;
    if (await conversation.refresh()) isStale = true;
    if (isStale || run.status === "running") {
      run = await loadRun(run.id);
      header.show(run);
      mark("active", run.status === "running" ? [...activity.active] : []);
      mark("failed", [...activity.failed]);
      mark(
        "waiting",
        run.requests.map((request) => request.port_id),
      );
      await requests.show(run);
    }
    const tab = tabs.chosen;
    if (isStale || shownTab !== tab) await pagers[tab]?.refresh();
    [isStale, shownTab] = [false, tab];
    return pauseFor(run);
  });
}
