// Puts the page together.

import "./composer.js";
import "./panels.js";
import "./prompts.js";
import "./queue.js";
import { startNotifying } from "./attention.js";
import { showChoices } from "./commands.js";
import { pickers } from "./directories.js";
import { button, byId, el, report } from "./dom.js";
import { showChanges } from "./review.js";
import { showSeams } from "./seams.js";
import { current, loadSessions, open, openFromAddress } from "./sessions.js";
import { connect, on, request } from "./socket.js";
import { Transcript } from "./transcript.js";

const scroller = byId("scroller");
let transcript;
let greeting;
let following = true; // Whether the view keeps to the end as the conversation grows.
let lastTop = 0;

scroller.onscroll = () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  following = scrollHeight - scrollTop - clientHeight < 40 || (following && scrollTop >= lastTop);
  lastTop = scrollTop;
};
scroller.onclick = ({ target }) => {
  // What the person unfolds stays where they can read it.
  if (target.closest("details:not([open]) > summary")) following = false;
};
const follower = new ResizeObserver(() => following && scroller.scrollTo(0, scroller.scrollHeight));
follower.observe(scroller);
follower.observe(byId("transcript"));

on("connected", async () => {
  byId("connection").hidden = true;
  report(null);
  greeting = request("hello");
  const [{ picker, switching }] = await Promise.all([greeting, loadSessions().then(startNotifying), openFromAddress()]);
  current.switching = switching;
  const choose = () => pickers[picker]((cwd) => open({ cwd }));
  Object.assign(byId("workspace"), { onclick: choose, disabled: !pickers[picker] });
});
on("disconnected", ({ why }) => Object.assign(byId("connection"), { hidden: false, textContent: why }));

/** With no picker, the profile names the one workspace that there is. */
async function moveSession(session, here) {
  const move = (cwd) => request("move", { session, cwd });
  const pick = pickers[(await greeting).picker];
  await (pick ? pick(move) : move(here));
}

on("opened", ({ id, cwd, entries, stranded }) => {
  report(null);
  transcript = new Transcript(byId("transcript"), id);
  transcript.add(entries);
  if (stranded) byId("transcript").append(el("p", {}, button("Move the session", () => moveSession(id, cwd))));
  const found = current.seq !== null && transcript.find(current.seq);
  [following, current.seq] = [!found, null];
  if (!found) return scroller.scrollTo(0, scroller.scrollHeight);
  for (let card = found.closest("details"); card; card = card.parentElement.closest("details")) card.open = true;
  found.classList.add("found");
  found.scrollIntoView({ block: "center" });
});
on("entries", ({ entries, byCommand }) => {
  following ||= byCommand || entries.some(({ kind }) => kind === "user");
  if (entries.some(({ kind }) => kind === "turn")) byId("redo").hidden = true;
  transcript.add(entries);
});
on("undone", ({ seqs, canRedo }) => {
  transcript.markUndone(seqs);
  byId("redo").hidden = !canRedo;
});
on("delta", (delta) => transcript.stream(delta));
on("settled", () => transcript.settle());
on("closed", () => transcript.add([{ nodes: ["This session is closed. Choose it in the list to go on."] }]));

on("pick", ({ preview, ...pick }) => {
  const shown = preview.length > 0 && el("div.transcript.preview");
  if (shown) new Transcript(shown).add(preview);
  showChoices(pick, shown);
  if (shown && preview.length > 1) shown.scrollTo(0, shown.scrollHeight);
});

byId("changes").onclick = showChanges;
byId("graph").onclick = showSeams;

const root = document.documentElement;
root.style.colorScheme = localStorage.theme ?? "";
byId("theme").onclick = () => {
  const shown = root.style.colorScheme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.style.colorScheme = localStorage.theme = shown === "dark" ? "light" : "dark";
};

// Any request that fails is reported above the message box.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  report(event.reason);
});
connect();
