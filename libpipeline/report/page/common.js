// Names come from models, so they enter the page only as text nodes and never as markup.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

const element = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("graph-picture").namespaceURI, tag), attributes, children);

/** Unlike a spread of arguments, it takes any number. */
function setChildren(parent, children) {
  const fragment = document.createDocumentFragment();
  children.forEach((child) => fragment.append(child));
  parent.replaceChildren(fragment);
}

const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; unit += 1) {
    value /= step;
  }
  return `${Number(value.toPrecision(value >= 1000 ? 4 : 3))} ${units[unit]}`;
}

const sayTime = (microseconds) => scaled(microseconds * 1000, 1000, ["ns", "µs", "ms", "s"]);
const sayBytes = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);
const sayShare = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const sayNumber = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
const sayShape = (sizes) => (sizes === null ? "" : sizes.join("×") || "scalar");

function abridged(text, most) {
  const letters = [...text];
  return letters.length <= most ? text : `…${letters.slice(1 - most).join("")}`;
}

/** Neighbours differ in lightness too, for those who cannot tell the hues apart. */
const palette = ["#2f6fbd", "#e69f00", "#009e73", "#cc79a7", "#6a51a3", "#56b4e9", "#d55e00", "#a3a532"];
const colourOf = (stage) => palette[stage % palette.length];

const definitions = (pairs) =>
  pairs.map(([term, text]) => element("div", {}, element("dt", {}, term), element("dd", {}, text)));

/** A column has a `title` and a `show(row)`, and may be `numeric`. `choose` makes rows clickable. */
function fillTable(table, columns, rows, choose) {
  const classOf = (column) => (column.numeric ? { class: "number" } : {});
  const body = element("tbody", {});
  setChildren(body, rows.map((row) => {
    const line = element("tr", {}, ...columns.map((column) => {
      const content = column.show(row);
      const hint = typeof content === "string" && content.length > 30 ? { title: content } : {};
      return element("td", { ...classOf(column), ...hint }, content);
    }));
    if (choose) {
      line.tabIndex = 0;
      line.onclick = () => choose(row);
      line.onkeydown = (event) => event.key === "Enter" && choose(row);
    }
    return line;
  }));
  const heads = columns.map((column) => element("th", classOf(column), column.title));
  table.replaceChildren(element("thead", {}, element("tr", {}, ...heads)), body);
}
