// What the chat app adds to the state of a page.

import { change, state } from "../shared/state.js";

export { change, state };

Object.assign(state, {
  app: null, // the person, and their agents, conversations and requests, as last fetched
  view: "chat", // or "approvals"
  agent: null, // the name of the agent that the next question goes to
  conversation: null, // the open one, as the store has it; null until its first question
  live: null, // the answer that this page is receiving for it
  outcomes: [], // what became of the decisions that were made under Approvals
});

export const findAgent = (name) => state.app?.agents.find((agent) => agent.name === name);

export const titleOf = (name) => findAgent(name)?.title ?? name;

export const isRunning = () => Boolean(state.live || state.conversation?.is_running);

export const isBusy = () => state.pendingRequests > 0 || isRunning();
