// What is open. The page keeps no record of its own:
// a conversation is always as the server last gave it.

import { attempt } from "../shared/actions.js";
import { focusQuestion } from "../shared/composer.js";
import { isDialogOpen } from "../shared/dialog.js";
import { byId } from "../shared/dom.js";
import { setAddress, showEnd } from "../shared/frame.js";
import { get, request } from "./server.js";
import { change, state } from "./state.js";

let latestOpening = 0; // a slow answer must not replace what was opened after it
let latestReading = 0;

export const pathOf = (id) => `conversations/${encodeURIComponent(id)}`;

function show(changes) {
  latestOpening += 1;
  state.live?.leave(); // its answer goes on, and is there when the person comes back
  change({ view: "chat", conversation: null, live: null, menuOpen: false, ...changes });
  if (state.conversation) showEnd();
  else byId("scroll").scrollTop = 0;
  if (!isDialogOpen()) restFocus();
}

/** On a phone, the focus in the box would bring up the keyboard over what there is to read. */
export function restFocus() {
  if (state.view === "chat" && matchMedia("(hover: hover)").matches) focusQuestion();
  else byId("scroll").focus();
}

export function startConversation(agent, method) {
  const { agents } = state.app;
  const chosen = (agents.find((one) => one.name === agent) ?? agents[0])?.name ?? null;
  setAddress(chosen ? { agent: chosen } : {}, method);
  show({ agent: chosen });
}

export async function openConversation(id, method) {
  const opening = ++latestOpening;
  const conversation = await get(pathOf(id));
  if (opening !== latestOpening) return;
  setAddress({ conversation: id }, method);
  show({ conversation, agent: conversation.agent });
}

export function openApprovals(method) {
  setAddress({ view: "approvals" }, method);
  show({ view: "approvals", outcomes: [] });
  attempt(refreshLists);
}

export async function followAddress() {
  const parameters = new URLSearchParams(location.search);
  if (parameters.get("view") === "approvals") return openApprovals("replaceState");
  const id = parameters.get("conversation");
  if (!id) return startConversation(parameters.get("agent"), "replaceState");
  await attempt(() => openConversation(id, "replaceState"));
  if (!state.agent && !state.outage) startConversation(null, "replaceState");
}

export async function refreshLists() {
  change({ app: await get("state") });
}

/** Read the open conversation again. While an answer streams in, its end does that. */
export async function refreshConversation() {
  const shown = state.conversation;
  if (!shown || state.live) return;
  const reading = ++latestReading;
  const isCurrent = () => reading === latestReading && state.conversation === shown && !state.live;
  try {
    const conversation = await get(pathOf(shown.id));
    if (isCurrent()) change({ conversation });
  } catch (error) {
    if (error.status === 404 && isCurrent()) startConversation(state.agent, "replaceState");
    throw error;
  }
}

export async function deleteConversation(id) {
  await request(pathOf(id), { method: "DELETE" });
  if (id === state.conversation?.id) startConversation(state.agent, "replaceState");
  await refreshLists();
}
