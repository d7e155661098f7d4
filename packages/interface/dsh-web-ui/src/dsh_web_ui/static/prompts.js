// Approvals and questions. Neither takes the focus, so a key meant for a message cannot answer one.

import { diffView } from "./diff.js";
import { button, byId, el } from "./dom.js";
import { on, request } from "./socket.js";

const cards = new Map();

function answerForm(label, submitLabel, submit) {
  const input = el("input.grow", { placeholder: label, ariaLabel: label });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(input.value.toWellFormed());
  };
  return el("form.row.grow", { onsubmit }, input, el("button", {}, submitLabel));
}

function approval({ tool, text, preview, arguments: all, isDiff, bySubagent, offers }, reply) {
  return [
    el("strong", {}, `Allow ${bySubagent ? "a subagent's " : ""}${tool}?`),
    el("p", {}, text),
    isDiff ? diffView(preview) : el("pre", {}, preview),
    all !== preview && el("details.thinking", {}, el("summary", {}, "All arguments"), el("pre", {}, all)),
    el(
      "div.row.wrap",
      {},
      offers.map(({ choice, label }) => button(label, () => reply({ choice }), choice === "once" ? ".primary" : "")),
      answerForm("Why not (optional)", "Deny", (why) => reply({ choice: "no", text: why })),
    ),
  ];
}

function question({ text, options }, reply) {
  return [
    el(text.includes("\n") ? "p.lines" : "strong", {}, text),
    el(
      "div.row.wrap",
      {},
      options.map((option) => button(option, () => reply({ text: option }))),
      answerForm("Your answer", "Answer", (answer) => reply({ text: answer })),
      button("Skip", () => reply({}), ".quiet"),
    ),
  ];
}

function draft({ text }, reply) {
  const field = el("textarea", { value: text, ariaLabel: "Your version" });
  const save = button("Save", () => reply({ text: field.value.toWellFormed() }), ".primary");
  return [field, el("div.row", {}, save, button("Leave it as it was", () => reply({}), ".quiet"))];
}

// The second half of a double click must not answer the prompt that takes this one's place.
function ignoreRepeat(event) {
  if (event.detail < 2) return;
  event.stopPropagation();
  event.preventDefault();
}

function show({ prompts }) {
  for (const [id, card] of cards) {
    if (prompts.some((prompt) => prompt.id === id)) continue;
    if (card.contains(document.activeElement)) byId("message").focus();
    card.remove();
    cards.delete(id);
  }
  for (const prompt of prompts.filter(({ id }) => !cards.has(id))) {
    const reply = (answer) => request("reply", { prompt: prompt.id, ...answer });
    const card = el("section.prompt", {}, { approval, question, draft }[prompt.kind](prompt, reply));
    card.addEventListener("click", ignoreRepeat, true);
    cards.set(prompt.id, byId("prompts").appendChild(card));
  }
  byId("transcript").classList.toggle("waiting", prompts.length > 0);
  document.title = prompts.length ? "● dsh needs you" : "dsh";
}

on("prompts", show);
on("closed", () => show({ prompts: [] }));
