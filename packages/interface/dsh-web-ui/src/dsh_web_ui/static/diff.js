import { el } from "./dom.js";

/** A unified diff of any number of files, with every line shown. */
export function diffView(diff) {
  let inHunk = false;
  const lines = diff.replace(/\n$/, "").split("\n").map((line) => {
    if (line.startsWith("@@")) inHunk = true;
    else if (line.startsWith("diff ")) inHunk = false;
    const kind = inHunk ? { "+": "added", "-": "removed", "@": "meta" }[line[0]] : "meta";
    return el(kind ? `div.${kind}` : "div", {}, line || " ");
  });
  return el("pre.diff", {}, lines);
}
