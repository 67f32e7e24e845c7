// The open conversation, or the choice of an agent for a new one.

import { attempt, onSingleClick } from "../shared/actions.js";
import { answerView, citationView, fileView, pictureView } from "../shared/answer.js";
import { button, h, iconButton } from "../shared/dom.js";
import { callView, callWords } from "./approvals.js";
import { decide, offerAgain, rate } from "./messages.js";
import { pathOf, startConversation } from "./navigation.js";
import { get, request } from "./server.js";
import { isBusy, state, titleOf } from "./state.js";
import { initial } from "./words.js";

const UNFINISHED_WORDS = {
  stopped: "This answer was stopped before its end.",
  unconfirmed: "The connection was lost. The rest will be here when it is back.",
};

function linksView(turn, index) {
  const path = pathOf(state.conversation.id);
  const made = (file) => () => request(`${path}/files/${encodeURIComponent(file.id)}`);
  const source = (number) => async () => {
    const cited = `${path}/turns/${index}/citations/${number}`;
    const { parts, download } = await get(cited);
    return { parts, file: download && fileView(download, () => request(`${cited}/file`)) };
  };
  const citation = (one, number) =>
    citationView({ ...one, title: one.title || one.file.split("/").at(-1) }, source(number));
  const links = [
    ...turn.citations.map(citation),
    ...turn.files.map((file) => fileView(file.name, made(file))),
  ];
  return [
    turn.files.map((file) => pictureView(file.name, made(file))),
    links.length > 0 && h("div.row", {}, links),
  ];
}

function decisionButtons(turn) {
  const inState = (wanted) => turn.calls.filter((call) => call.state === wanted);
  const choice = (classes, label, calls, approve) => {
    const onclick = onSingleClick(() => decide(turn.agent, calls, approve));
    return button(classes, { key: label, disabled: isBusy(), onclick }, label);
  };
  const waiting = inState("waiting");
  const own = waiting.filter((call) => !call.by);
  if (own.length) return [choice(".primary", "Approve", own, true), choice("", "Deny", own, false)];
  if (waiting.length) return choice("", "Withdraw", waiting, false);
  // An approved call that acts as this person runs only while they are here.
  const ready = inState("decided");
  if (!ready.length || isBusy()) return null;
  return [choice(".primary", "Continue", ready, true), choice("", "Withdraw", ready, false)];
}

function callsView(turn) {
  const buttons = decisionButtons(turn);
  return h(
    "div.request",
    { role: "group", ariaLabel: "Approval" },
    turn.calls.map(callView),
    buttons && h("div.row", {}, buttons),
  );
}

function actionsView(turn, index) {
  const thumb = (side, label) =>
    iconButton(side, label, {
      ariaPressed: String(turn.feedback === side),
      onclick: () => rate(index, turn.feedback === side ? null : side),
    });
  const copy = () => attempt(() => navigator.clipboard.writeText(turn.text));
  const isCutShort = turn.question && ["failed", "stopped"].includes(turn.status);
  return h(
    "div.actions",
    {},
    turn.text && [
      iconButton("copy", "Copy", { onclick: copy }),
      thumb("up", "Good answer"),
      thumb("down", "Bad answer"),
    ],
    isCutShort && button("", { onclick: () => offerAgain(turn) }, "Ask again"),
  );
}

function turnView(turn, index) {
  const isOpen = ["running", "unconfirmed"].includes(turn.status);
  const chip = (name) => h("li.chip", {}, h("span", { dir: "auto" }, name));
  return h(
    "section.turn",
    { key: `${state.conversation?.id} ${index}`, "data-status": turn.status },
    turn.question && h("p.question", { dir: "auto" }, turn.question),
    turn.attachments.length > 0 && h("ul.attached", {}, turn.attachments.map(chip)),
    answerView(turn.html),
    turn.status === "running" && h("p.working", { role: "img", ariaLabel: "Answering" }),
    UNFINISHED_WORDS[turn.status] && h("p.note", {}, UNFINISHED_WORDS[turn.status]),
    turn.error && h("p.error", { role: "alert" }, turn.error.message),
    !isOpen && [
      linksView(turn, index),
      turn.calls.length > 0 && callsView(turn),
      actionsView(turn, index),
    ],
  );
}

function agentCard({ name, title, description }) {
  const onclick = () => startConversation(name, "replaceState");
  return button(
    ".agent",
    { key: name, ariaPressed: String(name === state.agent), onclick },
    h("span.avatar", { ariaHidden: "true" }, initial(title)),
    h("span", {}, h("b", { dir: "auto" }, title), h("small", { dir: "auto" }, description)),
  );
}

function welcomeView() {
  const { agents, me, pretends } = state.app;
  const advice = agents.length ? "Who would you like to ask?" : "No agent is open to you yet.";
  const name = pretends && !sessionStorage.caller ? null : me.name;
  return h(
    "section.welcome",
    {},
    h("h2", {}, name ? ["Hello, ", h("bdi", {}, name)] : "Hello"),
    h("p", {}, agents.length === 1 ? "What would you like to know?" : advice),
    h("div.agents", { role: "group", ariaLabel: "Agents" }, agents.map(agentCard)),
  );
}

/** What a screen reader says whenever it changes: how the conversation's last turn stands. */
export function announcement() {
  const turn = state.conversation?.turns.at(-1);
  if (state.live || !turn || turn.status === "running") return "";
  const words = [turn.text, UNFINISHED_WORDS[turn.status], ...turn.calls.map(callWords)];
  return words.some(Boolean) && [`${titleOf(turn.agent)}:`, ...words].filter(Boolean).join(" ");
}

export function conversationView() {
  const turns = [...(state.conversation?.turns ?? []), state.live].filter(Boolean);
  if (!turns.length) return state.agent || !state.app.agents.length ? welcomeView() : null;
  // A server that was killed cannot say so. Its conversation is free again at the time limit.
  const isUnheard = !state.live && turns.at(-1).status === "running" && !turns.at(-1).html;
  const note = `${titleOf(state.agent)} has ten minutes to finish this. You can come back later.`;
  return [turns.map(turnView), isUnheard && h("p.note", {}, note)];
}
