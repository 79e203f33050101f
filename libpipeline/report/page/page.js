// The verdict, the stages and the two lists at the end; and the start of everything.

function generationFigures(counts) {
  return [
    ["Time to first token", sayTime(counts.time_to_first_token_ms.mean * 1000)],
    ["Time between tokens", sayTime(counts.time_between_tokens_ms.mean * 1000)],
    ["Cache, at most", `${sayBytes(counts.cache_peak_bytes)} of ${sayBytes(counts.cache_bytes)}`],
    ["Prompt tokens cached", `${sayNumber(counts.cached_tokens)} of ${sayNumber(counts.prompt_tokens)}`],
  ];
}

function showVerdict({ verdict, title, generation }) {
  byId("title").textContent = title || "Pipeline";
  document.title = `${title || "Pipeline"}: Stagewise report`;
  setChildren(byId("figures"), definitions([
    ...(generation ? generationFigures(generation) : []),
    ["Requests a second", sayNumber(verdict.throughput)],
    ["Latency, median", sayTime(verdict.latency_ms.p50 * 1000)],
    ["Latency, 99th percentile", sayTime(verdict.latency_ms.p99 * 1000)],
    ["In flight, on average", sayNumber(verdict.mean_in_flight)],
    ["Requests", sayNumber(verdict.requests) + (verdict.failed ? `, ${sayNumber(verdict.failed)} failed` : "")],
    ["Bottleneck", verdict.bottleneck === null ? "none" : `Stage ${verdict.bottleneck}`],
  ]));
  byId("finding").textContent = verdict.finding;
  setChildren(byId("advice"), verdict.advice.map((advice) => element("li", {}, advice)));
}

function showLoad(stage) {
  const fill = element("span", {});
  fill.style.width = `${100 * stage.busy_share}%`;
  fill.style.background = colourOf(stage.index);
  const mark = stage.index === report.verdict.bottleneck ? [element("span", { class: "mark" }, "bottleneck")] : [];
  return element("span", {}, element("span", { class: "bar" }, fill), sayShare(stage.busy_share), ...mark);
}

function showHosts(stage) {
  const hosts = stage.hosts.map((index) => report.hosts[index]);
  const title = hosts.map((host) => `${host.name} is busy ${sayShare(host.busy_share)}`).join("\n");
  return element("span", { title }, hosts.length === 1 ? hosts[0].name : `${hosts.length} hosts`);
}

function showStages() {
  const stages = report.stages.map((stage, index) => ({ ...stage, index }));
  const number = (title, show) => ({ title, show, numeric: true });
  const memory = (key) => (stage) => (report.nodes.length > 0 ? sayBytes(stage[key]) : "");
  const ofBatches = (key) => (stage) => (stage.batch_fill > 0 ? sayShare(stage[key]) : "");
  fillTable(byId("stage-table"), [
    number("Stage", (stage) => String(stage.index)),
    { title: "Layers", show: (stage) => stage.name },
    { title: "Backend", show: (stage) => stage.backend },
    ...(report.hosts.length > 0 ? [{ title: "Host", show: showHosts }] : []),
    { title: "Busy", show: showLoad },
    number("Requests", (stage) => sayNumber(stage.requests)),
    number("Time", (stage) => sayTime(stage.time_us)),
    number("Queue wait", (stage) => sayTime(stage.queue_wait_us)),
    ...(stages.some((stage) => stage.batch_fill > 0)
      ? [number("Batch fill", ofBatches("batch_fill")), number("Padding", ofBatches("padding"))] : []),
    number("Weights", memory("weight_bytes")),
    number("Scratch", memory("scratch_bytes")),
  ], stages, (stage) => {
    showStage(stage.index);
    byId("graph").scrollIntoView({ block: "nearest" });
  });
  const choice = byId("stage-choice");
  setChildren(choice, stages.map(({ index, name }) =>
    element("option", { value: index }, `Stage ${index}: ${abridged(name, 60)}`)));
  choice.onchange = () => showStage(Number(choice.value));
}

/** Its table is made when it is first opened. */
function showList(id, heading, columns, rows) {
  const details = byId(id);
  details.querySelector("summary").textContent = `${heading} (${sayNumber(rows.length)})`;
  details.addEventListener("toggle", () => fillTable(details.querySelector("table"), columns, rows), { once: true });
}

const reasons = {
  unused: "No output needs it",
  constant: "Evaluated when the model was loaded",
  shape: "Evaluated once for each set of input shapes",
  inlined: "A function, whose layers stand in its place",
};

showVerdict(report);
showStages();
byId("timeline").hidden = report.runs.length === 0;
if (report.runs.length > 0) {
  new Timeline(byId("timeline-canvas"));
}
showStage(report.verdict.bottleneck ?? 0);
new KernelTable();
for (const id of ["graph", "kernels", "rest"]) {
  byId(id).hidden = report.nodes.length + report.optimised_out.length === 0;
}
showList("transfers", "Transfers between stages", [
  { title: "Tensor", show: (transfer) => transfer.tensor },
  { title: "Stages", show: (transfer) => `${transfer.from_stage} to ${transfer.to_stage}` },
  { title: "Value", show: (transfer) => `${transfer.precision} ${sayShape(transfer.shape)}, ${transfer.layout}` },
  { title: "Bytes", numeric: true, show: (transfer) => sayBytes(transfer.bytes) },
  { title: "Count", numeric: true, show: (transfer) => sayNumber(transfer.count) },
], report.transfers);
showList("optimised-out", "Layers that were optimised out", [
  { title: "Layer", show: (layer) => layer.name },
  { title: "Operator", show: (layer) => layer.type },
  { title: "Why", show: (layer) => reasons[layer.reason] },
], report.optimised_out);
