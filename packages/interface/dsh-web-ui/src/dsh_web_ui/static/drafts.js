// What is typed and not sent. dsh keeps it with the session, so that every tab and a restart have it.

import { report } from "./dom.js";
import { isConnected, on, request } from "./socket.js";

const boxes = new Map();
let session = null;
let fields = {};
let isSaving = false;
/** By session and field, what dsh has not confirmed. It outlasts a reload, but not this tab. */
const unsaved = new Map(JSON.parse(sessionStorage.unsaved ?? "[]"));

const keyOf = (owner, field) => JSON.stringify([owner, field]);
const owners = () => [...unsaved.keys()].map((key) => JSON.parse(key));

export function draftOf(field, owner = session) {
  return unsaved.get(keyOf(owner, field)) ?? (owner === session ? fields[field] : "") ?? "";
}

export const fieldNames = () => Object.keys(fields).filter((name) => draftOf(name));

function show(field) {
  const { box, original } = boxes.get(field) ?? {};
  // A box that has been emptied by hand stays empty.
  const text = draftOf(field) || (box?.value === "" && box === document.activeElement ? "" : original);
  if (!box || box.value === text) return;
  box.value = text;
  box.dispatchEvent(new Event("restored"));
}

export function setDraft(field, text, owner = session) {
  unsaved.set(keyOf(owner, field), text);
  if (owner === session) fields[field] = text;
  show(field);
  save();
}

/** Put text back, before whatever has been typed since. */
export function giveBack(field, text, owner) {
  setDraft(field, [text, draftOf(field, owner)].filter(Boolean).join("\n"), owner);
}

/** Empty the field while `send` takes its text, and fill it again if that fails. */
export async function sendDraft(field, send) {
  const [text, owner] = [draftOf(field), session];
  setDraft(field, "");
  try {
    await send(text.toWellFormed());
  } catch (error) {
    giveBack(field, text, owner);
    throw error;
  }
}

/** Tie a box to a field. Until something is typed, it shows `original`. */
export function keep(field, box, original = "") {
  boxes.set(field, { box, original });
  box.addEventListener("input", () => setDraft(field, box.value));
  show(field);
  return box;
}

async function save() {
  if (isSaving) return;
  isSaving = true;
  try {
    // A change made meanwhile is still there when the loop comes round.
    for (let next; isConnected() && (next = owners().find(([owner]) => owner)); ) {
      const [[owner, field], key] = [next, keyOf(...next)];
      const text = unsaved.get(key);
      await request("draft", { session: owner, field, text });
      if (unsaved.get(key) === text) unsaved.delete(key);
    }
  } catch (error) {
    if (isConnected()) report(error);
  } finally {
    isSaving = false;
  }
}

on("draft", (draft) => {
  const early = unsaved.get(keyOf(null, "message")); // Typed before the first session opened.
  unsaved.delete(keyOf(null, "message"));
  ({ session, fields } = draft);
  for (const [owner, field] of owners()) if (owner === session) fields[field] = draftOf(field);
  if (early) setDraft("message", [draftOf("message"), early].filter(Boolean).join("\n"));
  for (const [field, { box }] of boxes) box.isConnected ? show(field) : boxes.delete(field);
  save();
});

addEventListener("pagehide", () => (sessionStorage.unsaved = JSON.stringify([...unsaved])));
addEventListener("beforeunload", (event) => {
  if (!isConnected() && [...unsaved.values()].some(Boolean)) event.preventDefault();
});
