// Builds elements and formats figures. Strings only ever become text nodes, so
// nothing from a URL or a member can turn into markup.

function fill(node, attributes, children) {
  const { vars = {}, ...rest } = attributes;
  for (const [name, value] of Object.entries(rest)) node.setAttribute(name, value);
  // The page's security policy forbids style attributes, but not this.
  for (const [name, value] of Object.entries(vars)) node.style.setProperty(`--${name}`, value);
  node.append(...children.flat());
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function show(id, ...children) {
  document.getElementById(id).replaceChildren(...children.flat());
}

// A column is {title, cell(item), number}.
export function tableRows(columns, items) {
  const align = (column) => (column.number ? { class: "number" } : {});
  return [
    html("tr", {}, columns.map((c) => html("th", align(c), c.title))),
    ...items.map((item) => html("tr", {}, columns.map((c) => html("td", align(c), c.cell(item))))),
  ];
}

const none = "–";

function scaled(value, base, units) {
  if (!Number.isFinite(value)) return none;
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= base;
  return value.toFixed(unit === 0 || value >= 99.95 ? 0 : 1) + units[unit];
}

export const count = (n) => scaled(n, 1000, ["", "k", "M", "G"]);
export const bytes = (n) => scaled(n, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
export const byteRate = (n) => scaled(n, 1000, [" B/s", " kB/s", " MB/s", " GB/s"]);
export const percent = (ratio) => (Number.isFinite(ratio) ? `${(100 * ratio).toFixed(1)}%` : none);
export const hex = (slot) => slot.toString(16).padStart(4, "0");

// An edge keeps its colour for as long as the page is open.
const colours = new Map();

export function colourOf(name) {
  const goldenAngle = 137.5; // keeps any number of hues apart
  if (!colours.has(name)) colours.set(name, `oklch(0.62 0.15 ${(258 + colours.size * goldenAngle) % 360})`);
  return colours.get(name);
}

export function edgeLabel(name) {
  return html("span", { class: "edge" }, html("i", { vars: { colour: colourOf(name) } }), name);
}
