// Draws a graph to fit its pane, and lights its nodes.
import { make } from "./dom.js";
import { HEIGHT, layOut } from "./layout.js";

const MARGIN = 16,
  SMALLEST_SCALE = 0.7;

let resizing;

const outline = ({ x, y, width, height }) => ({
  x: x - width / 2,
  y: y - height / 2,
  width,
  height,
});

function loop(box) {
  const side = box.x + box.width / 2 - 2,
    { y } = box;
  return {
    d: `M${side},${y + 6} C${side + 22},${y + 18} ${side + 22},${y - 18} ${side},${y - 6}`,
    x: side + 12,
    y: y - 22,
  };
}

function line({ stops, topX, bottomX }) {
  const xs = [topX, ...stops.slice(1, -1).map((lane) => lane.x), bottomX];
  const curves = stops.slice(1).map((stop, n) => {
    const [from, to] = [stops[n].y + stops[n].height / 2, stop.y - stop.height / 2],
      middle = (from + to) / 2;
    return {
      middle,
      d: `${n ? "L" : "M"}${xs[n]},${from} C${xs[n]},${middle} ${xs[n + 1]},${middle} ${xs[n + 1]},${to}`,
    };
  });
  const label = stops.length > 2 ? stops[1] : { x: (topX + bottomX) / 2, y: curves[0].middle };
  return { d: curves.map((curve) => curve.d).join(" "), x: label.x, y: label.y };
}

function drawEdge(link) {
  const { arrow, stops, headAtTop, headAtBottom = true } = link;
  const { d, x, y } = stops.length === 1 ? loop(stops[0]) : line(link);
  const heads = {
    "marker-start": headAtTop && "url(#head)",
    "marker-end": headAtBottom && "url(#head)",
  };
  const path = make("path", {
    d,
    class: `edge${arrow.is_conditional ? " conditional" : ""}`,
    ...heads,
  });
  return arrow.label ? [path, make("text", { x, y, class: "edge-label" }, arrow.label)] : [path];
}

function drawNode(box) {
  return make(
    "g",
    { class: box.kind, "data-node": box.path },
    make("title", {}, box.path || box.label),
    make("rect", { ...outline(box), rx: box.kind === "chat" ? HEIGHT / 2 : 4 }),
    make("text", { x: box.x, y: box.y }, box.text),
  );
}

function keepFitted(svg, pane) {
  resizing = new ResizeObserver(() => {
    if (!pane.clientWidth) return; // what is hidden can't be measured
    const area = svg.getBBox(),
      [width, height] = [area.width + 2 * MARGIN, area.height + 2 * MARGIN];
    svg.setAttribute("viewBox", `${area.x - MARGIN} ${area.y - MARGIN} ${width} ${height}`);
    const scale = Math.max(
      SMALLEST_SCALE,
      Math.min(1, pane.clientWidth / width, pane.clientHeight / height),
    );
    svg.setAttribute("width", Math.floor(width * scale));
    svg.setAttribute("height", Math.floor(height * scale));
    pane.scrollLeft = (pane.scrollWidth - pane.clientWidth) / 2;
  });
  resizing.observe(pane, { box: "border-box" });
}

function reveal(node, pane) {
  const [box, view] = [node.getBoundingClientRect(), pane.getBoundingClientRect()];
  const beyond = (near, far) =>
    Math.min(0, box[near] - view[near] - MARGIN) || Math.max(0, box[far] - view[far] + MARGIN);
  pane.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

// Returns a function that gives a class to exactly the nodes at, or around, some paths.
export function drawGraph(pane, diagram) {
  const { boxes, frames, links } = layOut(diagram),
    nodes = boxes.map(drawNode);
  const head = {
    id: "head",
    viewBox: "0 0 8 8",
    refX: 8,
    refY: 4,
    markerWidth: 6,
    markerHeight: 6,
    orient: "auto-start-reverse",
  };
  const svg = make(
    "svg",
    { role: "img", "aria-label": `The graph of ${diagram.label}` },
    make("defs", {}, make("marker", head, make("path", { d: "M0,0 L8,4 L0,8 z" }))),
    ...frames.map((frame) => make("rect", { ...outline(frame), rx: 8, class: "frame" })),
    ...links.flatMap(drawEdge),
    ...nodes,
  );
  resizing?.disconnect();
  pane.replaceChildren(svg);
  keepFitted(svg, pane);
  return (name, paths) => {
    const withoutItems = paths.map((each) => each.replace(/\[\d+\]/g, "")); // a map's items share its nodes
    const isAmong = ({ path }) =>
      path !== "" &&
      [...paths, ...withoutItems].some((each) => each === path || each.startsWith(`${path}/`));
    const newly = nodes.find((node, n) => isAmong(boxes[n]) && !node.classList.contains(name));
    for (const [n, node] of nodes.entries()) node.classList.toggle(name, isAmong(boxes[n]));
    if (newly) reveal(newly, pane);
  };
}
