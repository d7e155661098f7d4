// What commands have printed. One may be shown in several places, which all follow it.

import { el } from "./dom.js";
import { buildAll } from "./nodes.js";
import { on } from "./socket.js";

const outputs = new Map();

const keyOf = (session, call) => `${call} ${session}`;

function fill(view) {
  const { nodes = [], isCut } = outputs.get(view.dataset.output) ?? {};
  const isAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 30;
  view.hidden = !nodes.some(Boolean);
  view.replaceChildren(el("div", {}, isCut && el("small", {}, "Only the end is shown.\n"), buildAll(nodes)));
  if (isAtEnd) view.scrollTop = view.scrollHeight;
}

export function outputView(session, call) {
  const view = el("pre.output", { hidden: true });
  view.dataset.output = keyOf(session, call);
  if (outputs.has(view.dataset.output)) fill(view);
  return view;
}

on("output", (output) => {
  const key = keyOf(output.session, output.call);
  outputs.set(key, output);
  for (const view of document.querySelectorAll(`[data-output="${CSS.escape(key)}"]`)) {
    const card = view.closest(".call.running:not(.touched)");
    if (card) card.open = true;
    fill(view);
  }
});
on("opened", () => outputs.clear());
