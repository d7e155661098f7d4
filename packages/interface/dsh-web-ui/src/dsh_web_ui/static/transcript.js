// Draws a session's entries, and the answer that is still arriving.

import { runCommand } from "./commands.js";
import { diffView } from "./diff.js";
import { appendBatched, button, el } from "./dom.js";
import { Markdown } from "./markdown.js";
import { buildAll } from "./nodes.js";
import { outputView } from "./outputs.js";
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

const folded = (label, content) => el("details.thinking", {}, el("summary", {}, label), content);

function attachment({ name, text }) {
  return text ? el("details.file", {}, el("summary", {}, name), el("pre", {}, text)) : el("div.file", { title: name }, name.split(", stored at ")[0]);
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
  #session;
  #elements = new Map(); // By the `seq` of each entry.
  #undone = [];
  #turn = null; // The turn whose first message is yet to come.
  #draft = null;

  constructor(root, session) {
    this.#root = root;
    this.#session = session;
    root.replaceChildren();
  }

  add(entries) {
    this.#draft?.element.remove();
    for (const entry of entries) {
      const element = this.#draw(entry);
      if (element) this.#elements.set(entry.seq, appendBatched(this.#placeOf(entry), element));
    }
    if (this.#draft) this.#root.append(this.#draft.element);
  }

  stream({ part, ...change }) {
    const draft = (this.#draft ??= { element: this.#root.appendChild(el("div.assistant.draft")), views: {} });
    if (!draft.views[part]) {
      const { element } = (draft.views[part] = new Markdown());
      draft.element.append(part === "reasoning" ? folded("Thinking", element) : element);
    }
    draft.views[part].update(change);
  }

  /** Drop the draft. What the log kept of it comes as an entry. */
  settle() {
    this.#draft?.element.remove();
    this.#draft = null;
  }

  markUndone(seqs) {
    for (const element of this.#undone) element.classList.remove("undone");
    this.#undone = seqs.map((seq) => this.#elements.get(seq)).filter((each) => each && !each.matches(".rewind"));
    for (const element of this.#undone) element.classList.add("undone");
  }

  /** The element of that entry, or else of the last before it. */
  find(seq) {
    return this.#elements.get([...this.#elements.keys()].findLast((each) => each <= seq));
  }

  /** The calls that a program makes are inside its own card. */
  #placeOf({ parent }) {
    const outer = this.#elements.get(parent ?? -1);
    if (!outer) return this.#root;
    if (!outer.matches(".touched")) outer.open = true;
    return outer.querySelector(".inner") ?? outer.appendChild(el("div.inner"));
  }

  #draw(entry) {
    switch (entry.kind) {
      case "turn":
        this.#turn = entry.turn;
        return null;
      case "user":
        return this.#message(entry);
      case "assistant":
        if (!entry.text && !entry.reasoning) return null;
        return el("div.assistant", {}, entry.reasoning && folded("Thinking", Markdown.of(entry.thoughts)), Markdown.of(entry.nodes));
      case "call":
        return this.#startCall(entry);
      case "result":
        return this.#finishCall(entry);
      case "check":
        return el(`details.call.${entry.failed ? "failed" : "done"}`, {}, el("summary", {}, entry.text), el("pre", {}, entry.output));
      case "table":
        return el("div.table", {}, el("table", {}, entry.rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, cell))))));
      case "diff":
        return diffView(entry.diff);
      default:
        return el(`p.remark${entry.failed ? ".failed" : entry.isRewind ? ".rewind" : ""}`, {}, buildAll(entry.nodes));
    }
  }

  #message({ typed, files, images }) {
    const turn = this.#turn;
    this.#turn = null;
    const rewind = turn && Object.assign(button("Rewind", () => runCommand(`/rewind ${turn}`), ".quiet"), { title: `Go back to before turn ${turn}` });
    return el("div.said", {}, rewind, el("div.user", {}, typed, files.map(attachment), images.map(picture)));
  }

  #startCall({ seq, name, gist, arguments: written }) {
    const onclick = () => card.classList.add("touched");
    const summary = el("summary", { onclick }, el("strong", {}, name), el("code.grow", {}, gist), el("small", {}, "…"));
    const card = el("details.call.running", {}, summary, argumentsView(written), outputView(this.#session, seq));
    return card;
  }

  #finishCall({ call, outcome, exitCode, job, calls, failedCalls, diff, text, nodes, images }) {
    const card = this.#elements.get(call);
    if (!card) return;
    card.classList.replace("running", outcome);
    const ending = exitCode ? `exit code ${exitCode}` : outcome !== "done" && outcome;
    const inner = calls > 0 && `${calls} ${calls === 1 ? "call" : "calls"}${failedCalls ? `, ${failedCalls} failed or refused` : ""}`;
    card.querySelector("small").textContent = [inner, job, ending].filter(Boolean).join(" · ");
    if (diff) card.querySelector(".arguments").replaceWith(diffView(diff.replace(FILE_HEADER, "")));
    else card.append(el("pre.result", {}, nodes ? buildAll(nodes) : text), ...images.map(picture));
    const showsItself = (diff || images.length) && !card.parentElement.closest(".call");
    if (!card.matches(".touched")) card.open = Boolean(showsItself || (card.open && outcome !== "done"));
  }
}
