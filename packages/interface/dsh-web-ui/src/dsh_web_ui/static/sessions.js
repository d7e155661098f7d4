// The list of sessions, and which of them this tab shows. The address names it, for a reload.

import { runCommand } from "./commands.js";
import { button, byId, dialog, el, report, submitting } from "./dom.js";
import { whileSwitching } from "./drafts.js";
import { on, request } from "./socket.js";

const PAGE = 200;
const when = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "numeric" });

/** `seq` is the entry to open at, if not the end. `switching` has the commands that leave a session. */
export const current = { id: null, cwd: null, seq: null, switching: [], opening: Promise.resolve() };
export const sessions = new Map();
const rows = new Map();
let hits = new Map();
let most = PAGE;
let searching = null;

export const folderName = (path) => path.split(/[\\/]/).findLast(Boolean) ?? path;

export function open(params, seq = null) {
  showSidebar(false);
  const opening = request("open", params);
  const stays = params.session && params.session === current.id;
  return Object.assign(current, { seq, opening: stays ? opening : whileSwitching(opening) }).opening;
}

/** One that was never used is not kept, so an old address may name none. */
export async function openFromAddress() {
  const session = new URLSearchParams(location.search).get("session");
  await open({ session }).catch(async (error) => {
    if (session && !(current.id && sessions.has(session))) await open({ cwd: current.cwd }).catch(() => {});
    report(error);
  });
}

export async function loadSessions() {
  const all = await request("sessions");
  sessions.clear();
  for (const session of all) sessions.set(session.id, session);
  draw();
}

function showSidebar(shown) {
  byId("sidebar").classList.toggle("shown", shown);
  byId("menu").ariaExpanded = shown;
  byId(shown ? "search" : "message").focus();
}

const origin = ({ parent }) => `Fork of ${sessions.get(parent)?.title ?? "a session that is gone"}`;

/** A session keeps its button, so that a change in the list cannot swallow a click or the focus. */
function row(session) {
  const { id, title, cwd, workspace, worktree, time, state, unread, hasDraft, parent } = session;
  if (!rows.has(id)) rows.set(id, el("button.quiet.choice", { onclick: () => open({ session: id }, hits.get(id)?.seq) }));
  const facts = [hasDraft && "draft", worktree ? `worktree ${worktree}` : folderName(workspace), when.format(time)].filter(Boolean).join(" · ");
  const control = Object.assign(rows.get(id), { title: cwd, ariaCurrent: id === current.id });
  control.classList.toggle("unread", unread);
  control.replaceChildren(
    el("span", {}, title),
    ...(parent ? [el("small", {}, `↳ ${origin(session)}`)] : []),
    el("small", {}, state && [el(`span.state.${state}`, {}, state), " · "], facts),
    ...(hits.has(id) ? [el("small.snippet", {}, hits.get(id).snippet)] : []),
  );
  return control;
}

function draw() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const matches = ({ id, title, cwd }) => hits.has(id) || words.every((word) => `${title} ${cwd} ${id}`.toLowerCase().includes(word));
  const found = [...sessions.values()].filter(matches).sort((a, b) => b.time - a.time);
  const shown = found.slice(0, most).map(row);
  const showMore = () => {
    most += PAGE;
    draw();
  };
  if (found.length > most) shown.push(button(`Show more (${(found.length - most).toLocaleString()} older)`, showMore, ".quiet"));
  if (!found.length) shown.push(el("small", {}, searching ? "Searching…" : "No sessions."));
  const list = byId("sessions");
  shown.forEach((each, at) => list.children[at] === each || list.insertBefore(each, list.children[at] ?? null));
  while (list.children.length > shown.length) list.lastChild.remove();
  drawHeading();
}

function drawHeading() {
  const session = sessions.get(current.id);
  byId("title").textContent = session?.title ?? "A new session";
  byId("parent").hidden = !session?.parent;
  if (session?.parent) Object.assign(byId("parent"), { textContent: origin(session), disabled: !sessions.has(session.parent) });
  dispatchEvent(new Event("listed"));
}

/** One search at a time, and then one more if the words have changed meanwhile. */
async function search() {
  if (searching) return draw();
  try {
    while (searching !== byId("search").value) {
      searching = byId("search").value;
      draw();
      const found = searching.trim() ? await request("search", { query: searching.toWellFormed() }) : [];
      hits = new Map(found.map((hit) => [hit.session, hit]));
    }
  } finally {
    searching = null;
    draw();
  }
}

function rename() {
  const name = el("input.grow", { ariaLabel: "Title", value: sessions.get(current.id)?.title ?? "", maxLength: 200, autofocus: true });
  const save = () => runCommand(`/rename ${name.value}`).then(() => box.close());
  const box = dialog("Rename", el("form.row", { onsubmit: submitting(save) }, name, el("button.primary", {}, "Save")));
  name.select();
}

on("opened", ({ id, workspace }) => {
  const address = `?${new URLSearchParams({ session: id })}`;
  history[current.id && location.search !== address ? "pushState" : "replaceState"](null, "", address);
  Object.assign(current, { id, cwd: workspace });
  Object.assign(byId("workspace"), { textContent: `${folderName(workspace)} ▾`, title: workspace });
  draw();
});
on("sessions", ({ changed, gone }) => {
  for (const session of changed) sessions.set(session.id, session);
  for (const id of gone) sessions.delete(id);
  draw();
});
on("reopen", () => open({ session: current.id }));
on("disconnected", () => {
  // Nothing is known to be running any more.
  for (const session of sessions.values()) if (["running", "waiting"].includes(session.state)) session.state = null;
  draw();
});

byId("search").oninput = search;
byId("new").onclick = () => open({ cwd: current.cwd });
byId("new-worktree").onclick = () => open({ cwd: current.cwd, worktree: true });
byId("title").onclick = rename;
byId("parent").onclick = () => open({ session: sessions.get(current.id).parent });
byId("menu").onclick = () => showSidebar(!byId("sidebar").classList.contains("shown"));
addEventListener("popstate", () => location.hash || openFromAddress());
addEventListener("pointerdown", ({ target }) => {
  if (byId("sidebar").classList.contains("shown") && !target.closest("#sidebar, #menu, dialog")) showSidebar(false);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !document.querySelector("#sidebar.shown") || document.querySelector("dialog")) return;
  event.preventDefault();
  showSidebar(false);
});
