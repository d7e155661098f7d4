// What is typed and not sent. dsh keeps it with the session, so that every tab and a restart have it.

import { report } from "./dom.js";
import { isConnected, on, request } from "./socket.js";

const boxes = new Map();
let session = null;
let fields = {};
let isSaving = false;
let switches = 0; // How many moves to another session are under way.
/** By session and field, what dsh has not confirmed. It outlasts a reload, but not this tab. */
const unsaved = new Map(JSON.parse(sessionStorage.unsaved ?? "[]"));

const keyOf = (owner, field) => JSON.stringify([owner, field]);
const owners = () => [...unsaved.keys()].map((key) => JSON.parse(key));

/** Nobody owns a message that is typed on the way to a session, until that has opened. */
const ownerOf = (field) => (field === "message" && switches ? null : session);

export function draftOf(field, owner = ownerOf(field)) {
  return unsaved.get(keyOf(owner, field)) ?? (owner && owner === session ? fields[field] : "") ?? "";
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

export function setDraft(field, text, owner = ownerOf(field)) {
  unsaved.set(keyOf(owner, field), text);
  if (owner && owner === session) fields[field] = text;
  show(field);
  save();
}

/** Put text back, before whatever has been typed since. */
function giveBack(field, text, owner) {
  setDraft(field, [text, draftOf(field, owner)].filter(Boolean).join("\n"), owner);
}

/** Empty the field while `send` takes its text, and fill it again if that fails. */
export async function sendDraft(field, send) {
  const [text, owner] = [draftOf(field), ownerOf(field)];
  setDraft(field, "");
  // Ahead of any save that waits, or dsh would find the text still there, and rescue it.
  if (owner && isConnected()) request("draft", { session: owner, field, text: "" }).catch(() => {});
  try {
    await send(text.toWellFormed());
  } catch (error) {
    giveBack(field, text, owner ?? ownerOf(field));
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
      const isKept = await request("draft", { session: owner, field, text });
      if (unsaved.get(key) !== text) continue;
      unsaved.delete(key);
      if (isKept || !text) continue;
      unsaved.set(keyOf(null, "message"), [text, draftOf("message", null)].filter(Boolean).join("\n"));
      if (owner !== session) adopt();
    }
  } catch (error) {
    if (isConnected()) report(error);
  } finally {
    isSaving = false;
  }
}

/** Give the session in view what nobody owns. */
function adopt() {
  const text = draftOf("message", null);
  if (!session || switches) return;
  unsaved.delete(keyOf(null, "message"));
  if (text) setDraft("message", [draftOf("message"), text].filter(Boolean).join("\n"));
  show("message");
}

/** What is typed until `opening` has settled goes to the session that is then in view. */
export async function whileSwitching(opening) {
  switches++;
  show("message");
  try {
    return await opening;
  } finally {
    switches--;
    adopt();
  }
}

on("draft", (draft) => {
  ({ session, fields } = draft);
  for (const [owner, field] of owners()) if (owner === session) fields[field] = draftOf(field, owner);
  adopt();
  for (const [field, { box }] of boxes) box.isConnected ? show(field) : boxes.delete(field);
  save();
});

addEventListener("pagehide", () => (sessionStorage.unsaved = JSON.stringify([...unsaved])));
addEventListener("beforeunload", (event) => {
  if (!isConnected() && [...unsaved.values()].some(Boolean)) event.preventDefault();
});
