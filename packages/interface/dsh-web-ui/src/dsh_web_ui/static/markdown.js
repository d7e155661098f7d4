// The Markdown that models write, drawn a line at a time, so that each line is read only once.

import { appendBatched, el } from "./dom.js";

// Every repeat is bounded, so that no line takes quadratic time.
const INLINE =
  /`([^`]{1,500})`|\*\*(\S.{0,500}?)\*\*|(?<![\w*])\*([^\s*][^*]{0,300})\*|\[([^[\]]{1,300})\]\((https?:\/\/[^\s)]{1,2000})\)/g;
const LONGEST_TAIL = 2000;

function inline(text) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, code, strong, emphasis, label, href] = match;
    nodes.push(text.slice(end, match.index));
    if (code) nodes.push(el("code", {}, code));
    else if (strong) nodes.push(el("strong", {}, inline(strong)));
    else if (emphasis) nodes.push(el("em", {}, emphasis));
    else nodes.push(el("a", { href, title: href, target: "_blank", rel: "noreferrer" }, label));
    end = match.index + whole.length;
  }
  return [...nodes, text.slice(end)];
}

export class Markdown {
  element = el("div.markdown");
  #block = null; // The element that the next line may continue.
  #fence = null;
  #tail = el("div.tail"); // The unfinished line, as it was written.

  static of(text) {
    const markdown = new Markdown();
    for (const line of text.split("\n")) markdown.#addLine(line);
    return markdown.element;
  }

  append(text) {
    const lines = (this.#tail.textContent + text).split("\n");
    let rest = lines.pop();
    // The browser lays a line out anew whenever it grows, so an endless one is drawn in pieces.
    if (rest.length > LONGEST_TAIL) {
      lines.push(rest);
      rest = "";
    }
    this.#tail.remove();
    for (const line of lines) this.#addLine(line);
    this.#tail.textContent = rest;
    (this.#fence ? this.#block : this.element).append(this.#tail);
  }

  #addLine(written) {
    const line = written.replace(/\r$/, "");
    let match;
    if (this.#fence) this.#addCode(line);
    else if ((match = line.match(/^\s*(`{3,}(?!.*`)|~{3,})/))) {
      this.#start("pre");
      this.#fence = match[1];
    } else if (!line.trim()) this.#block = null;
    else if ((match = line.match(/^(#{1,6}) (.*)/))) {
      this.#start(`h${Math.min(match[1].length + 1, 4)}`).append(...inline(match[2]));
    } else if (/^(-{3,}|\*{3,})$/.test(line)) this.#start("hr");
    else if ((match = line.match(/^(\s*)([-*+]|\d{1,9}[.)]) (.*)/))) this.#addItem(...match.slice(1));
    else if (line.startsWith("|")) this.#addRow(line);
    else if (line.startsWith(">")) this.#continue("blockquote").append(el("div", {}, inline(line.slice(1))));
    else this.#continue("p").append(el("span", {}, inline(line)));
  }

  #addCode(line) {
    const bare = line.trim();
    if (bare.startsWith(this.#fence) && /^[`~]+$/.test(bare)) this.#fence = this.#block = null;
    else appendBatched(this.#block, el("div", {}, line || "\n"));
  }

  #addItem(indent, marker, text) {
    const isNumbered = /\d/.test(marker);
    const item = el("li", isNumbered ? { value: parseInt(marker, 10) } : {}, inline(text));
    item.style.marginLeft = `${Math.min(indent.length, 12) * 0.6}em`;
    this.#continue(isNumbered ? "ol" : "ul").append(item);
  }

  #addRow(line) {
    if (/^[\s|:-]+$/.test(line)) return;
    const table = this.#continue("table");
    const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
    const cell = (text) => el(table.firstChild ? "td" : "th", {}, inline(text.replaceAll("\\|", "|")));
    table.append(el("tr", {}, cells.map(cell)));
  }

  #continue(tag) {
    return this.#block?.localName === tag ? this.#block : this.#start(tag);
  }

  #start(tag) {
    this.#block = appendBatched(this.element, el(tag));
    return this.#block;
  }
}
