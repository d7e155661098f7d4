// Writing a message. It leaves the box only for as long as dsh takes to accept it.

import { steerCompletions } from "./completions.js";
import { button, byId, report } from "./dom.js";
import { keep, sendDraft, whileSwitching } from "./drafts.js";
import { current } from "./sessions.js";
import { on, request } from "./socket.js";

const LONGEST_PASTE = 50_000; // A text box with megabytes in it stalls the page.
const MAX_MEGABYTES = 20;

const box = keep("message", byId("message"));
const sent = new Set(); // The files of messages that dsh has yet to accept.
let files = [];
let attaching = Promise.resolve();
let isRunning = false;
let question = null;

function drawFiles() {
  const chip = ({ id, name }) => button(`${name} ✕`, () => request("detach", { session: current.id, file: id }));
  byId("files").replaceChildren(...files.filter(({ id }) => !sent.has(id)).map(chip));
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

function attach(added) {
  const session = current.id;
  const upload = async (file) => {
    if (file.size > MAX_MEGABYTES * 2 ** 20) throw new Error(`${file.name} is over ${MAX_MEGABYTES} MB. Put it in the workspace.`);
    await request("attach", { session, file: await encoded(file) });
  };
  for (const file of added) attaching = attaching.then(() => upload(file)).catch(report);
}

async function deliver(text) {
  // Messages go in order, with their files, to the session that was last asked for.
  const { opening } = current;
  await Promise.allSettled([attaching, opening]);
  if (opening !== current.opening) throw new Error("You left that session before the message went. It is kept as a draft.");
  const attached = files.map(({ id }) => id).filter((id) => !sent.has(id));
  if (!text.trim() && !attached.length) return;
  if (question && !attached.length && !text.startsWith("/")) return request("reply", { prompt: question.id, text });
  for (const id of attached) sent.add(id);
  drawFiles();
  try {
    await request("send", { text, attached });
  } finally {
    for (const id of attached) sent.delete(id);
    drawFiles();
  }
}

function submit(event) {
  event.preventDefault();
  report(null);
  const leaves = current.switching.includes(box.value.split(/\s/, 1)[0]);
  const sending = sendDraft("message", deliver);
  return leaves ? whileSwitching(sending) : sending;
}

box.onkeydown = (event) => {
  if (event.isComposing || event.shiftKey) return;
  if (steerCompletions(event)) event.preventDefault();
  else if (event.key === "Enter") submit(event);
};

box.onpaste = (event) => {
  const text = event.clipboardData.getData("text/plain");
  const pasted = text.length > LONGEST_PASTE ? [new File([text], "pasted.txt")] : text ? [] : event.clipboardData.files;
  if (!pasted.length) return;
  event.preventDefault();
  attach(pasted);
};

byId("composer").onsubmit = submit;
byId("stop").onclick = () => request("stop");
byId("attach").onclick = () => byId("chooser").click();
byId("chooser").onchange = ({ target }) => {
  attach(target.files);
  target.value = "";
};
// Anywhere else, Esc means to leave that place.
addEventListener("keydown", ({ key, isComposing, defaultPrevented, target }) => {
  const isMeant = target === box || !target.closest("input, textarea, nav");
  const isCovered = document.querySelector("dialog, #sidebar.shown");
  if (key === "Escape" && isRunning && isMeant && !(isComposing || defaultPrevented || isCovered)) request("stop");
});

function drawStatus() {
  const [label, hint] = question
    ? ["Reply", "Answer the question above"]
    : isRunning
      ? ["Steer", "Steer the agent, or press Esc to stop it"]
      : ["Send", "Describe a task, or type / for commands"];
  byId("stop").hidden = !isRunning;
  byId("send").textContent = label;
  byId("transcript").ariaBusy = isRunning;
  box.placeholder = hint;
}

for (const type of ["status", "closed", "disconnected"]) {
  on(type, ({ status }) => {
    isRunning = status === "running";
    if (!status) question = null;
    drawStatus();
  });
}
on("prompts", ({ prompts }) => {
  question = prompts.find(({ kind }) => kind === "question");
  drawStatus();
});
on("draft", (draft) => {
  files = draft.files;
  drawFiles();
});
