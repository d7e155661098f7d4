// The status line, the goal, the to-do list, jobs, ports and subagents.

import { runCommand } from "./commands.js";
import { button, byId, dialog, el, whenChanged } from "./dom.js";
import { outputView } from "./outputs.js";
import { current } from "./sessions.js";
import { isConnected, on, request } from "./socket.js";
import { Transcript } from "./transcript.js";

const MARKS = { pending: "○", in_progress: "◐", completed: "●" };
const compact = new Intl.NumberFormat("en", { notation: "compact" });
let followed = null; // The subagent whose dialog is open.

function panel(drawItems, heading) {
  const element = byId("panels").appendChild(el("details", { hidden: true }, el("summary"), el("ul")));
  return whenChanged((items) => {
    element.hidden = !items.length;
    element.firstChild.textContent = heading(items);
    element.lastChild.replaceChildren(...drawItems(items));
  });
}

/** Such as "Jobs · 1 running, 2 failed". */
const tally = (title) => (items) => {
  const counts = Object.entries(Object.groupBy(items, ({ state }) => state)).map(([state, all]) => `${all.length} ${state}`);
  return `${title} · ${counts.join(", ")}`;
};

function todoItem({ content, status }) {
  return el(`li.${status}`, { title: status.replace("_", " ") }, `${MARKS[status]} ${content}`);
}

function showJob({ label, call }) {
  const view = outputView(current.id, call);
  dialog(label, view, el("p.no-output", {}, "It has printed nothing.")).classList.add("wide");
  view.scrollTop = view.scrollHeight;
}

function jobItem(job) {
  const { id, label, summary, over, state, call } = job;
  return el(
    "li.row",
    {},
    el("code.grow", {}, label),
    el(`small.state.${state}`, {}, summary.replace("completed", state)),
    call !== null && button("Output", () => showJob(job), ".quiet"),
    !over && button("Kill", () => runCommand(`/jobs kill ${id}`), ".quiet"),
  );
}

function showSubagent({ id, label }) {
  const root = el("div.transcript");
  followed = { id, transcript: new Transcript(root, id) };
  const box = dialog(label, root);
  box.classList.add("wide");
  box.addEventListener("close", () => isConnected() && request("follow"));
  return request("follow", { session: id });
}

function subagentTree(all, parent = all[0]?.parent) {
  return all
    .filter((child) => child.parent === parent)
    .map((child) =>
      el(
        "li",
        {},
        child.inProcess ? button(child.label, () => showSubagent(child), ".quiet") : child.label,
        el("small", {}, ` ${child.provider} · `, el(`span.state.${child.state}`, {}, child.state)),
        el("ul", {}, subagentTree(all, child.id)),
      ),
    );
}

const showTodos = panel(
  (todos) => todos.map(todoItem),
  (todos) => `To do · ${todos.filter(({ status }) => status === "completed").length} of ${todos.length} done`,
);
const showJobs = panel((jobs) => jobs.map(jobItem), tally("Jobs"));
const showSubagents = panel(subagentTree, tally("Subagents"));

const links = byId("panels").appendChild(el("div.row", { id: "ports" }));
const showPorts = whenChanged((ports) => {
  const link = ([port, local]) => el("a", { href: `http://localhost:${local}`, target: "_blank", rel: "noreferrer" }, `Open port ${port}`);
  links.replaceChildren(...ports.map(link));
});
const showOffers = whenChanged((offers) => {
  const row = ({ text, label, command }) => el("p.row", {}, el("span.grow", {}, text), button(label, () => runCommand(`/${command}`), ".primary"));
  byId("offers").replaceChildren(...offers.map(row));
});

const showGoal = whenChanged((goal) => {
  const act = (label, word) => button(label, () => runCommand(`/goal ${word}`), ".quiet");
  byId("goal").hidden = !goal;
  if (goal) byId("goal").replaceChildren(el("span.grow", {}, goal.text), ...(goal.isPaused ? [act("Resume", "resume")] : []), act("Drop", "off"));
});

function usage({ world, context, cost }) {
  const size = context?.window ? ` of ${compact.format(context.window)}` : "";
  const parts = [world, context && `${compact.format(context.tokens)}${size} tokens`, cost && `$${cost.toFixed(3)}`];
  return parts.filter(Boolean).join(" · ");
}

function showLists({ todos = [], jobs = [], subagents = [], ports = [], offers = [], goal = null }) {
  showGoal(goal);
  showTodos(todos);
  showJobs(jobs);
  showSubagents(subagents);
  showPorts(ports);
  showOffers(offers);
}

on("panels", (panels) => {
  const { model, effort, permission, planning, worktree, commands } = panels;
  byId("model").textContent = [model.replace(/^[^/]*\//, ""), effort].filter(Boolean).join(" ");
  byId("permission").textContent = permission;
  byId("permission").classList.toggle("failed", ["danger-full-access", "unconfined"].includes(permission));
  byId("plan").ariaPressed = Boolean(planning);
  byId("usage").textContent = usage(panels);
  Object.assign(byId("worktree"), { hidden: !worktree, textContent: `Worktree ${worktree}` });
  for (const control of document.querySelectorAll("[data-command]")) control.disabled = !commands.includes(control.dataset.command.slice(1));
  showLists(panels);
});
on("subagent", ({ session, entries }) => session === followed?.id && followed.transcript.add(entries));
for (const type of ["opened", "closed", "disconnected"]) on(type, () => showLists({}));
