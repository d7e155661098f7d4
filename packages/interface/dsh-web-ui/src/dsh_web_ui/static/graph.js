// The running plugins, each to the right of those that it needs.

import { dialog, el } from "./dom.js";
import { request } from "./socket.js";

const [WIDTH, HEIGHT, COLUMN, ROW] = [150, 36, 184, 44];

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function place(plugins) {
  const providers = new Map(plugins.map((plugin) => [plugin.provides, plugin]));
  const heights = [];
  for (const plugin of plugins) {
    plugin.sources = plugin.needs.map((need) => providers.get(need)).filter(Boolean);
    plugin.column = Math.max(-1, ...plugin.sources.map((source) => source.column ?? 0)) + 1;
    heights[plugin.column] = (heights[plugin.column] ?? 0) + 1;
    plugin.x = plugin.column * COLUMN + 2;
    plugin.y = (heights[plugin.column] - 1) * ROW + 2;
  }
  return `0 0 ${(heights.length - 1) * COLUMN + WIDTH + 4} ${Math.max(...heights) * ROW}`;
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  return { ends: [from, to], line: svg("path", { d: `M${x1} ${y1}C${x1 + 30} ${y1} ${x2 - 30} ${y2} ${x2} ${y2}` }) };
}

function node(plugin, edges) {
  const { slot, provides, needs, x, y } = plugin;
  const group = svg(
    "g",
    { transform: `translate(${x} ${y})`, tabindex: 0, class: provides ? "provider" : "consumer" },
    svg("title", {}, `${slot} needs ${needs.join(", ") || "nothing"}`),
    svg("rect", { width: WIDTH, height: HEIGHT, rx: 6 }),
    svg("text", { x: 8, y: provides ? 15 : 22 }, provides ?? slot),
    svg("text", { x: 8, y: 29, class: "slot" }, provides ? slot : ""),
  );
  const light = () => edges.forEach(({ ends, line }) => line.classList.toggle("lit", ends.includes(plugin)));
  for (const type of ["pointerenter", "focus"]) group.addEventListener(type, light);
  return group;
}

export async function showGraph() {
  const plugins = await request("graph");
  const viewBox = place(plugins);
  const edges = plugins.flatMap((plugin) => plugin.sources.map((source) => edge(source, plugin)));
  const nodes = plugins.map((plugin) => node(plugin, edges));
  const legend = el("small", {}, "Filled boxes provide a seam. Point at a plugin to follow its lines.");
  const drawing = svg("svg", { viewBox, class: "graph" }, ...edges.map(({ line }) => line), ...nodes);
  dialog("Seams", legend, drawing).classList.add("wide");
}
