// A run's steps as a waterfall of where its time went. Waits between steps take no room in it.
import { button } from "./actions.js";
import { get } from "./api.js";
import { callDetails } from "./calls.js";
import { faint, folded, make } from "./dom.js";
import { openForkDialog } from "./fork.js";
import { duration, ownName } from "./format.js";
import { Pager } from "./pager.js";
import { stateAt } from "./snapshot.js";

const PAGE = 50;
const MOST_NAMED = 3; // nodes in a step's heading
const SHORTEST_WAIT = 1; // seconds

function bar(kind, began, ended) {
  const element = make("span", { class: `bar ${kind}` });
  Object.assign(element.dataset, { began, ended });
  return [
    make("span", { class: "track" }, element),
    make("span", { class: "faint took" }, duration(ended - began)),
  ];
}

const label = (text) => make("span", { class: "name" }, text);

function spansOf(runId, step, toolRuns) {
  const calls = step.calls
    .filter((call) => call.ended)
    .map(({ number, agent_name, ended, seconds }) => {
      const title = [
        label(`${ownName(agent_name)} asks its model`),
        ...bar("model", ended - seconds, ended),
      ];
      return [ended - seconds, folded(title, () => callDetails(runId, number), { class: "span" })];
    });
  const tools = [...toolRuns.values()]
    .filter(({ began, ended }) => began >= step.began - 0.002 && ended <= step.ended + 0.002)
    .map(({ name, began, ended }) => [
      began,
      make("div", { class: "span" }, label(`${name} runs`), ...bar("tool", began, ended)),
    ]);
  const more =
    step.call_count > step.calls.length &&
    faint(`Its other ${step.call_count - step.calls.length} calls are under Calls.`);
  return [
    ...[...calls, ...tools.slice(0, PAGE)].sort(([a], [b]) => a - b).map(([, element]) => element),
    more,
  ];
}

function stepRow(runId, step, toolRuns) {
  const names =
    step.nodes.slice(0, MOST_NAMED).map(ownName).join(", ") +
    (step.nodes.length > MOST_NAMED ? " and others" : "");
  const title = [
    label(`Step ${step.step}${names && `: ${names}`}`),
    ...bar("", step.began, step.ended),
  ];
  const fork = button("Fork from here…", () => openForkDialog(runId, step), { class: "small" });
  return make(
    "div",
    { class: "entry", "data-checkpoint": step.checkpoint },
    step.waited >= SHORTEST_WAIT && faint(`It waited ${duration(step.waited)}.`),
    folded(title, async () => [fork, ...(await stateAt(runId, step))], { class: "step" }),
    ...spansOf(runId, step, toolRuns),
  );
}

function placeBars(pane, steps) {
  const total = steps.reduce((sum, step) => sum + step.ended - step.began, 0) || 1;
  let offset = 0;
  for (const step of steps) {
    for (const { dataset, style } of pane.querySelectorAll(
      `[data-checkpoint="${step.checkpoint}"] .bar`,
    )) {
      const began = Math.min(Math.max(dataset.began, step.began), step.ended);
      style.left = `${(100 * (offset + began - step.began)) / total}%`;
      style.width = `${(100 * Math.max(Math.min(dataset.ended, step.ended) - began, 0)) / total}%`;
    }
    offset += step.ended - step.began;
  }
}

// `toolRuns` has the `name`, `began` and `ended` of each call whose events the page has seen.
export function stepsPane(runId, toolRuns) {
  const load = async (start) => {
    const page = await get("steps", { run_id: runId, start, limit: PAGE });
    return { ...page, items: page.steps };
  };
  const pager = new Pager({
    size: PAGE,
    noun: "step",
    empty: "No step has ended yet.",
    load,
    key: (step) => step.checkpoint,
    draw: (step) => stepRow(runId, step, toolRuns),
    onPage: (steps) => placeBars(pager.element, steps),
  });
  return pager;
}
