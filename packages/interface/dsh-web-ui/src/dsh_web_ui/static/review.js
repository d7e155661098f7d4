// Changes by file. A comment on a line goes to the agent.

import { appendBatched, button, dialog, el, report, submitting } from "./dom.js";
import { draftOf, fieldNames, keep, sendDraft, setDraft } from "./drafts.js";
import { buildAll } from "./nodes.js";
import { request } from "./socket.js";

const EXTENTS = { turn: "Last turn", uncommitted: "Uncommitted" };
// A file starts folded if it is long or generated, or if many lines are open before it.
const [LONG_FILE, MOST_OPEN_LINES, MOST_OPEN_FILES] = [400, 1500, 20];
const GENERATED = /(\.lock|-lock\.(json|yaml)|\.min\.(js|css)|(^|\/)go\.sum)$/;
const KINDS = { "+": ".added", "-": ".removed", "@": ".meta", " ": "" };

const counts = ({ added, removed }) =>
  el("span.counts", {}, el("span.plus", {}, `+${added.toLocaleString()}`), " ", el("span.minus", {}, `−${removed.toLocaleString()}`));

function commentForm(place, code = "") {
  const field = `comment:${place}`;
  const box = keep(field, el("textarea.grow", { ariaLabel: "Comment", placeholder: `A comment on ${place}`, rows: 1 }));
  const quote = code.trim() ? `\n> ${code.slice(0, 300)}` : "";
  const send = () =>
    box.value.trim() &&
    sendDraft(field, async (text) => {
      await request("send", { text: `On ${place}:${quote}\n\n${text}` });
      form.replaceWith(el("p.comment", {}, el("small", {}, "Sent to the agent: "), text));
    });
  const cancel = () => {
    setDraft(field, "");
    form.remove();
  };
  box.onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submitting(send)(event);
  };
  const form = el("form.row.comment", { onsubmit: submitting(send) }, box, el("button.primary", {}, "Comment"), button("Cancel", cancel, ".quiet"));
  return form;
}

function lineView(path, line) {
  const place = line.new === null ? `${path}, removed line ${line.old}` : `${path}, line ${line.new}`;
  const code = el("code", {}, buildAll(line.nodes));
  const comment = () => {
    if (!view.nextSibling?.matches("form")) view.after(commentForm(place, code.textContent));
    view.nextSibling.firstChild.focus();
  };
  const number = line.sign === "@" ? el("span") : el("button", { type: "button", title: "Comment", ariaLabel: `Comment on ${place}`, onclick: comment }, `${line.new ?? line.old}`);
  const view = el(`div.line${KINDS[line.sign]}`, {}, number, el("span", {}, line.sign === "@" ? "" : line.sign), code);
  return view;
}

function fileView(file, index, open) {
  const [lines, foot] = [el("div.lines"), el("p.foot")];
  let shown = 0;
  async function load() {
    foot.replaceChildren("Loading…");
    const page = await request("changed_lines", { file: index, start: shown });
    for (const line of page.lines) appendBatched(lines, lineView(file.path, line));
    shown += page.lines.length;
    const ending = page.isCut ? "The rest is too long to show." : shown ? "" : "There are no lines to show.";
    foot.replaceChildren(page.more ? button(`Show more (${page.more.toLocaleString()} lines)`, load) : ending);
  }
  const summary = el("summary", {}, el("code.grow", { title: file.path }, file.path), el("small", {}, file.note), counts(file));
  const view = el("details.changed", { open }, summary, lines, foot);
  view.addEventListener("toggle", load, { once: true });
  return view;
}

function reviewView({ title, files, remarks }) {
  const total = { added: 0, removed: 0 };
  let [openLines, openFiles] = [0, 0];
  const list = el("div");
  files.forEach((file, index) => {
    const size = file.added + file.removed;
    const fits = size > 0 && size <= LONG_FILE && openLines + size <= MOST_OPEN_LINES && openFiles < MOST_OPEN_FILES;
    const open = fits && !GENERATED.test(file.path);
    if (open) [openLines, openFiles] = [openLines + size, openFiles + 1];
    total.added += file.added;
    total.removed += file.removed;
    appendBatched(list, fileView(file, index, open));
  });
  const size = files.length ? [`${files.length.toLocaleString()} ${files.length === 1 ? "file" : "files"} `, counts(total)] : "no changes";
  // Their lines may have moved or be folded, so they come first.
  const unsent = fieldNames().filter((name) => name.startsWith("comment:") && draftOf(name));
  return [
    title && el("p", {}, `${title}: `, size, files.length > 0 && el("small.hint", {}, "Press a line's number to comment on it.")),
    remarks.map((remark) => el("p.remark", {}, remark)),
    unsent.map((name) => el("div", {}, el("small", {}, `Not sent yet, on ${name.slice(8)}`), commentForm(name.slice(8)))),
    list,
  ].flat();
}

export async function showChanges() {
  const body = el("div.review");
  const tabs = Object.entries(EXTENTS).map(([value, label]) => Object.assign(button(label, () => show(value), ".quiet"), { value }));
  async function show(extent) {
    report(null);
    body.replaceChildren(el("p.remark", {}, "Loading…"));
    for (const tab of tabs) tab.disabled = true;
    const review = await request("changes", { extent }).finally(() => tabs.forEach((tab) => (tab.disabled = false)));
    for (const tab of tabs) tab.ariaCurrent = tab.value === review.extent;
    body.replaceChildren(el("div", {}, reviewView(review)));
  }
  dialog("Changes", el("div.row", {}, tabs), body).classList.add("wide", "tall");
  await show(null);
}
