// Choosing a workspace, in the desktop's dialog or in one drawn here.

import { button, dialog, el } from "./dom.js";
import { current } from "./sessions.js";
import { request } from "./socket.js";

async function native(use) {
  const cwd = await request("pick_directory");
  if (cwd) await use(cwd);
}

function browse(use) {
  const path = el("input.grow", { ariaLabel: "Path" });
  const name = el("input.grow", { ariaLabel: "New folder", placeholder: "New folder" });
  const [crumbs, folders, problem] = [el("div.row.wrap"), el("div.folders"), el("p.failed", { role: "alert" })];

  const attempt = (action) => (event) => {
    event?.preventDefault();
    problem.textContent = "";
    action().catch((error) => (problem.textContent = error.message));
  };
  const link = (folder) => button(folder.name, attempt(() => show(folder.path)), ".quiet");

  async function show(wanted) {
    const listing = await request("list_directory", { path: wanted });
    path.value = listing.path;
    crumbs.replaceChildren(...listing.crumbs.map(link));
    folders.replaceChildren(...listing.entries.toSorted((a, b) => a.hidden - b.hidden).map(link));
    if (listing.truncated) folders.append(el("small", {}, "There are more. Type the path to reach one."));
    path.focus();
  }

  async function create() {
    await show(await request("create_directory", { path: path.value, name: name.value }));
    name.value = "";
  }

  async function choose() {
    if (name.value.trim()) await create();
    await use(path.value);
    box.close();
  }

  const box = dialog(
    "Choose a workspace",
    el("form.row", { onsubmit: attempt(() => show(path.value)) }, path, button("Work here", attempt(choose), ".primary")),
    crumbs,
    folders,
    el("form.row", { onsubmit: attempt(create) }, name, el("button", {}, "Create")),
    problem,
  );
  attempt(() => show(current.cwd))();
}

/** Each takes what to do with the folder that is chosen. */
export const pickers = { native, browse };
