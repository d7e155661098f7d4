// Writing a message. It leaves the box only for as long as dsh takes to accept it.

import { button, byId, el, report } from "./dom.js";
import { current } from "./sessions.js";
import { on, request } from "./socket.js";

const LONGEST_PASTE = 50_000; // A text box with megabytes in it stalls the page.
const MAX_MEGABYTES = 20;

const box = byId("message");
let files = [];
let commands = [];
let sending = Promise.resolve();

function setText(text) {
  box.value = text;
  onTyped();
}

function onTyped() {
  sessionStorage.draft = box.value.slice(0, 1_000_000);
  const matches = /^\/\S*$/.test(box.value) ? commands.filter(({ value }) => `/${value}`.startsWith(box.value)) : [];
  const complete = (value) => {
    setText(`/${value} `);
    box.focus();
  };
  byId("completions").replaceChildren(
    ...matches.map(({ value, detail }) =>
      button([`/${value} `, el("small", {}, detail)], () => complete(value), ".quiet"),
    ),
  );
}

function setFiles(chosen) {
  files = chosen;
  const chip = (file) => button(`${file.name} ✕`, () => setFiles(files.filter((other) => other !== file)));
  byId("files").replaceChildren(...files.map(chip));
}

function attach(added) {
  const all = [...files, ...added];
  if (all.reduce((bytes, file) => bytes + file.size, 0) <= MAX_MEGABYTES * 2 ** 20) setFiles(all);
  else report(new Error(`A message takes ${MAX_MEGABYTES} MB of files. Put larger ones in the workspace.`));
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

async function submit(event) {
  event.preventDefault();
  const [text, attached] = [box.value, files];
  if (!text.trim() && !attached.length) return;
  report(null);
  setText("");
  setFiles([]);
  try {
    // Messages go in order, and to the session that was last asked for.
    sending = Promise.allSettled([sending, current.opening]).then(() => Promise.all(attached.map(encoded)));
    await request("send", { text, files: await sending });
  } catch (error) {
    setText([text, box.value].filter(Boolean).join("\n"));
    setFiles([...attached, ...files]);
    report(error);
  }
}

box.onkeydown = (event) => {
  const completion = byId("completions").firstChild;
  if (event.isComposing || event.shiftKey) return;
  if (event.key === "Enter") submit(event);
  else if (event.key === "Tab" && completion) {
    event.preventDefault();
    completion.click();
  }
};

box.onpaste = (event) => {
  const text = event.clipboardData.getData("text/plain");
  const pasted = text.length > LONGEST_PASTE ? [new File([text], "pasted.txt")] : text ? [] : event.clipboardData.files;
  if (!pasted.length) return;
  event.preventDefault();
  attach(pasted);
};

box.oninput = onTyped;
box.value ||= sessionStorage.draft ?? "";
byId("composer").onsubmit = submit;
byId("stop").onclick = () => request("stop");
byId("attach").onclick = () => byId("chooser").click();
byId("chooser").onchange = ({ target }) => {
  attach(target.files);
  target.value = "";
};
addEventListener("keydown", ({ key, isComposing }) => {
  if (key === "Escape" && !isComposing && !byId("stop").hidden && !document.querySelector("dialog")) request("stop");
});

function showStatus({ status }) {
  const running = status === "running";
  byId("stop").hidden = !running;
  byId("send").textContent = running ? "Steer" : "Send";
  byId("transcript").ariaBusy = running;
  box.placeholder = running ? "Steer the agent, or press Esc to stop it" : "Describe a task, or type / for commands";
}

on("status", showStatus);
on("closed", showStatus);
on("opened", async () => {
  commands = await request("completions");
  onTyped();
});
