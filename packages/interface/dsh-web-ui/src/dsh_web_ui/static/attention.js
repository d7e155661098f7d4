// Says which sessions need the person: in the tab's title, and in a notification if they are away.

import { byId } from "./dom.js";
import { current, open, sessions } from "./sessions.js";
import { isConnected, on, request } from "./socket.js";

const NEWS = { waiting: "Waiting for you", unread: "Finished", failed: "Failed" };
const MARKS = { running: "◐", waiting: "●", failed: "✕", unread: "✓" };

let known = null; // What each session needed when the list was last drawn.

const isWatched = () => !document.hidden && document.hasFocus();
const need = ({ state, unread }) => (state === "waiting" || (unread && state in NEWS) ? state : null);

function notify({ id, title, state }) {
  if (globalThis.Notification?.permission !== "granted" || (id === current.id && isWatched())) return;
  // Every tab hears of it, and the tag makes theirs one.
  const notification = new Notification(title, { body: NEWS[state], tag: id, icon: "icon.svg" });
  notification.onclick = () => {
    focus();
    notification.close();
    if (id !== current.id) open({ session: id });
  };
}

function draw() {
  const all = [...sessions.values()];
  const own = sessions.get(current.id);
  const others = all.filter((session) => session !== own && need(session)).length;
  const state = isConnected() ? own?.state : "disconnected";
  const words = [others && `(${others})`, MARKS[state], own?.title ?? "A new session", state && `· ${state}`, "· dsh"];
  document.title = words.filter(Boolean).join(" ");
  byId("menu").dataset.count = others || "";
  for (const session of known ? all : []) if (need(session) && need(session) !== known.get(session.id)) notify(session);
  if (known) known = new Map(all.map((session) => [session.id, need(session)]));
}

/** What needed the person before this tab had the list is no news. */
export function startNotifying() {
  known = new Map([...sessions.values()].map((session) => [session.id, need(session)]));
}

function look() {
  if (isConnected()) request("look", { watched: isWatched() }).catch(() => {});
}

function offerNotifications() {
  byId("notify").hidden = globalThis.Notification?.permission !== "default";
}

addEventListener("listed", draw);
for (const type of ["focus", "blur", "visibilitychange"]) addEventListener(type, look);
on("connected", () => {
  known = null;
  look();
});
byId("notify").onclick = () => Notification.requestPermission().then(offerNotifications);
offerNotifications();
