// Elements from the trees that dsh sends for Markdown, code and output. Only these tags are made.

import { runCommand } from "./commands.js";
import { button, el } from "./dom.js";

const TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul ol li blockquote hr br em strong s code span thead tbody tr th td".split(" "));
const FOLLOWED = /^(https?:\/\/|mailto:)/i;

function copyButton(code) {
  const control = button("Copy", async () => {
    await navigator.clipboard.writeText(code.textContent);
    control.textContent = "Copied";
    setTimeout(() => (control.textContent = "Copy"), 1500);
  });
  return control;
}

const SPECIAL = {
  a: ({ href, title }) => el("a", FOLLOWED.test(href) ? { href, title, target: "_blank", rel: "noreferrer" } : { title }),
  input: ({ checked }) => el("input", { type: "checkbox", disabled: true, checked }),
  button: ({ value }) => el("button.advice", { type: "button", onclick: () => runCommand(value) }),
  pre: () => el("pre"),
  table: () => el("table"),
};

function build(node) {
  if (typeof node === "string") return node;
  const [tag, { style, className, start, ...rest }, children] = node;
  const element = SPECIAL[tag]?.(rest) ?? el(TAGS.has(tag) ? tag : "span");
  if (className) element.className = className;
  if (start !== undefined) element.start = start;
  for (const name of ["color", "fontWeight", "textAlign"]) if (style?.[name]) element.style[name] = style[name];
  for (const child of children) element.append(build(child));
  if (tag === "pre") return el("div.code", {}, element, copyButton(element));
  return tag === "table" ? el("div.table", {}, element) : element;
}

export const buildAll = (nodes) => nodes.map(build);
