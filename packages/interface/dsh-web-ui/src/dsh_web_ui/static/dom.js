// The only way in which the page makes elements. Strings become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

/** `el("p.remark", { title: "…" }, "text", child)`. Children that are false or empty are left out. */
export function el(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

export function button(label, onclick, style = "") {
  return el(`button${style}`, { type: "button", onclick }, label);
}

const BATCH_SIZE = 30;

/** Append in batches, which the browser skips while they are out of view. */
export function appendBatched(parent, child) {
  let batch = parent.lastElementChild;
  if (!batch || batch.childElementCount >= BATCH_SIZE) {
    batch?.classList.add("full");
    batch = parent.appendChild(el("div.batch"));
  }
  return batch.appendChild(child);
}

/** Show a modal dialog, which is removed when it closes. */
export function dialog(title, ...content) {
  const close = button("Close", () => box.close(), ".quiet");
  const box = el("dialog", { ariaLabel: title }, el("div.row", {}, el("h2.grow", {}, title), close), content);
  box.addEventListener("close", () => box.remove());
  document.body.append(box);
  box.showModal();
  return box;
}

export function report(error) {
  byId("problem").textContent = error?.message ?? "";
  byId("problem").hidden = !error;
}
