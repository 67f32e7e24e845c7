// Draws the page, and keeps it up with the project's files.

import { showProblem } from "../shared/actions.js";
import { composerView, fitQuestionBox, focusQuestion, startComposer } from "../shared/composer.js";
import { byId, render } from "../shared/dom.js";
import { keepDraft } from "../shared/draft.js";
import { closeMenuOnEscape, keepingEnd } from "../shared/frame.js";
import { onChange } from "../shared/state.js";
import { get } from "./api.js";
import { catchUp, composer } from "./runs.js";
import { change, state } from "./state.js";
import { followAddress, restoreChoice } from "./threads.js";
import { bannersView } from "./views/banners.js";
import { detailsView } from "./views/details.js";
import { headerView } from "./views/header.js";
import { setupView } from "./views/setup.js";
import { sidebarView } from "./views/sidebar.js";
import { turnView } from "./views/turn.js";
import { welcomeView } from "./views/welcome.js";
import { statusWords } from "./words.js";

const POLL_MILLISECONDS = 1500;
const OPEN_STATUSES = ["running", "needs_approval", "decided", "unknown"];

let start = null; // the token, which tells one start of the server from the next
let lastChange = null; // of the history, which other tabs and playgrounds write too

function draw() {
  document.body.classList.toggle("menu-open", state.menuOpen);
  document.body.classList.toggle("details-open", state.detailsOpen);
  document.body.classList.toggle("outage", Boolean(state.outage));
  render(byId("header"), headerView());
  render(byId("sidebar"), sidebarView());
  render(byId("setup"), setupView());
  render(byId("banners"), bannersView());
  render(byId("log"), state.turns.length ? state.turns.map(turnView) : welcomeView());
  render(byId("composer"), composerView());
  render(byId("details"), state.detailsOpen && detailsView());
  render(byId("announcement"), announcement());
  fitQuestionBox();
}

/** What a screen reader says whenever it changes. */
function announcement() {
  const turn = state.turns.at(-1);
  return turn && `${turn.setup.agents.at(-1)}: ${statusWords(turn.status)}`;
}

/** Calls may be decided anywhere, and then only the state store changes. */
function isOpen(turn) {
  const states = turn.steps.flatMap((step) => step.pending).map((call) => call.state);
  return [turn.status, ...states].some((status) => OPEN_STATUSES.includes(status));
}

async function refresh() {
  try {
    const found = await get("state");
    if (start !== location.hash) restoreChoice(found.released);
    start = location.hash;
    change({ project: found.project });
    const mayEnd = state.threads.some(({ status }) => status === "running");
    if (found.last_change !== lastChange || mayEnd || state.turns.some(isOpen)) await catchUp();
    lastChange = found.last_change;
    if (!state.setup.agents.length && found.project.agents.length > 0) await followAddress();
  } catch (error) {
    lastChange = null;
    showProblem(error);
  }
}

async function poll() {
  if (!document.hidden || !state.project) await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

onChange(() => keepingEnd(draw));
addEventListener("keydown", closeMenuOnEscape);
startComposer(composer);
addEventListener("hashchange", refresh);
addEventListener("focus", () => (lastChange = null));
addEventListener("popstate", () => state.project && !state.outage && followAddress());
draw();
focusQuestion();
keepDraft("playground");
poll();
