// What the playground adds to the state of a page.

import { change, state } from "../shared/state.js";

export { change, state };

Object.assign(state, {
  project: null, // agents, suggestions, errors and target, as the server last gave them
  threads: [], // earlier conversations, newest first

  thread: null, // the id of the open conversation; null until its first question
  turns: [],
  setup: { agents: [], caller: "", groups: [], released: false }, // how the next question will run
  typedGroups: "",
  token: "", // the caller's. It goes along with each request, and is kept nowhere else

  filter: "",
  detailsOpen: false,
  inspected: null, // the id of the turn in the details; null for the last
});

export const runningTurn = () =>
  state.turns.find((turn) => turn.status === "running" && !turn.is_from_store);

export const lastQuestion = () => state.turns.findLast((turn) => turn.question);

export const isBusy = () => state.pendingRequests > 0 || Boolean(runningTurn());

export const isSame = (some, others) => JSON.stringify(some) === JSON.stringify(others);

export const findAgent = (name) => state.project?.agents.find((agent) => agent.name === name);
