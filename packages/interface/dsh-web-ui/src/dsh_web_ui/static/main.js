// Puts the page together.

import "./composer.js";
import "./panels.js";
import "./prompts.js";
import { pickers } from "./directories.js";
import { button, byId, dialog, el, report } from "./dom.js";
import { showGraph } from "./graph.js";
import { folderName, open, openFromAddress, refreshSessions } from "./sessions.js";
import { connect, on, request } from "./socket.js";
import { Transcript } from "./transcript.js";

const scroller = byId("scroller");
let transcript;
let greeting;
let following = true; // Whether the view keeps to the end as the conversation grows.
let lastTop = 0;
let preview = []; // What the running command has shown. Its dialog would cover that, so it repeats it.

scroller.onscroll = () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  following = scrollHeight - scrollTop - clientHeight < 40 || (following && scrollTop >= lastTop);
  lastTop = scrollTop;
};
const follower = new ResizeObserver(() => following && scroller.scrollTo(0, scroller.scrollHeight));
follower.observe(scroller);
follower.observe(byId("transcript"));

on("connected", async () => {
  byId("connection").hidden = true;
  report(null);
  greeting = request("hello");
  const [{ picker }] = await Promise.all([greeting, refreshSessions(), openFromAddress().catch(report)]);
  const choose = () => pickers[picker]((cwd) => open({ cwd }));
  Object.assign(byId("workspace"), { onclick: choose, disabled: !pickers[picker] });
});
on("disconnected", ({ why }) => Object.assign(byId("connection"), { hidden: false, textContent: why }));

/** With no picker, the profile names the one workspace that there is. */
async function moveSession(session, here) {
  const move = (cwd) => request("move", { session, cwd }).then(refreshSessions);
  const pick = pickers[(await greeting).picker];
  await (pick ? pick(move) : move(here));
}

on("opened", ({ id, cwd, entries, stranded }) => {
  report(null);
  Object.assign(byId("workspace"), { textContent: `${folderName(cwd)} ▾`, title: cwd });
  transcript = new Transcript(byId("transcript"));
  transcript.add(entries);
  if (stranded) byId("transcript").append(el("p", {}, button("Move the session", () => moveSession(id, cwd))));
  following = true;
  scroller.scrollTo(0, scroller.scrollHeight);
});
on("entries", ({ entries }) => {
  following ||= entries.some(({ kind }) => ["user", "table", "diff"].includes(kind));
  if (preview.length || entries.some(({ kind }) => ["table", "diff"].includes(kind))) preview.push(...entries);
  transcript.add(entries);
});
on("reply", () => (preview = []));
on("delta", ({ part, text }) => transcript.stream(part, text));
on("settled", () => transcript.settle());
on("closed", () => transcript.add([{ text: "This session is closed. Choose it in the list to go on." }]));

on("pick", ({ title, choices, current }) => {
  const rows = choices.map(({ value, label, detail }) => {
    const row = button([el("span", {}, label), el("small", {}, detail)], () => box.close(value), ".quiet.choice");
    return Object.assign(row, { ariaCurrent: value === current, autofocus: value === current });
  });
  const shown = el("div.transcript.preview", { hidden: !preview.length });
  new Transcript(shown).add(preview);
  const box = dialog(title, shown, ...rows);
  box.classList.toggle("wide", preview.length > 0);
  shown.scrollTo(0, shown.scrollHeight);
  box.addEventListener("close", () => request("picked", { value: box.returnValue || null }));
});

for (const control of document.querySelectorAll("[data-command]")) {
  control.onclick = () => {
    report(null);
    return request("send", { text: control.dataset.command });
  };
}
byId("graph").onclick = showGraph;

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
