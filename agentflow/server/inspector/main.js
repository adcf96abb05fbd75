// The page: the list of runs, and the one that the address names.
import { follow, get, post, runPath } from "./api.js";
import { byId, make, oncePerFrame } from "./dom.js";
import { Feed } from "./feed.js";
import { clearGraph, drawGraph } from "./graph.js";
import { requestCard } from "./requests.js";
import { readable, Timeline } from "./timeline.js";

const STATUS_WORDS = { pending_requests: "waiting for you", not_started: "starting" };
const NEWS = /^(RunStatus|RequestInfo|RequestLapsed|WorkflowError|SubworkflowError)Event$/;

let workflows = new Map(), leave = new AbortController(), listed = "";

const openId = () => decodeURIComponent(location.hash.slice(1));
const goTo = (id) => (location.hash = encodeURIComponent(id));
const wordsFor = (status) => STATUS_WORDS[status] ?? status;

function report(error) {
  byId("problem").hidden = !error;
  byId("problem").textContent = error?.message ?? "";
  byId("sign-in").hidden = error?.status !== 401;
}

const reporting = (action) => async (...given) => {
  try {
    return await action(...given);
  } catch (error) {
    report(error);
  }
};

function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    report(null);
    reporting(action)();
  });
  byId(id).addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.target.tagName !== "TEXTAREA") return;
    event.preventDefault();
    byId(id).requestSubmit();
  });
}

async function listRuns() {
  const runs = (await get("runs?last=200")).runs.reverse(), listing = JSON.stringify([openId(), runs]);
  if (listing === listed) return;
  listed = listing;
  const focused = byId("runs").contains(document.activeElement) && document.activeElement.hash;
  byId("runs").replaceChildren(...runs.map((run) =>
    make("li", {}, make("a", { href: `#${encodeURIComponent(run.id)}`, "aria-current": run.id === openId() && "page" },
      make("span", {}, run.id), make("span", { class: "faint" }, `${run.workflow}, ${wordsFor(run.status)}`)))));
  if (!runs.length) byId("runs").append(make("li", {}, make("a", { class: "faint" }, "None yet.")));
  [...byId("runs").querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
}

function showWorkflow() {
  const workflow = workflows.get(byId("workflow").value);
  byId("input").placeholder = /\bstr\b/.test(workflow.takes) ? "Some text" : `JSON of ${workflow.takes}`;
  if (!openId()) drawGraph(byId("graph"), workflow.graph);
}

function showHeader(run) {
  const { usage } = run, cost = usage.cost == null ? "" : `, $${usage.cost.toFixed(4)}`;
  byId("title").textContent = `${run.workflow}: ${run.id}`;
  Object.assign(byId("status"), { hidden: false, textContent: wordsFor(run.status), className: `status ${run.status}` });
  byId("usage").textContent = `${usage.model_calls} model calls, ${usage.input_tokens + usage.output_tokens} tokens${cost}`;
  byId("cancel").hidden = !["running", "pending_requests", "sleeping"].includes(run.status);
  byId("resume").hidden = !["failed", "halted", "cancelled"].includes(run.status);
  byId("send").hidden = false;
}

// A form that is being filled in stays as it is.
function showRequests(run, refresh) {
  const cards = new Map([...byId("requests").children].map((card) => [card.dataset.id, card]));
  for (const request of run.requests) {
    if (cards.delete(request.id)) continue;
    byId("requests").append(requestCard(request, reporting(async (read) => {
      report(null);
      await post(`${runPath(run.id)}/responses`, { request_id: request.id, value: read() });
      await refresh();
    })));
  }
  const hadFocus = [...cards.values()].some((card) => card.contains(document.activeElement));
  for (const card of cards.values()) card.remove();
  if (hadFocus) (byId("requests").querySelector("input, select, textarea, button") ?? byId("message")).focus();
}

async function openRun() {
  leave.abort();
  const { signal } = (leave = new AbortController()), id = openId(), path = runPath(id);
  const feed = new Feed(byId("feed"));
  const timeline = new Timeline(byId("steps"), {
    fork: reporting(async (checkpoint) => goTo((await post(`${path}/fork`, { checkpoint })).id)),
    inspect: reporting((checkpoint) => get(`${path}/checkpoints/${checkpoint}`)),
  });
  report(null);
  byId("feed").dataset.empty = id ? "Nothing has been said in this run yet." : "Start a run, or open one from the list.";
  byId("requests").replaceChildren();
  for (const name of ["status", "cancel", "resume", "send"]) byId(name).hidden = true;
  [byId("title").textContent, byId("usage").textContent] = ["No run is open", ""];
  clearGraph(byId("graph"));
  reporting(listRuns)();
  if (!id) return showWorkflow();

  const first = await get(`${path}?last_outputs=0`);
  if (signal.aborted) return;
  const mark = drawGraph(byId("graph"), workflows.get(first.workflow).graph);
  let timer, failed = [], refreshes = 0;
  const show = (run) => {
    showHeader(run);
    showRequests(run, refresh);
    run.checkpoints.forEach((checkpoint) => timeline.addCheckpoint(checkpoint));
    mark("waiting", run.requests.map((request) => request.port_id));
  };
  const refresh = reporting(async () => {
    const number = ++refreshes, run = await get(`${path}?last_outputs=0`);
    if (signal.aborted || number < refreshes) return;
    show(run);
    await listRuns();
  });
  const light = oncePerFrame(() => {
    mark("active", timeline.activeNodes);
    mark("failed", failed);
  });
  show(first);
  if (!first.has_events) {
    feed.add("faint", "", "This run kept no events, so only its outputs and steps are shown.");
    const { outputs } = await get(`${path}?last_outputs=200`);
    if (signal.aborted) return;
    for (const output of outputs) feed.add("output", "output", readable(output));
  }
  await follow(id, signal, (event) => {
    if (!first.has_events) byId("feed").replaceChildren(); // a log begins with the outputs so far
    first.has_events = true;
    feed.show(event);
    timeline.show(event);
    if (event.type === "ExecutorFailedEvent") failed.push(event.executor_id);
    if (event.type === "SuperStepStartedEvent") failed = [];
    light();
    if (NEWS.test(event.type)) {
      clearTimeout(timer);
      timer = setTimeout(refresh, 50);
    }
  }, report);
}

async function load() {
  workflows = new Map((await get("workflows")).workflows.map((each) => [each.name, each]));
  byId("workflow").replaceChildren(...[...workflows.keys()].map((name) => make("option", { value: name }, name)));
  showWorkflow();
  await openRun();
}

onSubmit("start", async () => {
  goTo((await post("runs", { workflow: byId("workflow").value, input: byId("input").value })).id);
  byId("input").value = "";
});
onSubmit("send", async () => {
  await post(`${runPath(openId())}/messages`, { input: byId("message").value });
  byId("message").value = "";
});
onSubmit("sign-in", () => {
  sessionStorage.setItem("token", byId("token").value.trim());
  return load();
});
for (const verb of ["cancel", "resume"])
  byId(verb).addEventListener("click", reporting(() => post(`${runPath(openId())}/${verb}`)));
byId("workflow").addEventListener("change", showWorkflow);
addEventListener("hashchange", reporting(openRun));
setInterval(() => document.hidden || listRuns().catch(() => {}), 5000);
reporting(load)();
