// Messages that the agent has not read yet. Each can be changed or taken back.

import { button, byId, el, submitting, whenChanged } from "./dom.js";
import { draftOf, keep, sendDraft, setDraft } from "./drafts.js";
import { on, request } from "./socket.js";

function editor({ id, text }, close) {
  const field = `queued:${id}`;
  const box = keep(field, el("textarea.grow", { ariaLabel: "Queued text", rows: 1 }), text);
  const save = () => (draftOf(field) ? sendDraft(field, (edited) => request("requeue", { message: id, text: edited })) : close());
  const cancel = () => {
    setDraft(field, "");
    close();
  };
  box.onkeydown = (event) => {
    if (event.isComposing || event.shiftKey || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    return event.key === "Enter" ? save() : cancel();
  };
  return el("form.row", { onsubmit: submitting(save) }, box, el("button", {}, "Save"), button("Cancel", cancel, ".quiet"));
}

function item(message) {
  const { id, text, files, canEdit } = message;
  const holder = el("div");
  const edit = () => {
    holder.replaceChildren(editor(message, () => holder.replaceChildren(line)));
    holder.querySelector("textarea").focus();
  };
  const line = el(
    "div.row",
    {},
    el("p.grow", {}, `Queued: ${text.slice(0, 300)}`, files > 0 && ` (${files} attached)`),
    canEdit && button("Edit", edit, ".quiet"),
    button("Withdraw", () => request("requeue", { message: id }), ".quiet"),
  );
  holder.append(line);
  if (draftOf(`queued:${id}`)) edit();
  return holder;
}

const draw = whenChanged((queue) => byId("queued").replaceChildren(...queue.map(item)));
on("panels", ({ queue }) => draw(queue));
on("opened", () => draw([]));
