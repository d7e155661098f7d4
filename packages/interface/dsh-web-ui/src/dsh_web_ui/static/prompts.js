// Approvals and questions. Neither takes the focus, so a key meant for a message cannot answer one.

import { diffView } from "./diff.js";
import { button, byId, el, submitting } from "./dom.js";
import { keep, sendDraft, setDraft } from "./drafts.js";
import { Markdown } from "./markdown.js";
import { on, request } from "./socket.js";

const cards = new Map();

function answerForm(field, label, submitLabel, submit) {
  const input = keep(field, el("input.grow", { placeholder: label, ariaLabel: label }));
  return el("form.row.grow", { onsubmit: submitting(() => sendDraft(field, submit)) }, input, el("button", {}, submitLabel));
}

/** What it says scrolls by itself, so that the buttons stay in view. */
const card = (heading, body, controls) => [heading, el("div.body", {}, body), el("div.row.wrap", {}, controls.flat())];

function approval({ tool, text, preview, arguments: all, isDiff, bySubagent, offers }, field, reply) {
  return card(
    el("strong", {}, `Allow ${bySubagent ? "a subagent's " : ""}${tool}?`),
    [
      el("p", {}, text),
      isDiff ? diffView(preview) : el("pre", {}, preview),
      all !== preview && el("details.thinking", {}, el("summary", {}, "All arguments"), el("pre", {}, all)),
    ],
    [
      offers.map(({ choice, label }) => button(label, () => reply({ choice }), choice === "once" ? ".primary" : "")),
      answerForm(field, "Why not (optional)", "Deny", (why) => reply({ choice: "no", text: why })),
    ],
  );
}

function question({ nodes, options }, field, reply) {
  return card(null, Markdown.of(nodes), [
    options.map((option) => button(option, () => reply({ text: option }))),
    answerForm(field, "Your answer", "Answer", (text) => reply({ text })),
    button("Skip", () => reply({}), ".quiet"),
  ]);
}

function draft({ text }, field, reply) {
  const box = keep(field, el("textarea", { ariaLabel: "Your version" }), text);
  const save = () => sendDraft(field, (edited) => reply({ text: edited }));
  const leave = () => {
    setDraft(field, "");
    return reply({});
  };
  return card(null, box, [button("Save", save, ".primary"), button("Leave it as it was", leave, ".quiet")]);
}

function show({ prompts = [] }) {
  for (const [id, shown] of cards) {
    if (prompts.some((prompt) => prompt.id === id)) continue;
    if (shown.contains(document.activeElement)) byId("message").focus();
    shown.remove();
    cards.delete(id);
  }
  for (const prompt of prompts.filter(({ id }) => !cards.has(id))) {
    const reply = (answer) => request("reply", { prompt: prompt.id, ...answer });
    const content = { approval, question, draft }[prompt.kind](prompt, `prompt:${prompt.id}`, reply);
    cards.set(prompt.id, byId("prompts").appendChild(el("section.prompt", {}, content)));
  }
  byId("transcript").classList.toggle("waiting", prompts.length > 0);
}

for (const type of ["prompts", "closed", "disconnected"]) on(type, show);
