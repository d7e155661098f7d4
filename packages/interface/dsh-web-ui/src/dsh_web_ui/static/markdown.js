// An answer's blocks. dsh parses them, and says which of them later text can still change.

import { appendBatched, el } from "./dom.js";
import { buildAll } from "./nodes.js";

const [LONGEST_PIECE, BATCHES_A_GROUP] = [1000, 8];

export class Markdown {
  #done = el("div");
  #open = el("div.blocks");
  #raw = el("div.raw");
  element = el("div.markdown", {}, this.#done, this.#open, this.#raw);

  static of(nodes) {
    const markdown = new Markdown();
    markdown.update({ done: nodes });
    return markdown.element;
  }

  update({ done, open, raw }) {
    for (const block of buildAll(done)) this.#addBlock(block);
    if (open) {
      this.#open.replaceChildren(el("div.batch", {}, buildAll(open)));
      this.#raw.replaceChildren();
      this.#raw.classList.toggle("in-code", open.at(-1)?.[0] === "pre");
    }
    if (raw) this.#addRaw(raw);
  }

  /** The browser goes through the batches beside each one that changes, so they are grouped too. */
  #addBlock(block) {
    const last = this.#done.lastChild;
    const hasRoom = last && last.childElementCount < BATCHES_A_GROUP;
    appendBatched(hasRoom ? last : this.#done.appendChild(el("div.blocks")), block);
  }

  /** The browser lays a piece out anew whenever it grows, so none grows for long. */
  #addRaw(text) {
    const piece = this.#raw.lastChild ?? this.#raw.appendChild(el("div"));
    const isFull = piece.textContent.length > LONGEST_PIECE;
    const cut = isFull ? text.indexOf("\n") + 1 : text.length;
    piece.append(text.slice(0, cut));
    if (isFull) this.#raw.append(el("div", {}, text.slice(cut)));
  }
}
