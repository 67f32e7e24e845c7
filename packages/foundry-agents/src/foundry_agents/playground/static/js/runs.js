// Ask, decide and stop. A run belongs to the server, so it goes on when the page looks elsewhere.

import { attempt, attemptAlone, lines } from "../shared/actions.js";
import { clearComposer, fillComposer, focusQuestion } from "../shared/composer.js";
import { setAddress, showEnd } from "../shared/frame.js";
import { get, post, request, turnPath } from "./api.js";
import { change, isBusy, isSame, lastQuestion, runningTurn, state } from "./state.js";

let watching = null;
let lastSent = null;
let readings = 0;
let newestShown = 0; // a slow reading must not replace what is newer

/** What the question box asks of its page. */
export const composer = {
  send: () => ask(state.question, state.attachments),
  stop,
  recall: () => lastQuestion() && offerAgain(lastQuestion()),
  canSend: () => !isBusy() && !state.outage && state.setup.agents.length > 0,
  isRunning: () => Boolean(runningTurn()) && !state.outage,
  hint,
  refusal(file) {
    const limit = state.project?.max_attachment_bytes;
    if (!limit || file.size <= limit) return "";
    return `${file.name} is over the limit of ${limit.toLocaleString("en")} bytes.`;
  },
};

function hint() {
  const last = state.turns.findLast((turn) => turn.question && turn.status !== "refused")?.setup;
  const parts = ({ agents, caller, groups, released }) => [agents, caller.trim(), groups, released];
  if (composer.isRunning()) return runningTurn().question && "Escape stops the run.";
  if (last && !isSame(parts(last), parts(state.setup))) {
    return "The setup has changed, so the next question starts afresh.";
  }
}

/** Fetch files that the server has, so that they can be attached. */
export function fetchFiles(path, names) {
  async function fetchOne(name) {
    const response = await request(`${path}?${new URLSearchParams({ name })}`);
    return new File([await response.blob()], name);
  }
  return Promise.all(names.map(fetchOne));
}

/** Put a turn's question and its files in the box. */
export function offerAgain(turn) {
  if (!turn.attachments.length) return fillComposer(turn.question, []);
  change({ question: turn.question });
  return attemptAlone(async () => {
    const files = await fetchFiles(turnPath(turn, "attachment"), turn.attachments);
    fillComposer(state.question, files);
  });
}

/** Send a question. It stays in the box unless the server takes it. `files` may be a promise. */
export function ask(question, files) {
  const { setup, token, thread, turns: shown } = state;
  return attemptAlone(async () => {
    const attachments = await files;
    const body = new FormData();
    body.append("question", JSON.stringify({ thread, question, setup, token }));
    for (const file of attachments) body.append("file", file);
    const turn = await (await request("questions", { method: "POST", body })).json();
    lastSent = { id: turn.id, question, attachments };
    clearComposer(question, attachments);
    if (!thread && state.turns === shown) {
      change({ thread: turn.thread });
      setAddress({ conversation: turn.thread }, "replaceState");
    }
    showStarted(turn);
  });
}

/** Approve or deny calls. The token goes along only if it is that of the turn's caller. */
export function decide(turn, decision) {
  if (isBusy()) return;
  focusQuestion();
  const token = turn.setup.caller === state.setup.caller.trim() ? state.token : "";
  return attemptAlone(async () => {
    showStarted(await post(`threads/${turn.thread}/decisions`, { ...decision, token }));
  });
}

function showStarted(turn) {
  if (state.thread !== turn.thread) return; // the user has moved on
  newestShown = ++readings;
  change({ turns: [...state.turns.filter((old) => old.id !== turn.id), turn], inspected: null });
  showEnd();
  watchRunningTurn();
}

function stop() {
  const turn = runningTurn();
  if (!turn) return;
  focusQuestion();
  return attempt(() => post(turnPath(turn, "stop")));
}

/** Follow the open conversation's running turn, if it has one, until it ends. */
export async function watchRunningTurn() {
  const running = runningTurn();
  if (watching?.id === running?.id) return;
  watching?.controller.abort();
  watching = null;
  if (!running) return;
  const controller = new AbortController();
  watching = { id: running.id, controller };
  try {
    const response = await request(turnPath(running, "live"), { signal: controller.signal });
    for await (const turn of lines(response)) {
      change({ turns: state.turns.map((old) => (old.id === turn.id ? turn : old)) });
      if (turn.status !== "running") {
        takeBackIfRefused(turn);
        await catchUp();
      }
    }
  } catch {
    // The next poll either finds the server and watches again, or says that it has stopped.
  } finally {
    if (watching?.controller === controller) watching = null;
  }
}

/** Read the list of conversations and the open one again. */
export async function catchUp() {
  const reading = ++readings;
  const { thread } = state;
  const threads = await get("threads");
  const isKept = threads.some((one) => one.id === thread);
  const found = isKept ? await get(`threads/${thread}`) : [];
  if (reading < newestShown) return;
  newestShown = reading;
  change({ threads });
  if (!thread || thread !== state.thread) return;
  change({ thread: isKept ? thread : null, turns: found.map(newerOf) });
  watchRunningTurn();
}

/** The stream is ahead of any reading. A turn that has not changed keeps its drawing. */
function newerOf(read) {
  const shown = state.turns.find((turn) => turn.id === read.id);
  const isStreamed = shown && read.id === watching?.id && shown.status === "running";
  const isBehind = shown && read.updated < shown.updated;
  return isStreamed || isBehind || isSame(shown, read) ? shown : read;
}

function takeBackIfRefused(turn) {
  if (turn.status === "refused" && turn.id === lastSent?.id && !state.question) {
    fillComposer(lastSent.question, lastSent.attachments);
  }
}
