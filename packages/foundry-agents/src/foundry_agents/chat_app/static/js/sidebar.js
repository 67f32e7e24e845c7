// The person's conversations, the way to their approvals, and who they are.

import { attempt } from "../shared/actions.js";
import { confirmDeletion, dialogFrame, openDialog } from "../shared/dialog.js";
import { button, byId, h, iconButton } from "../shared/dom.js";
import { closeMenu } from "../shared/frame.js";
import {
  deleteConversation,
  openApprovals,
  openConversation,
  startConversation,
} from "./navigation.js";
import { state, titleOf } from "./state.js";
import { initial, period } from "./words.js";

function conversationRow({ id, title, agent }) {
  const isWaiting = state.app.requests.some((waiting) => waiting.conversation === id);
  const onclick = () => attempt(() => openConversation(id));
  const remove = () =>
    confirmDeletion(title, "will be deleted, with its requests.", () => deleteConversation(id));
  return h(
    "li",
    { key: id },
    button(
      ".conversation",
      { ariaCurrent: String(id === state.conversation?.id), title, onclick },
      h("span", { dir: "auto" }, title || "Untitled"),
      h("small", {}, titleOf(agent), isWaiting && h("em", {}, " · needs approval")),
    ),
    iconButton("bin", `Delete “${title}”`, { onclick: remove }),
  );
}

function historyView() {
  const periods = Map.groupBy(state.app.conversations, ({ updated }) => period(updated));
  return [...periods].map(([title, entries]) =>
    h("section", { key: title }, h("h2", {}, title), h("ul", {}, entries.map(conversationRow))),
  );
}

/** Only on this machine. Each tab has its own person, so one can ask and another approve. */
function choosePerson() {
  function become() {
    sessionStorage.caller = byId("caller").value;
    sessionStorage.groups = byId("groups").value;
    location.assign(location.pathname);
  }
  function onkeydown(event) {
    if (event.key === "Enter") become();
  }
  const field = (id, label, placeholder) => {
    const defaultValue = sessionStorage[id] ?? "";
    const autofocus = id === "caller";
    const input = h("input", { id, placeholder, defaultValue, autofocus, onkeydown });
    return h("label", {}, label, input);
  };
  openDialog(() =>
    dialogFrame(
      "Pretend to be someone",
      h("p.note", {}, "This holds for this tab. In the deployed app, people sign in instead."),
      field("caller", "Name", "ada"),
      field("groups", "Groups", "staff, managers"),
      h("footer", {}, button(".primary", { onclick: become }, "Switch")),
    ),
  );
}

function personView() {
  const { me, pretends } = state.app;
  const name = me.name ?? "Signed in";
  return h(
    "footer",
    {},
    h("span.avatar", { ariaHidden: "true" }, initial(name)),
    h("div", {}, h("b", { id: "me", dir: "auto" }, name), h("small", {}, me.groups.join(", "))),
    pretends
      ? button("", { onclick: choosePerson }, "Switch person")
      : h("a", { href: "/.auth/logout" }, "Sign out"),
  );
}

export function sidebarView() {
  const { title, inbox } = state.app;
  const ariaCurrent = String(state.view === "approvals");
  return [
    h(
      "header",
      {},
      h("b", {}, title),
      iconButton("cross", "Close the menu", { onclick: closeMenu }),
    ),
    button(".go.plus", { id: "new", onclick: () => startConversation(state.agent) }, "New chat"),
    button(
      ".go.tray",
      { ariaCurrent, onclick: () => openApprovals() },
      "Approvals",
      inbox.length > 0 && h("span.count", {}, String(inbox.length)),
    ),
    h("div.history", {}, historyView()),
    personView(),
  ];
}
