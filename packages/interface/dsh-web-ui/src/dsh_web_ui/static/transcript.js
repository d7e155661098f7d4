// Draws a session's entries, and the answer that is still arriving.

import { diffView } from "./diff.js";
import { appendBatched, el } from "./dom.js";
import { Markdown } from "./markdown.js";
import { request } from "./socket.js";

const FILE_HEADER = /^--- .*\n\+\+\+ .*\n/; // A card names its file already.

function picture({ id, label }) {
  const image = el("img", { alt: label });
  request("image", { attachment: id }).then(
    (address) => (image.src = address),
    (error) => (image.alt = `${label}: ${error.message}`),
  );
  return image;
}

function thinking(content) {
  return el("details.thinking", {}, el("summary", {}, "Thinking"), content);
}

function argumentsView(written) {
  try {
    const show = (value) => (typeof value === "string" ? value : JSON.stringify(value));
    const lines = Object.entries(JSON.parse(written)).map(([name, value]) => `${name}: ${show(value)}`);
    return el("pre.arguments", {}, lines.join("\n"));
  } catch {
    return el("pre.arguments", {}, written);
  }
}

export class Transcript {
  #root;
  #calls = new Map();
  #draft = null;

  constructor(root) {
    this.#root = root;
    root.replaceChildren();
  }

  add(entries) {
    this.#draft?.element.remove();
    for (const entry of entries) {
      const element = this.#draw(entry);
      if (element) appendBatched(this.#root, element);
    }
    if (this.#draft) this.#root.append(this.#draft.element);
  }

  /** Deltas are gathered, and drawn once for each frame. */
  stream(part, text) {
    const draft = (this.#draft ??= { element: this.#root.appendChild(el("div.assistant.draft")), views: {} });
    if (!draft.views[part]) {
      const markdown = new Markdown();
      draft.element.append(part === "reasoning" ? thinking(markdown.element) : markdown.element);
      draft.views[part] = { markdown, unseen: "" };
    }
    const view = draft.views[part];
    if (!view.unseen) {
      requestAnimationFrame(() => {
        if (draft === this.#draft) view.markdown.append(view.unseen);
        view.unseen = "";
      });
    }
    view.unseen += text;
  }

  /** Drop the draft. What the log kept of it comes as an entry. */
  settle() {
    this.#draft?.element.remove();
    this.#draft = null;
  }

  #draw(entry) {
    const { text, reasoning } = entry;
    switch (entry.kind) {
      case "user":
        return el("div.user", {}, text, entry.images.map(picture));
      case "assistant":
        if (!text && !reasoning) return null;
        return el("div.assistant", {}, reasoning && thinking(Markdown.of(reasoning)), Markdown.of(text));
      case "call":
        return this.#startCall(entry);
      case "result":
        return this.#finishCall(entry);
      case "table":
        return el("table", {}, entry.rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, cell)))));
      case "diff":
        return diffView(entry.diff);
      default:
        return el(entry.failed ? "p.remark.failed" : "p.remark", {}, text);
    }
  }

  #startCall({ id, name, gist, arguments: written }) {
    const summary = el("summary", {}, el("strong", {}, name), el("code.grow", {}, gist), el("small", {}, "…"));
    const card = el("details.call.running", {}, summary, argumentsView(written));
    this.#calls.set(id, card);
    return card;
  }

  #finishCall({ id, failed, diff, text, images }) {
    const card = this.#calls.get(id);
    if (!card) return;
    card.classList.replace("running", failed ? "failed" : "done");
    card.querySelector("small").textContent = failed ? "failed" : "";
    if (diff) card.querySelector(".arguments").replaceWith(diffView(diff.replace(FILE_HEADER, "")));
    else card.append(el("pre", {}, text), ...images.map(picture));
    card.open ||= Boolean(diff || images.length);
  }
}
