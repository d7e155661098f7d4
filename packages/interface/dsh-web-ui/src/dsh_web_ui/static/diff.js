// A short diff in the conversation, or in a request for approval.

import { appendBatched, el } from "./dom.js";

/** A unified diff of any number of files, with every line there. A long one scrolls in its box. */
export function diffView(diff) {
  const view = el("pre.diff");
  let inHunk = false;
  for (const line of diff.replace(/\n$/, "").split("\n")) {
    if (line.startsWith("@@")) inHunk = true;
    else if (line.startsWith("diff ")) inHunk = false;
    const kind = inHunk ? { "+": "added", "-": "removed", "@": "meta" }[line[0]] : "meta";
    appendBatched(view, el(kind ? `div.${kind}` : "div", {}, line || " "));
  }
  return view;
}
