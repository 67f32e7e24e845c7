// Ask, decide, stop and rate. A run belongs to the server, so it outlives this page's connection.

import { attempt, attemptAlone, isOutage, lines } from "../shared/actions.js";
import { clearComposer, fillComposer, focusQuestion } from "../shared/composer.js";
import { setAddress, showEnd } from "../shared/frame.js";
import { pathOf, refreshConversation, refreshLists, restFocus } from "./navigation.js";
import { get, request, sendMessage } from "./server.js";
import { change, findAgent, isBusy, isRunning, state } from "./state.js";
import { withReadableNames } from "./words.js";

const STOP_ATTEMPTS = 10; // each may reach another instance than the one that is answering
const MAY_HAVE_ARRIVED = "The connection was lost. Look in your history before you ask again.";

const sentFiles = new Map(); // by conversation and name, to offer them again

/** What the question box asks of its page. */
export const composer = {
  send: () => attempt(ask),
  stop: () => attempt(stop),
  recall: () => offerAgain(state.conversation?.turns.findLast((turn) => turn.question)),
  canSend: () => !isBusy() && Boolean(findAgent(state.agent)),
  isRunning: () => isRunning() && Boolean(runningTurn()?.question && state.conversation),
  hint: () => state.app && !findAgent(state.agent) && "This agent is not available to you.",
  refusal,
};

const runningTurn = () => state.live ?? state.conversation?.turns.at(-1);

const megabytes = (bytes) => `${bytes / 1e6} MB`;

function refusal({ name, size }) {
  const { limits } = state.app;
  const takesTables = findAgent(state.agent)?.takes_tables;
  const types = [...limits.types, ...(takesTables ? limits.table_types : [])];
  const type = types.find((ending) => name.toLowerCase().endsWith(ending));
  if (!type) return `${name} cannot be attached. This agent takes ${types.join(", ")}.`;
  const isPicture = type !== ".pdf" && limits.types.includes(type);
  const limit = isPicture ? limits.picture_bytes : limits.bytes;
  if (size > limit) return `${name} is over the limit of ${megabytes(limit)}.`;
  return size ? "" : `${name} is empty.`;
}

function checkLimits(question, files) {
  const { limits } = state.app;
  const refused = files.map(refusal).find(Boolean); // the agent may be another by now
  if (refused) throw new Error(refused);
  if (question.length > limits.question) {
    throw new Error(`A question may have ${limits.question.toLocaleString("en")} characters.`);
  }
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  if (files.length > limits.files || bytes > limits.bytes) {
    throw new Error(`You can send ${limits.files} files and ${megabytes(limits.bytes)} at once.`);
  }
}

/** Put a turn's question and its files in the box. */
export function offerAgain(turn) {
  if (!turn) return;
  const fileOf = (name) => sentFiles.get(`${state.conversation.id}/${name}`);
  fillComposer(turn.question, turn.attachments.map(fileOf).filter(Boolean));
  const lost = turn.attachments.filter((name) => !fileOf(name));
  if (lost.length) change({ problem: `Attach ${lost.join(", ")} again, if it should go along.` });
  focusQuestion();
}

async function ask() {
  const { question, attachments: files, conversation } = state;
  checkLimits(question, files);
  const message = { question, conversation: conversation?.id };
  const onAccepted = () => clearComposer(question, files);
  const { last, turns } = await follow(state.agent, message, files, onAccepted);
  for (const file of files) sentFiles.set(`${last.conversation}/${file.name}`, file);
  // Another tab may have added a turn, and be the reason why this question was refused.
  const isOurs = (turn) => turn.question && (!last.error || turn.error?.code === last.error.code);
  if (!turns || turns.slice(conversation?.turns.length).some(isOurs)) return;
  if (!state.question) fillComposer(question, files); // no agent got it
  throw new Error(last.error?.message ?? MAY_HAVE_ARRIVED);
}

/** Decide calls of the open conversation. */
export function decide(agent, calls, approve) {
  if (isBusy()) return;
  restFocus();
  const message = { conversation: state.conversation.id, approve, calls: calls.map((c) => c.id) };
  attempt(async () => {
    const { last, turns } = await follow(agent, message);
    const isShown = turns?.at(-1)?.error?.code === last.error?.code;
    if (last.error && !isShown) throw new Error(withReadableNames(last.error.message, calls));
  });
}

/**
 * Send a message, show its answer as it comes, and then read what the store has of it.
 * Gives the `last` line, and the conversation's `turns` unless they cannot be told.
 */
async function follow(agent, message, files = [], onAccepted = () => {}) {
  const controller = new AbortController();
  const live = {
    agent,
    question: message.question ?? "",
    attachments: files.map((file) => file.name),
    status: "running",
    leave() {
      live.hasLeft = true;
      if (live.isAccepted) controller.abort(); // any sooner, and the message might be lost
    },
  };
  let last = { conversation: message.conversation };
  change({ live });
  showEnd();
  try {
    const response = await sendMessage(agent, message, files, controller.signal);
    live.isAccepted = true;
    onAccepted();
    try {
      for await (last of lines(response)) showProgress(live, last);
    } catch {
      // The connection broke, or the person opened something else. The store knows the rest.
    }
    if (live.hasLeft) return { last };
    return { last, turns: await settle(live, last) };
  } finally {
    if (state.live === live) change({ live: null });
    refreshLists().catch(() => {}); // the next poll says why
  }
}

function showProgress(live, { conversation: id, html }) {
  if (live.hasLeft) return live.leave();
  live.html = html;
  if (id && !state.conversation) {
    setAddress({ conversation: id }, "replaceState");
    return change({ conversation: { id, agent: live.agent, turns: [] } });
  }
  change({});
}

async function settle(live, last) {
  if (!last.conversation) return [];
  let conversation;
  try {
    conversation = await get(pathOf(last.conversation));
  } catch (error) {
    if (error.status === 404) {
      if (!live.hasLeft && !state.conversation.turns.length) change({ conversation: null });
      return [];
    }
    // Until the server is back, the words so far stay, and polling asks how it ended.
    const unconfirmed = { citations: [], files: [], calls: [], ...live, status: "unconfirmed" };
    const turns = [...(state.conversation?.turns ?? []), unconfirmed];
    conversation = { ...state.conversation, turns, is_running: true };
  }
  if (live.hasLeft) return null;
  change({ conversation, live: null });
  return conversation.turns;
}

async function stop() {
  const path = `${pathOf(state.conversation.id)}/stop`;
  restFocus();
  for (let attempts = 0; attempts < STOP_ATTEMPTS && isRunning(); attempts++) {
    if ((await get(path, { method: "POST" })).stopped) return refreshConversation();
  }
  await refreshConversation();
  if (isRunning()) throw new Error("This answer cannot be stopped from here.");
}

/** Decide someone else's request. */
export function decideRequest(waiting, approve, reason) {
  const calls = waiting.calls.map((call) => call.id);
  const message = { conversation: waiting.conversation, approve, calls, reason: reason || null };
  restFocus();
  return attemptAlone(async () => {
    let last = {};
    try {
      for await (last of lines(await sendMessage(waiting.agent, message)));
    } catch (error) {
      if (error.status || isOutage(error)) throw error;
    }
    if (["running", "stopped", undefined].includes(last.status)) {
      last = { error: { message: "The connection was lost. If this is still listed, try again." } };
    }
    change({ outcomes: [{ waiting, ...last }, ...state.outcomes] });
    await refreshLists();
  });
}

export function rate(index, feedback) {
  const path = `${pathOf(state.conversation.id)}/turns/${index}/feedback`;
  return attempt(async () => {
    await request(path, { method: "PUT", body: JSON.stringify({ feedback }) });
    await refreshConversation();
  });
}
