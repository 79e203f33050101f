// Requests and threads over time. It is a canvas, since there may be 30,000 blocks.

/** Gives each request the first lane that is free for its whole life. */
function lanesOfRequests() {
  const freeFrom = [];
  const lanes = new Map();
  for (const request of [...report.requests].sort((a, b) => a.submitted_us - b.submitted_us)) {
    const free = freeFrom.findIndex((moment) => moment <= request.submitted_us);
    const lane = free < 0 ? freeFrom.length : free;
    freeFrom[lane] = request.ended_us;
    lanes.set(request.request, lane);
  }
  return { lanes, count: freeFrom.length };
}

class Timeline {
  static margin = 76;
  static axis = 22;

  constructor(canvas) {
    this.canvas = canvas;
    this.first = report.runs.reduce((least, run) => Math.min(least, run.ready_us), Infinity);
    this.last = largest([...report.runs.map((run) => run.end_us), ...report.requests.map((one) => one.ended_us)]);
    this.layOut();
    // A few requests' worth, from the middle, where the pipeline is full.
    const latency = report.verdict.latency_ms.p50 * 1000;
    this.show((this.first + this.last) / 2 - 1.5 * latency, 3 * latency || Infinity);
    this.listen();
  }

  layOut() {
    const { lanes, count } = lanesOfRequests();
    const threads = largest(report.runs.map((run) => run.thread + 1));
    const lane = Math.min(22, 300 / count);
    const thread = Math.min(20, 200 / threads);
    const threadsTop = Timeline.axis + count * lane + 14;
    const laneTop = (request) => Timeline.axis + lanes.get(request) * lane;
    this.height = threadsTop + threads * thread;
    this.labels = [["requests", Timeline.axis + 11]];
    for (let number = 0; number < (thread < 12 ? 1 : threads); number += 1) {
      this.labels.push([thread < 12 ? "threads" : `thread ${number}`, threadsTop + number * thread + 9]);
    }
    this.blocks = report.requests.map((request) => ({
      from: request.submitted_us, to: request.ended_us, top: laneTop(request.request),
      height: Math.max(0.85 * lane, 1), colour: request.failed ? "#dc262680" : "#8b96a538", isRequest: true,
      tip: () => `Request ${request.request}${request.failed ? ", failed" : ""}\n` +
        `took ${sayTime(request.ended_us - request.submitted_us)}`,
    }));
    for (const run of report.runs) {
      const block = {
        from: run.start_us, to: run.end_us, colour: colourOf(run.stage), text: `#${run.request}`,
        tip: () => `Request ${run.request}, stage ${run.stage}, thread ${run.thread}${report.hosts.length > 0 ? ` on ${report.hosts[run.host].name}` : ""}\n` +
          `waited ${sayTime(run.start_us - run.ready_us)}, ran ${sayTime(run.end_us - run.start_us)}`,
      };
      if (lanes.has(run.request)) {
        this.blocks.push({ ...block, top: laneTop(run.request), height: Math.max(0.85 * lane, 1) });
      }
      this.blocks.push({ ...block, top: threadsTop + run.thread * thread, height: 0.85 * thread });
    }
  }

  get scale() {
    return (this.canvas.clientWidth - Timeline.margin) / this.span;
  }

  xOf(moment) {
    return Timeline.margin + (moment - this.from) * this.scale;
  }

  show(from, span) {
    this.span = Math.max(Math.min(span, this.last - this.first), 1);
    this.from = Math.max(Math.min(from, this.last - this.span), this.first);
    this.draw();
  }

  /** `around` is the share of the width that stays in place. */
  zoom(factor, around = 0.5) {
    const span = Math.max(this.span * factor, 1);
    this.show(this.from + (this.span - span) * around, span);
  }

  draw() {
    const { canvas, from, span, scale } = this;
    canvas.style.height = `${this.height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.drawAxis(pen);
    const visible = this.blocks.filter((one) => one.to >= from && one.from <= from + span);
    for (const block of visible) {
      const left = Timeline.margin + Math.max(block.from - from, 0) * scale;
      const width = Timeline.margin + Math.min(block.to - from, span) * scale - left;
      pen.fillStyle = block.colour;
      pen.fillRect(left, block.top, Math.max(width - 1, 1), block.height);
      if (block.text && block.height > 12 && width > 6 + pen.measureText(block.text).width) {
        pen.fillStyle = "#fff";
        pen.fillText(block.text, left + 3, block.top + block.height / 2 + 1);
      }
    }
    pen.fillStyle = getComputedStyle(canvas).color;
    for (const block of visible.filter((one) => one.isRequest && one.from >= from)) {
      if ((block.to - block.from) * scale > 12) {
        pen.fillRect(this.xOf(block.from) - 1, block.top, 2, block.height);
      }
    }
    byId("timeline-note").textContent =
      `${sayTime(span)} of the last ${sayTime(this.last - this.first)}`;
  }

  drawAxis(pen) {
    const style = getComputedStyle(this.canvas);
    const wanted = 120 / this.scale;
    const power = 10 ** Math.floor(Math.log10(wanted));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= wanted);
    const decimals = Math.max(0, 3 - Math.floor(Math.log10(step)));
    for (let tick = Math.ceil(this.from / step); tick * step < this.from + this.span; tick += 1) {
      const x = this.xOf(tick * step);
      pen.fillStyle = style.getPropertyValue("--rule");
      pen.fillRect(x, 4, 1, this.height);
      pen.fillStyle = style.getPropertyValue("--faint");
      pen.fillText(`${((tick * step) / 1000).toFixed(decimals)} ms`, x + 4, 9);
    }
    pen.fillStyle = style.getPropertyValue("--faint");
    this.labels.forEach(([text, y]) => pen.fillText(text, 0, y));
  }

  point(event) {
    const { offsetX: x, offsetY: y } = event;
    const moment = this.from + (x - Timeline.margin) / this.scale;
    const slack = 1 / this.scale;
    const block = x >= Timeline.margin && this.blocks.findLast((one) =>
      y >= one.top - 2 && y <= one.top + one.height + 2 && moment >= one.from && moment <= one.to + slack);
    const tooltip = byId("tooltip");
    tooltip.hidden = !block;
    if (block) {
      tooltip.textContent = block.tip();
      tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 24)}px`;
      tooltip.style.top = `${event.clientY + 14}px`;
    }
  }

  listen() {
    const { canvas } = this;
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) =>
      event.buttons ? this.show(this.from - event.movementX / this.scale, this.span) : this.point(event);
    canvas.onpointerleave = () => (byId("tooltip").hidden = true);
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) {
        event.preventDefault();
        this.zoom(event.deltaY > 0 ? 1.25 : 0.8, (event.offsetX - Timeline.margin) / this.scale / this.span);
      }
    }, { passive: false });
    byId("zoom-in").onclick = () => this.zoom(0.5);
    byId("zoom-out").onclick = () => this.zoom(2);
    byId("zoom-all").onclick = () => this.show(this.first, Infinity);
    addEventListener("resize", () => this.draw());
  }
}
