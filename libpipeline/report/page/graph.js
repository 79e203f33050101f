// The graph of one stage, from top to bottom. The layout takes one pass, so thousands of nodes do.

const box = { width: 190, height: 36, across: 216, down: 62, border: 16 };

/** A vertex for each of the stage's nodes, and for each value that enters or leaves it. */
function verticesOf(stage) {
  const vertices = new Map();
  const vertexFor = (key, made) => vertices.get(key) ?? vertices.set(key, { ...made, sources: [] }).get(key);
  const isOwn = (node) => node !== null && report.nodes[node].stage === stage;
  const place = (node, otherwise) => (node === null ? otherwise : `stage ${report.nodes[node].stage}`);
  const port = (edge, where) => vertexFor(`${where} ${edge.from} ${edge.tensor}`, { name: edge.tensor, where });

  const entering = report.edges.filter((edge) => isOwn(edge.to));
  const sourceOf = (edge) =>
    isOwn(edge.from) ? vertices.get(edge.from) : port(edge, `from ${place(edge.from, "the caller")}`);
  entering.filter((edge) => !isOwn(edge.from)).forEach(sourceOf);
  report.nodes.filter((node) => node.stage === stage).forEach((node) => vertexFor(node.order, { node }));
  entering.forEach((edge) => vertices.get(edge.to).sources.push({ vertex: sourceOf(edge), edge }));
  for (const edge of report.edges.filter((one) => isOwn(one.from) && !isOwn(one.to))) {
    port(edge, `to ${place(edge.to, "the caller")}`).sources = [{ vertex: vertices.get(edge.from), edge }];
  }
  return [...vertices.values()];
}

/** Each vertex goes one row below its lowest source, and as near under its sources as there is room. */
function layOut(vertices) {
  const rows = [];
  for (const vertex of vertices) {
    vertex.row = largest(vertex.sources.map((source) => source.vertex.row + 1));
    (rows[vertex.row] ??= []).push(vertex);
  }
  for (const row of rows) {
    for (const vertex of row) {
      const above = vertex.sources.filter((source) => source.vertex.row === vertex.row - 1);
      vertex.column = Math.floor(above.reduce((sum, source) => sum + source.vertex.column / above.length, 0));
    }
    let free = 0;
    for (const vertex of row.sort((a, b) => a.column - b.column)) {
      vertex.column = Math.max(vertex.column, free);
      free = vertex.column + 1;
      vertex.x = 3 * box.border + box.width / 2 + vertex.column * box.across;
      vertex.y = box.border + vertex.row * box.down;
    }
  }
}

/** An edge that skips rows runs down the gap to the left of its source's column. */
function drawEdge(from, to, edge) {
  const start = from.y + box.height;
  const bend = box.down - box.height;
  const curve = (x0, y, x1) => `C${x0},${y + bend * 0.7} ${x1},${y + bend * 0.3} ${x1},${y + bend}`;
  const gap = from.x - box.width / 2 - 6 - (from.row % 4) * 4;
  const course = to.row === from.row + 1
    ? curve(from.x, start, to.x)
    : `${curve(from.x, start, gap)} V${to.y - bend} ${curve(gap, to.y - bend, to.x)}`;
  return shape("path", { d: `M${from.x},${start} ${course}` },
    shape("title", {}, `${edge.tensor}\n${edge.precision} ${sayShape(edge.shape)}, ${sayBytes(edge.bytes)}`));
}

function drawVertex({ node, name, where, x, y, sent }, slowest) {
  const frame = shape("rect", { x: -box.width / 2, width: box.width, height: box.height, rx: node ? 5 : 18 });
  let kind = "port";
  let detail = where;
  if (node) {
    kind = node.time_us === null ? "idle" : node.implementation === "view" ? "view" : "compute";
    const cost = { idle: "never ran", view: "no work", compute: sayTime(node.time_us ?? 0) }[kind];
    detail = `${abridged(node.original_types.join("+"), 20)} · ${cost}`;
  }
  if (kind === "compute") {
    frame.style.fill = `rgb(234 120 40 / ${(0.6 * totalOf(node)) / (slowest || 1)})`;
  }
  const group = shape("g", { class: kind, transform: `translate(${x},${y})` }, frame,
    shape("text", { y: 15 }, abridged(node ? node.name : name, 27)),
    shape("text", { y: 29, class: "detail" }, detail));
  if (sent?.shape) {
    group.append(shape("text", { x: 6, y: box.height + 12, class: "size" },
      `${sayShape(sent.shape)}, ${sayBytes(sent.bytes)}`));
  }
  if (node) {
    group.id = `node-${node.order}`;
    group.onclick = () => showNode(node);
  }
  return group;
}

let shownStage = null;

function showStage(stage) {
  shownStage = stage;
  byId("stage-choice").value = stage;
  [...byId("stage-table").tBodies[0].rows].forEach((row, index) => row.classList.toggle("chosen", index === stage));
  const vertices = verticesOf(stage);
  layOut(vertices);
  const edges = vertices.flatMap((to) => to.sources.map(({ vertex, edge }) => {
    vertex.sent ??= edge;
    return drawEdge(vertex, to, edge);
  }));
  const slowest = largest(vertices.map(({ node }) => (node ? totalOf(node) : 0)));
  const picture = byId("graph-picture");
  picture.setAttribute("width", largest(vertices.map(({ x }) => x)) + box.width / 2 + 3 * box.border);
  picture.setAttribute("height", largest(vertices.map(({ y }) => y)) + box.height + box.border);
  setChildren(picture, [...edges, ...vertices.map((vertex) => drawVertex(vertex, slowest))]);
  byId("graph-frame").scrollTo(0, 0);
  setChildren(byId("node-details"), definitions([["Choose a node for its details.", ""]]));
}

function showNode(node) {
  if (shownStage !== node.stage) {
    showStage(node.stage);
  }
  byId("graph-picture").querySelector(".chosen")?.classList.remove("chosen");
  byId(`node-${node.order}`).classList.add("chosen");
  const outputs = node.outputs.map((name, output) =>
    `${name}: ${node.output_precisions[output]} ${sayShape(node.output_shapes[output])}, ${node.output_layouts[output]}`);
  setChildren(byId("node-details"), definitions([
    ["Layers", node.original_names.map((name, layer) => `${name} (${node.original_types[layer]})`).join("\n")],
    ["Kernel", `${node.implementation}, number ${node.order} in the order of execution`],
    ...(node.within ? [["Inside", node.within]] : []),
    ["Time", node.time_us === null ? "It never ran." : `${sayTime(node.time_us)} a call, ${sayNumber(node.calls)} calls`],
    ...(node.gflops ? [["GFLOP/s", sayNumber(node.gflops)]] : []),
    ["Outputs", outputs.join("\n")],
  ]));
}
