// All that a page shows. Only `change` alters it, and then draws the page again.
// Each page adds fields of its own to these.

export const state = {
  outage: null, // why the server cannot be used
  problem: "", // why the last action was refused
  pendingRequests: 0, // questions and decisions that the server has yet to accept
  menuOpen: false,
  question: "",
  attachments: [], // File objects, which go to the server with the question
};

const listeners = [];

export function onChange(listener) {
  listeners.push(listener);
}

export function change(changes) {
  Object.assign(state, changes);
  for (const listener of listeners) listener(changes);
}
