// Places a graph in rows by distance from its start. An edge that crosses a row gets a lane of its
// own there, so that no edge runs behind a node.

export const HEIGHT = 30;
const ROW_GAP = 36,
  GAP = 18,
  MOST_IN_A_ROW = 5,
  LONGEST_LABEL = 24,
  SWEEPS = 8;

const mean = (numbers) => numbers.reduce((sum, each) => sum + each, 0) / numbers.length;
const widthOf = (row) => row.reduce((sum, box) => sum + box.width + GAP, -GAP);

function flatten(diagram) {
  const inner = diagram.children.map(flatten);
  return {
    boxes: [...diagram.boxes, ...inner.flatMap((each) => each.boxes)],
    arrows: [...diagram.arrows, ...inner.flatMap((each) => each.arrows)],
  };
}

function measure(box) {
  const label = box.path.includes("/") ? box.path : box.label;
  box.text = label.length > LONGEST_LABEL ? `…${label.slice(1 - LONGEST_LABEL)}` : label;
  Object.assign(box, { width: 24 + 7.2 * box.text.length, height: HEIGHT });
}

// A node's row is its longest path from the start, once the edges that close a cycle are set aside.
function rowsOf(entry, boxes, arrows) {
  const next = Map.groupBy(arrows, (arrow) => arrow.source);
  const open = new Set(),
    finished = new Set(),
    forward = new Set();
  const visit = (key) => {
    if (open.has(key) || finished.has(key)) return;
    open.add(key);
    for (const arrow of next.get(key) ?? []) {
      if (!open.has(arrow.target)) forward.add(arrow);
      visit(arrow.target);
    }
    open.delete(key);
    finished.add(key);
  };
  for (const key of [entry, ...boxes.map((box) => box.key)]) visit(key);
  const depth = new Map(boxes.map((box) => [box.key, 0]));
  for (const key of [...finished].reverse())
    for (const arrow of next.get(key) ?? [])
      if (forward.has(arrow))
        depth.set(arrow.target, Math.max(depth.get(arrow.target), depth.get(key) + 1));
  return [...Map.groupBy(boxes, (box) => depth.get(box.key))]
    .sort(([a], [b]) => a - b)
    .map(([, row]) => row);
}

// Many nodes with the same neighbours become one framed block, which takes the first one's edges.
function framed(row, neighbours) {
  return [...Map.groupBy(row, neighbours).values()].flatMap((alike) => {
    if (alike.length <= MOST_IN_A_ROW) return alike;
    const count = Math.ceil(alike.length / MOST_IN_A_ROW),
      size = Math.ceil(alike.length / count);
    const lines = Array.from({ length: count }, (_, n) => alike.slice(n * size, (n + 1) * size));
    const width = Math.max(...lines.map(widthOf)) + GAP,
      height = count * (HEIGHT + GAP / 2) + GAP / 2;
    return [{ key: alike[0].key, lines, width, height }];
  });
}

function fill(frame) {
  frame.lines.forEach((line, n) => {
    const y = frame.y + (n - (frame.lines.length - 1) / 2) * (HEIGHT + GAP / 2);
    let left = frame.x - widthOf(line) / 2;
    for (const box of line) {
      Object.assign(box, { x: left + box.width / 2, y });
      left += box.width + GAP;
    }
  });
}

// Each link lists its stops from top to bottom. One line with two heads stands for a plain pair.
function linksOf(arrows, rows) {
  const byKey = new Map(
    rows.flatMap((row, level) => row.map((box) => [box.key, Object.assign(box, { level })])),
  );
  const isPlain = (arrow) => !arrow.label && !arrow.is_conditional;
  const plain = new Set(arrows.filter(isPlain).map((arrow) => `${arrow.source} ${arrow.target}`));
  return arrows.flatMap((arrow) => {
    const [from, to] = [byKey.get(arrow.source), byKey.get(arrow.target)];
    if (!from || !to) return [];
    if (from === to) return [{ arrow, stops: [from] }];
    const goesUp = from.level > to.level,
      isMutual = isPlain(arrow) && plain.has(`${arrow.target} ${arrow.source}`);
    if (isMutual && goesUp) return [];
    const [top, bottom] = goesUp ? [to, from] : [from, to];
    const lanes = rows.slice(top.level + 1, bottom.level).map((row, n) => {
      const lane = { width: n === 0 ? 6 * arrow.label.length : 0, height: 0 };
      row.push(lane);
      return lane;
    });
    return [
      {
        arrow,
        stops: [top, ...lanes, bottom],
        headAtTop: goesUp || isMutual,
        headAtBottom: !goesUp,
      },
    ];
  });
}

// As near to where each wants to be as their widths allow.
function pack(row, wanted) {
  const apart = (a, b) => (a.width + b.width) / 2 + GAP;
  const pushedRight = row.map(wanted),
    pushedLeft = [...pushedRight];
  for (let n = 1; n < row.length; n++)
    pushedRight[n] = Math.max(pushedRight[n], pushedRight[n - 1] + apart(row[n - 1], row[n]));
  for (let n = row.length - 2; n >= 0; n--)
    pushedLeft[n] = Math.min(pushedLeft[n], pushedLeft[n + 1] - apart(row[n], row[n + 1]));
  for (const [n, box] of row.entries()) box.x = (pushedRight[n] + pushedLeft[n]) / 2;
}

// Sweeps up and down, moving each box toward its neighbours, which untangles the edges.
function arrange(rows, links) {
  for (const box of rows.flat()) Object.assign(box, { above: [], below: [] });
  for (const { stops } of links)
    for (let n = 1; n < stops.length; n++) {
      stops[n].above.push(stops[n - 1]);
      stops[n - 1].below.push(stops[n]);
    }
  let top = 0;
  for (const row of rows) {
    const height = Math.max(...row.map((box) => box.height));
    for (const box of row)
      Object.assign(box, { y: top + height / 2, height: box.height || height });
    top += height + ROW_GAP;
    pack(row, () => 0);
  }
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const side = sweep % 2 ? "below" : "above";
    const wanted = (box) => (box[side].length ? mean(box[side].map((other) => other.x)) : box.x);
    for (const row of sweep % 2 ? rows.toReversed() : rows)
      pack(
        row.sort((a, b) => wanted(a) - wanted(b)),
        wanted,
      );
  }
}

// Edges meet a box side by side, in the order of their other ends.
function spreadEnds(links) {
  const long = links.filter((link) => link.stops.length > 1);
  for (const [end, own, other] of [
    ["topX", 0, 1],
    ["bottomX", -1, -2],
  ])
    for (const [box, meeting] of Map.groupBy(long, (link) => link.stops.at(own))) {
      meeting.sort((a, b) => a.stops.at(other).x - b.stops.at(other).x);
      const step = Math.min(22, (box.width - HEIGHT) / meeting.length);
      for (const [n, link] of meeting.entries())
        link[end] = box.x + step * (n - (meeting.length - 1) / 2);
    }
}

export function layOut(diagram) {
  const { boxes, arrows } = flatten(structuredClone(diagram));
  boxes.forEach(measure);
  const ends = arrows.flatMap((a) => [
    [a.source, `>${a.target} ${a.label}`],
    [a.target, `<${a.source} ${a.label}`],
  ]);
  const touching = Map.groupBy(ends, ([key]) => key);
  const neighbours = (box) =>
    (touching.get(box.key) ?? [])
      .map(([, other]) => other)
      .sort()
      .join();
  const rows = rowsOf(diagram.entry, boxes, arrows).map((row) => framed(row, neighbours));
  const frames = rows.flat().filter((box) => box.lines),
    links = linksOf(arrows, rows);
  arrange(rows, links);
  spreadEnds(links);
  frames.forEach(fill);
  return { boxes, frames, links };
}
