// How a page waits for its server, and says so when it is refused.

import { h, iconButton } from "./dom.js";
import { change, state } from "./state.js";

class Outage extends Error {}

/** The error to throw when the server is out of reach. A banner says so, so callers need not. */
export function outage(cause) {
  change({ outage: cause });
  return new Outage("The server cannot be reached.");
}

export const isOutage = (error) => error instanceof Outage;

export function showProblem(error) {
  if (!isOutage(error)) change({ problem: error.message });
}

/** The second click of a double click could land on the next request, which nobody has read. */
export const onSingleClick = (action) => (event) => event.detail < 2 && action(event);

/** The values of a response that has one JSON value a line. Empty lines only keep it open. */
export async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const { value, done } = await reader.read();
    if (done) return;
    const finished = (unfinished + value).split("\n");
    unfinished = finished.pop();
    for (const line of finished.filter(Boolean)) yield JSON.parse(line);
  }
}

/** Run an action of the user's, and show why if it is refused. */
export async function attempt(action) {
  change({ problem: "" });
  try {
    await action();
  } catch (error) {
    showProblem(error);
  }
}

/** As `attempt`, and no question can be sent meanwhile. */
export async function attemptAlone(action) {
  change({ pendingRequests: state.pendingRequests + 1 });
  await attempt(action);
  change({ pendingRequests: state.pendingRequests - 1 });
}

export function problemView() {
  if (!state.problem) return null;
  return h(
    "div.banner",
    { key: "problem", role: "alert" },
    h("div", {}, state.problem),
    iconButton("cross", "Dismiss", { onclick: () => change({ problem: "" }) }),
  );
}
