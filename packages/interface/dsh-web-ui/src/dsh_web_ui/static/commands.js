// Slash commands that a button runs, and the dialogs in which any command asks.

import { button, dialog, el, report, submitting } from "./dom.js";
import { on, request } from "./socket.js";

const FEW_CHOICES = 8;

const running = new Map();
let asking = null;

/** A command that still runs is not sent again, so that an impatient press makes no second fork. */
export function runCommand(text) {
  report(null);
  if (!running.has(text)) running.set(text, request("send", { text }).finally(() => running.delete(text)));
  return running.get(text);
}

function ask(title, content, value = () => asking.returnValue) {
  dismiss();
  const box = (asking = dialog(title, ...content));
  box.addEventListener("close", () => {
    if (asking !== box) return;
    const picked = box.returnValue ? value() : null;
    asking = null;
    request("picked", { value: picked });
  });
  return box;
}

/** dsh has given up the question. */
function dismiss() {
  const box = asking;
  asking = null;
  box?.close();
}

/** `preview` is what the command has shown so far, which the dialog would cover. */
export function showChoices({ title, choices, current }, preview) {
  const rows = choices.map(({ value, label, detail }) => {
    const row = button([el("span", {}, label), el("small", {}, detail)], () => box.close(value), ".quiet.choice");
    return Object.assign(row, { ariaCurrent: value === current, autofocus: value === current });
  });
  const oninput = ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/);
    for (const row of rows) row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
  };
  const filter = el("input.grow", { type: "search", placeholder: "Type to narrow", ariaLabel: "Narrow", autofocus: true, oninput });
  const first = () => filter.value && rows.find((row) => !row.hidden)?.click();
  const form = rows.length > FEW_CHOICES && el("form.row", { onsubmit: submitting(first) }, filter);
  const box = ask(title, [preview, form, el("div.choices", {}, rows)]);
  box.classList.toggle("wide", Boolean(preview));
  rows.find((row) => row.autofocus)?.scrollIntoView({ block: "nearest" });
  return box;
}

on("secret", ({ title }) => {
  const key = el("input.grow", { type: "password", ariaLabel: "Key", autocomplete: "off", autofocus: true });
  const form = el("form.row", { onsubmit: submitting(() => box.close("given")) }, key, el("button.primary", {}, "Store"));
  const box = ask(title, [form], () => key.value);
});
on("opened", dismiss);
on("disconnected", dismiss);

for (const control of document.querySelectorAll("[data-command]")) control.onclick = () => runCommand(control.dataset.command);
