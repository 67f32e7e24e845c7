// Which conversation is open, and how its next question will run.

import { attempt } from "../shared/actions.js";
import { focusQuestion } from "../shared/composer.js";
import { isDialogOpen } from "../shared/dialog.js";
import { setAddress, showEnd } from "../shared/frame.js";
import { get, request } from "./api.js";
import { offerAgain, watchRunningTurn } from "./runs.js";
import { change, isSame, lastQuestion, state } from "./state.js";

let latestOpening = 0; // a slow answer must not replace what was opened after it

function show(thread, turns, setup) {
  change({ thread, turns, setup, inspected: null, menuOpen: false });
  showEnd();
  watchRunningTurn();
  if (!isDialogOpen()) focusQuestion();
}

/** Open an empty conversation. The one that was open stays in the list. */
export function startThread(agents, method) {
  latestOpening += 1;
  setAddress({ agents: agents.join(",") }, method);
  show(null, [], { ...state.setup, agents });
}

export async function openThread(id, method) {
  const opening = ++latestOpening;
  const turns = await get(`threads/${encodeURIComponent(id)}`);
  if (opening !== latestOpening) return;
  setAddress({ conversation: id }, method);
  const { setup } = turns.findLast((turn) => turn.question);
  if (setup.caller !== state.setup.caller) change({ token: "" });
  show(id, turns, { ...setup, released: state.setup.released });
}

/** Talk to these agents. If they are the ones in use, the conversation stays open. */
export function pick(agents) {
  if (isSame(agents, state.setup.agents)) show(state.thread, state.turns, state.setup);
  else startThread(agents);
}

/** Change how the next question runs. The turns stay, and the last question is offered again. */
export function changeSetup(changes) {
  const setup = { ...state.setup, ...changes };
  change({ setup });
  if (!state.question && lastQuestion()) offerAgain(lastQuestion());
  if (!state.thread) setAddress({ agents: setup.agents.join(",") }, "replaceState");
}

/** Only the user chooses the working copy or the release. That lasts until the next start. */
export function choose(released) {
  changeSetup({ released });
  sessionStorage.choice = JSON.stringify({ start: location.hash, released });
}

export function restoreChoice(atStart) {
  const { start, released } = JSON.parse(sessionStorage.choice ?? "{}");
  change({ setup: { ...state.setup, released: start === location.hash ? released : atStart } });
}

export async function deleteThread(id) {
  await request(`threads/${id}`, { method: "DELETE" });
  change({ threads: state.threads.filter((thread) => thread.id !== id) });
  if (id === state.thread) startThread(state.setup.agents, "replaceState");
}

/** Open what the address names; if it names nothing, the latest conversation. */
export async function followAddress() {
  const parameters = new URLSearchParams(location.search);
  const agents = parameters.get("agents");
  if (agents) return startThread(agents.split(","), "replaceState");
  const id = parameters.get("conversation") ?? state.threads[0]?.id;
  if (id) await attempt(() => openThread(id, "replaceState"));
  if (!state.setup.agents.length) startThread(firstAgents(), "replaceState");
}

function firstAgents() {
  const { suggestions, agents } = state.project;
  return suggestions[0]?.agents ?? agents.slice(0, 1).map((agent) => agent.name);
}
