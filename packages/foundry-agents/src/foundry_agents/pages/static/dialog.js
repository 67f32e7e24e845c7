// The page's one dialog. The element knows whether it is open, and nothing else keeps a copy.

import { attempt } from "./actions.js";
import { button, byId, h, iconButton, render } from "./dom.js";
import { onChange } from "./state.js";

let view = null;

export const isDialogOpen = () => byId("dialog").open;

export const closeDialog = () => byId("dialog").close();

/** Whether the dialog still shows this view: a slow answer may come after it has gone. */
export const isShowing = (one) => isDialogOpen() && view === one;

/** Show what `newView` returns. It is drawn again with each change. */
export function openDialog(newView) {
  const dialog = byId("dialog");
  view = newView;
  dialog.replaceChildren();
  render(dialog, view());
  if (!dialog.open) dialog.showModal();
  (dialog.querySelector("[autofocus]") ?? dialog.querySelector("button")).focus();
}

export function dialogFrame(title, ...children) {
  const close = iconButton("cross", "Close", { onclick: closeDialog });
  return [
    h("header", {}, h("h2", { id: "dialog-title" }, title), close),
    h("div.body", {}, ...children),
  ];
}

/** Open at once, and pass what `load` gives to `show`, unless the user has closed it by then. */
export async function openWhenLoaded(title, load, show) {
  const waiting = () => dialogFrame(title, h("p.note", {}, "Opening…"));
  openDialog(waiting);
  try {
    const loaded = await load();
    if (isShowing(waiting)) show(loaded);
  } catch ({ message }) {
    if (isShowing(waiting)) openDialog(() => dialogFrame(title, h("p.error", {}, message)));
  }
}

/** Ask before a conversation is deleted. `fate` ends the sentence that begins with its title. */
export function confirmDeletion(title, fate, remove) {
  const onclick = () => {
    closeDialog();
    attempt(remove);
  };
  openDialog(() =>
    dialogFrame(
      "Delete this conversation?",
      h("p", {}, "“", h("bdi", {}, title), `” ${fate}`),
      h("footer", {}, button(".danger", { onclick }, "Delete")),
    ),
  );
}

onChange(() => isDialogOpen() && render(byId("dialog"), view()));
