// Starting a run, beside the graph of the workflow that is chosen.
import { post } from "./api.js";
import { composer } from "./composer.js";
import { fill, folded, make } from "./dom.js";
import { drawGraph } from "./graph.js";
import { shown } from "./json.js";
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
  const shape = make("div");
  const showWorkflow = () => {
    const { name, takes, input_schema: schema, graph: diagram } = state.workflows.get(select.value);
    const takesText = /\b(str|ChatMessage)\b/.test(takes);
    box.text.placeholder = takesText ? "Some text" : `JSON of ${takes}`;
    fill(shape, !takesText && folded("Its schema", () => make("pre", {}, shown(schema))));
    keepInAddress({ workflow: name });
    drawGraph(graph, diagram);
  };
  const start = make(
    "div",
    { class: "card start" },
    make("label", {}, "Workflow", select),
    box.element,
    shape,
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
