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

/** Append in batches, whose layout the browser skips while they are out of view. */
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

/** Above the message box, or in the dialog that covers it. */
export function report(error) {
  byId("problem").textContent = error?.message ?? "";
  byId("problem").hidden = !error;
  document.querySelector("dialog > .problem")?.remove();
  const heading = document.querySelector("dialog[open] > .row");
  if (error) heading?.after(el("p.problem.failed", { role: "alert" }, error.message));
}

/** Call `draw` only when its data has changed, so that what it drew keeps the focus. */
export function whenChanged(draw) {
  let drawn;
  return (data) => drawn !== (drawn = JSON.stringify(data)) && draw(data);
}

/** A form's handler, which does not leave the page. */
export const submitting = (action) => (event) => {
  event.preventDefault();
  return action();
};

// The second half of a double click must not repeat the first, or hit what has taken its place.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.stopPropagation();
    event.preventDefault();
  },
  true,
);
