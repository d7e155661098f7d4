// Which provider fills each seam, and who uses it.

import { dialog, el } from "./dom.js";
import { request } from "./socket.js";

const ABOUT =
  "A seam is something that the agent depends on, such as files or a shell. " +
  "Your profile picks one provider for each, and the other plugins know only the seam.";
// These decide what the agent can touch, so they come first.
const REACH = ["Shell", "FileSystem", "Subprocess", "Sandbox", "SandboxPolicy", "Network", "Approval"];

function seam({ provides, seam: meaning, plugin, about, world }, plugins) {
  const users = plugins.filter(({ needs }) => needs.includes(provides)).map(({ slot }) => slot);
  return el(
    "li",
    {},
    el("div", {}, el("strong", {}, provides), el("small", {}, meaning)),
    el("div", {}, el("code", {}, plugin), world && el("span.world", {}, world), el("small", {}, about)),
    el("small", {}, users.length ? `Used by ${users.join(", ")}` : "Used by the interface"),
  );
}

export async function showSeams() {
  const [plugins, { profile, text, isConfined }] = await Promise.all([request("graph"), request("confinement")]);
  const rank = ({ provides }) => (REACH.includes(provides) ? REACH.indexOf(provides) : REACH.length);
  const providers = plugins.filter(({ provides }) => provides).sort((a, b) => rank(a) - rank(b) || a.provides.localeCompare(b.provides));
  const others = plugins.filter(({ provides }) => !provides);
  dialog(
    "Seams",
    el(`p.verdict${isConfined === false ? ".failed" : ""}`, {}, el("strong", {}, `Profile ${profile}. `), text),
    el("p.remark", {}, ABOUT),
    el("ul.seams", {}, el("li.headings", {}, ["Seam", "Provider"].map((each) => el("small", {}, each))), providers.map((each) => seam(each, plugins))),
    el("h3", {}, "Plugins that only use seams"),
    el("ul.consumers", {}, others.map(({ slot, about }) => el("li", {}, el("code", {}, slot), " ", el("small", {}, about)))),
  ).classList.add("wide");
}
