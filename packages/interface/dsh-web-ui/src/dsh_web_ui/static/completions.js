// The commands and skills that fit what follows a slash.

import { button, byId, el } from "./dom.js";
import { setDraft } from "./drafts.js";
import { on, request } from "./socket.js";

const [box, list] = [byId("message"), byId("completions")];
let commands = [];

function draw() {
  const matches = /^\/\S*$/.test(box.value) ? commands.filter(({ value }) => `/${value}`.startsWith(box.value)) : [];
  const complete = (value) => {
    setDraft("message", `/${value} `);
    box.focus();
  };
  list.replaceChildren(
    ...matches.map(({ value, detail }) => button([`/${value} `, el("small", {}, detail)], () => complete(value), ".quiet")),
  );
}

/** Whether the key was for the list. */
export function steerCompletions({ key }) {
  const rows = [...list.children];
  const at = rows.findIndex((row) => row.ariaCurrent === "true");
  if (!rows.length) return false;
  if (key === "Escape") list.replaceChildren();
  else if (key === "Tab" || (key === "Enter" && at >= 0)) rows[Math.max(at, 0)].click();
  else if (key === "ArrowDown" || key === "ArrowUp") {
    const next = rows.at(key === "ArrowDown" ? (at + 1) % rows.length : Math.max(at, 0) - 1);
    for (const row of rows) row.ariaCurrent = row === next;
    next.scrollIntoView({ block: "nearest" });
  } else return false;
  return true;
}

box.addEventListener("input", draw);
box.addEventListener("restored", draw);
on("opened", async () => {
  commands = await request("completions");
  draw();
});
