// Draws the page, and keeps it up with what happens in other tabs and to other people.

import { problemView, showProblem } from "../shared/actions.js";
import { composerView, fitQuestionBox, startComposer } from "../shared/composer.js";
import { button, byId, h, iconButton, render } from "../shared/dom.js";
import { keepDraft } from "../shared/draft.js";
import { closeMenuOnEscape, keepingEnd, openMenu } from "../shared/frame.js";
import { onChange } from "../shared/state.js";
import { approvalsView } from "./approvals.js";
import { composer } from "./messages.js";
import { followAddress, refreshConversation, refreshLists } from "./navigation.js";
import { sidebarView } from "./sidebar.js";
import { change, state, titleOf } from "./state.js";
import { announcement, conversationView } from "./turns.js";

const TICK_MILLISECONDS = 1500; // between looks while an answer or the server is awaited
const IDLE_MILLISECONDS = 15000;

let lookedAt = 0;

function outageView() {
  if (!state.outage) return null;
  const again = button("", { onclick: () => location.reload() }, "Sign in again");
  const children =
    state.outage === "session"
      ? ["Your sign-in has ended. What you typed is kept.", again]
      : "The app cannot be reached. This page keeps trying, and what you typed is kept.";
  return h("div.banner", { key: "outage", role: "alert" }, children);
}

function headerView(title) {
  const waiting = state.app.inbox.length > 0;
  return [
    iconButton("menu", "Menu", { id: "menu", "data-waiting": waiting, onclick: openMenu }),
    h("h1", { id: "title", dir: "auto" }, title),
  ];
}

function draw() {
  render(byId("banners"), outageView(), problemView());
  if (!state.app) return;
  const isChat = state.view === "chat";
  const title = isChat ? titleOf(state.agent) : "Approvals";
  const { inbox } = state.app;
  document.title = (inbox.length ? `(${inbox.length}) ` : "") + state.app.title;
  document.body.classList.toggle("menu-open", state.menuOpen);
  byId("composer").hidden = !isChat || !state.agent;
  render(byId("sidebar"), sidebarView());
  render(byId("header"), headerView(title));
  render(byId("composer"), composerView(`Ask ${titleOf(state.agent)}`));
  render(byId("log"), isChat ? conversationView() : approvalsView());
  render(byId("announcement"), announcement());
  fitQuestionBox();
}

async function look() {
  lookedAt = Date.now();
  const isFirst = !state.app;
  await refreshLists();
  if (isFirst) {
    change({ problem: "" });
    await keepDraft(state.app.me.id);
  }
  const hasNothingOpen = state.view === "chat" && !state.agent && state.app.agents.length > 0;
  await (isFirst || hasNothingOpen ? followAddress() : refreshConversation());
}

async function tick() {
  const isDue = !document.hidden && Date.now() - lookedAt > IDLE_MILLISECONDS;
  try {
    if (isDue || !lookedAt || state.outage === "connection") await look();
    else if (state.conversation?.is_running) await refreshConversation();
  } catch (error) {
    showProblem(error);
  }
  setTimeout(tick, TICK_MILLISECONDS);
}

onChange(() => (state.conversation || state.live ? keepingEnd(draw) : draw()));
addEventListener("keydown", closeMenuOnEscape);
addEventListener("popstate", () => state.app && followAddress());
addEventListener("focus", () => (lookedAt = 0)); // the person may have acted in another tab
startComposer(composer);
tick();
