// Starting a run, beside the graph of the workflow that is chosen.
import { post } from "./api.js";
import { composer } from "./composer.js";
import { fill, make } from "./dom.js";
import { drawGraph } from "./graph.js";
import { go, keepInAddress, state } from "./state.js";

export function showNewRun(page, { query }) {
  const options = [...state.workflows.keys()].map((name) =>
    make("option", { value: name, selected: name === query.get("workflow") }, name),
  );
  const select = make("select", { onchange: () => showWorkflow() }, ...options);
  const box = composer("Input", "Start", async (body, key) =>
    go("run", (await post("runs", { workflow: select.value, ...body }, key)).id),
  );
  const graph = make("div", { class: "graph", tabindex: 0, role: "group", "aria-label": "Graph" });
  const showWorkflow = () => {
    const { name, takes, graph: diagram } = state.workflows.get(select.value);
    box.text.placeholder = /\b(str|ChatMessage)\b/.test(takes) ? "Some text" : `JSON of ${takes}`;
    keepInAddress({ workflow: name });
    drawGraph(graph, diagram);
  };
  const start = make(
    "div",
    { class: "card start" },
    make("label", {}, "Workflow", select),
    box.element,
  );
  fill(
    page,
    make(
      "div",
      { class: "run" },
      make("div", {}, make("h1", { tabindex: -1 }, "New run")),
      start,
      make("div", { class: "card tabs" }, graph),
    ),
  );
  showWorkflow();
}
