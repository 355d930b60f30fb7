// Draws one region's ring. Slot 0000 is at the top, and slots run clockwise.

import { colourOf, hex, percent, svg } from "./dom.js";

const slots = 65536;

function point(turn, radius) {
  return { x: radius * Math.sin(2 * Math.PI * turn), y: -radius * Math.cos(2 * Math.PI * turn) };
}

function arc(name, from, to, radius, width) {
  // In two halves, because one SVG arc cannot be a whole circle.
  const [a, b, c] = [from, (from + to) / 2, to].map((turn) => point(turn, radius));
  const via = (p) => `A${radius} ${radius} 0 0 1 ${p.x} ${p.y}`;
  return svg("path", { d: `M${a.x} ${a.y}${via(b)}${via(c)}`, stroke: colourOf(name), "stroke-width": width },
    svg("title", {}, name));
}

function shares(edges) {
  const radius = 79;
  let start = 0;
  return edges.flatMap(({ name, share }) => {
    const from = start, gap = edges.length > 1 ? Math.min(0.002, share / 8) : 0;
    start += share;
    const parts = [arc(name, from + gap, start - gap, radius, 42)];
    if (share >= 0.09) {
      const { x, y } = point(from + share / 2, radius);
      parts.push(svg("text", { class: "share", x, y: y - 6 }, name.length > 6 ? `${name.slice(0, 5)}…` : name),
        svg("text", { class: "share", x, y: y + 7 }, percent(share)));
    }
    return parts;
  });
}

function marker({ slot, colour }) {
  const dot = point(slot / slots, 121), label = point(slot / slots, 138);
  return [
    svg("circle", { cx: dot.x, cy: dot.y, r: 5.5, fill: colour }),
    svg("text", { class: "slot", x: label.x * 1.04, y: label.y * 0.98 }, hex(slot)),
  ];
}

// owners are those of evenly spaced slots; marks are {slot, colour}.
export function drawRing(region, edges, owners, marks) {
  const size = `${edges.length} ${edges.length === 1 ? "edge" : "edges"}`;
  return svg("svg", { class: "ring", viewBox: "-158 -144 316 288", role: "img", "aria-label": `${region || "ring"}: ${size}` },
    owners.map((name, i) => arc(name, i / owners.length, (i + 0.72) / owners.length, 110, 11)),
    shares(edges),
    svg("text", { class: "title", y: -8 }, region || size),
    svg("text", { y: 14 }, region ? size : "65,536 slots"),
    marks.flatMap(marker));
}
