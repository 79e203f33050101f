// The table of kernels. It sorts and filters them all, and draws the first hundreds.

const totalOf = (node) => node.calls * (node.time_us ?? 0);

class KernelTable {
  static page = 200;

  constructor() {
    const all = report.nodes.reduce((sum, node) => sum + totalOf(node), 0) || 1;
    const text = (title, key) => ({ title, key, show: key });
    const number = (title, key, say, absent = "") =>
      ({ title, key, numeric: true, show: (node) => (key(node) === null ? absent : say(key(node))) });
    this.columns = [
      number("Order", (node) => node.order, String),
      text("Node", (node) => node.name),
      text("Layers", (node) => node.original_types.join(" + ")),
      text("Kernel", (node) => node.implementation),
      number("Stage", (node) => node.stage, String),
      text("Output", (node) => sayShape(node.output_shapes[0] ?? null)),
      number("Calls", (node) => node.calls, sayNumber),
      number("A call", (node) => node.time_us, sayTime, "never ran"),
      number("Share", (node) => totalOf(node) / all, sayShare),
      number("GFLOP/s", (node) => node.gflops, sayNumber),
    ];
    this.sortedBy = this.columns.find((column) => column.title === "Share");
    this.sign = -1;
    this.count = KernelTable.page;
    byId("kernel-filter").oninput = () => this.draw();
    byId("more-kernels").onclick = () => {
      this.count *= 2;
      this.draw();
    };
    this.draw();
  }

  /** Those without a value come last in either direction. */
  rows() {
    const wanted = byId("kernel-filter").value.trim().toLowerCase();
    const matches = (node) => [node.implementation, ...node.original_names, ...node.original_types]
      .some((word) => word.toLowerCase().includes(wanted));
    const { key, numeric } = this.sortedBy;
    const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    return report.nodes.filter(matches).sort((one, other) =>
      (key(one) === null) - (key(other) === null) || this.sign * compare(key(one), key(other)));
  }

  sortBy(column) {
    const startsHigh = column.numeric && !["Order", "Stage"].includes(column.title);
    this.sign = column === this.sortedBy ? -this.sign : startsHigh ? -1 : 1;
    this.sortedBy = column;
    this.draw();
    byId("kernel-table").querySelector("[aria-sort] button").focus({ preventScroll: true });
  }

  draw() {
    const rows = this.rows();
    const table = byId("kernel-table");
    fillTable(table, this.columns, rows.slice(0, this.count), (node) => {
      showNode(node);
      byId(`node-${node.order}`).scrollIntoView({ block: "center", inline: "center" });
    });
    this.columns.forEach((column, index) => {
      const head = table.tHead.rows[0].cells[index];
      head.replaceChildren(element("button", {}, column.title));
      head.onclick = () => this.sortBy(column);
      if (column === this.sortedBy) {
        head.setAttribute("aria-sort", this.sign > 0 ? "ascending" : "descending");
      }
    });
    byId("kernel-count").textContent = `${sayNumber(Math.min(rows.length, this.count))} of ${sayNumber(rows.length)}`;
    byId("more-kernels").hidden = rows.length <= this.count;
  }
}
