// The status line, the to-do list, jobs, subagents and queued messages.

import { button, byId, dialog, el } from "./dom.js";
import { on, request } from "./socket.js";
import { Transcript } from "./transcript.js";

const MARKS = { pending: "○", in_progress: "◐", completed: "●" };
const compact = new Intl.NumberFormat("en", { notation: "compact" });

/** It is drawn again only when its items change, so that it keeps the focus. */
function panel(title, drawItems, isFinished) {
  const element = byId("panels").appendChild(el("details", { hidden: true }, el("summary"), el("ul")));
  let drawn;
  return (items) => {
    if (drawn === (drawn = JSON.stringify(items))) return;
    element.hidden = !items.length;
    element.firstChild.textContent = `${title} · ${items.filter(isFinished).length} of ${items.length} done`;
    element.lastChild.replaceChildren(...drawItems(items));
  };
}

function todoItem({ content, status }) {
  return el(`li.${status}`, { title: status.replace("_", " ") }, `${MARKS[status]} ${content}`);
}

function jobItem({ id, label, summary, over }) {
  const kill = () => request("send", { text: `/jobs kill ${id}` });
  return el("li.row", {}, el("code.grow", {}, label), el("small", {}, summary), !over && button("Kill", kill));
}

async function showSubagent({ id, label }) {
  const root = el("div.transcript");
  new Transcript(root).add(await request("transcript", { session: id }));
  dialog(label, root).classList.add("wide");
}

function subagentTree(all, parent = all[0]?.parent) {
  return all
    .filter((child) => child.parent === parent)
    .map((child) =>
      el(
        "li",
        {},
        child.inProcess ? button(child.label, () => showSubagent(child), ".quiet") : child.label,
        el("small", {}, ` ${child.provider}, ${child.running ? "running" : "ended"}`),
        el("ul", {}, subagentTree(all, child.id)),
      ),
    );
}

const showTodos = panel("To do", (todos) => todos.map(todoItem), (todo) => todo.status === "completed");
const showJobs = panel("Jobs", (jobs) => jobs.map(jobItem), (job) => job.over);
const showSubagents = panel("Subagents", subagentTree, (child) => !child.running);

function usage({ world, context, cost }) {
  const size = context?.window ? ` of ${compact.format(context.window)}` : "";
  const parts = [world, context && `${compact.format(context.tokens)}${size} tokens`, cost && `$${cost.toFixed(3)}`];
  return parts.filter(Boolean).join(" · ");
}

on("panels", (panels) => {
  byId("model").textContent = panels.model.replace(/^[^/]*\//, "");
  byId("permission").textContent = panels.permission;
  byId("permission").classList.toggle("failed", ["danger-full-access", "unconfined"].includes(panels.permission));
  byId("usage").textContent = usage(panels);
  byId("queued").replaceChildren(...panels.queued.map((text) => el("p", {}, `Queued: ${text}`)));
  showTodos(panels.todos);
  showJobs(panels.jobs);
  showSubagents(panels.subagents);
});
