// The list of sessions, and which of them this tab shows. The address names it, for a reload.

import { byId, el } from "./dom.js";
import { on, request } from "./socket.js";

const MOST_SHOWN = 200;
const when = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "numeric" });

export const current = { id: null, cwd: null, opening: Promise.resolve() };
let sessions = [];

export const folderName = (path) => path.split(/[\\/]/).findLast(Boolean) ?? path;

export function open(params) {
  showSidebar(false);
  current.opening = request("open", params);
  return current.opening;
}

export function openFromAddress() {
  return open({ session: new URLSearchParams(location.search).get("session") });
}

export async function refreshSessions() {
  sessions = await request("sessions");
  draw();
}

function showSidebar(shown) {
  byId("sidebar").classList.toggle("shown", shown);
  byId("menu").ariaExpanded = shown;
  byId(shown ? "search" : "message").focus();
}

function draw() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const matches = ({ id, title, cwd }) => words.every((word) => `${title} ${cwd} ${id}`.toLowerCase().includes(word));
  const rows = sessions.filter(matches).slice(0, MOST_SHOWN).map(({ id, title, cwd, time, running }) =>
    el(
      "button.quiet.choice",
      { title: cwd, ariaCurrent: id === current.id, onclick: () => open({ session: id }) },
      el("span", {}, title),
      el("small", {}, `${folderName(cwd)} · ${running ? "running" : when.format(time)}`),
    ),
  );
  byId("sessions").replaceChildren(...(rows.length ? rows : [el("small", {}, "No sessions.")]));
}

on("opened", ({ id, cwd }) => {
  const address = `?${new URLSearchParams({ session: id })}`;
  history[current.id && location.search !== address ? "pushState" : "replaceState"](null, "", address);
  Object.assign(current, { id, cwd });
});
on("status", refreshSessions);

byId("search").oninput = draw;
byId("new").onclick = () => open({ cwd: current.cwd });
byId("menu").onclick = () => showSidebar(!byId("sidebar").classList.contains("shown"));
addEventListener("popstate", () => location.hash || openFromAddress());
