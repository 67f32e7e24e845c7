// Calls that need approval: in a conversation, in a decider's inbox, and among one's own requests.

import { attempt, onSingleClick } from "../shared/actions.js";
import { closeDialog, dialogFrame, openDialog } from "../shared/dialog.js";
import { button, h } from "../shared/dom.js";
import { decideRequest } from "./messages.js";
import { openConversation } from "./navigation.js";
import { state } from "./state.js";
import { moment, readable, withReadableNames } from "./words.js";

// The words for each state of a call, and the status whose colour it takes.
const STATES = {
  decided: ["Approved, and not yet done", "running"],
  running: ["Approved, and under way", "running"],
  done: ["Approved and done", "completed"],
  failed: ["Approved, but it failed", "failed"],
  unknown: ["Approved. Check whether it took effect", "failed"],
  denied: ["Not approved", "denied"],
};

const stateOf = (call) =>
  STATES[call.state] ?? [`Waiting for ${call.by ?? "you"}`, "needs_approval"];

export const callWords = (call) => `${readable(call.name)}: ${stateOf(call)[0]}.`;

export function callView(call) {
  const [words, status] = stateOf(call);
  const argument = ([name, value]) => [h("dt", {}, name), h("dd", { dir: "auto" }, value)];
  return h(
    "div.call",
    { key: call.id },
    h(
      "header",
      {},
      h("h3", {}, readable(call.name)),
      h("span.status", { "data-status": status }, words),
    ),
    h("dl", {}, call.arguments.map(argument)),
    call.reason && h("p.note", { dir: "auto" }, call.reason),
  );
}

function askForReason(waiting) {
  let reason = "";
  const deny = () => {
    closeDialog();
    decideRequest(waiting, false, reason.trim());
  };
  const field = () =>
    h("input", {
      autofocus: true,
      dir: "auto",
      maxLength: state.app.limits.reason,
      oninput: (event) => (reason = event.target.value),
    });
  openDialog(() =>
    dialogFrame(
      "Deny this request?",
      h("label", {}, "Reason (optional)", field()),
      h("footer", {}, button(".danger", { onclick: deny }, "Deny")),
    ),
  );
}

const requester = (waiting) => h("bdi", {}, waiting.caller_name ?? waiting.caller ?? "Someone");

function requestView(waiting, who, ...buttons) {
  const expiry = waiting.expires ? ` · expires ${moment(waiting.expires)}` : "";
  return h(
    "li.request",
    { key: waiting.conversation + waiting.calls[0].id },
    h("p", {}, h("b", {}, who), ` asked ${waiting.title}`),
    h("small", {}, moment(waiting.requested) + expiry),
    waiting.calls.map(callView),
    h("div.row", {}, buttons),
  );
}

function choice(classes, label, action) {
  const disabled = state.pendingRequests > 0;
  return button(classes, { disabled, onclick: onSingleClick(action) }, label);
}

function inboxItem(waiting) {
  return requestView(
    waiting,
    requester(waiting),
    choice(".primary", "Approve", () => decideRequest(waiting, true)),
    choice("", "Deny", () => askForReason(waiting)),
  );
}

function ownItem(waiting) {
  const open = () => attempt(() => openConversation(waiting.conversation));
  return requestView(waiting, "You", choice("", "Open the conversation", open));
}

function outcomeView({ waiting, text, error }) {
  return h(
    "li.outcome",
    {},
    h("small", {}, "The request from ", requester(waiting)),
    h(error ? "p.error" : "p", {}, withReadableNames(error?.message ?? text, waiting.calls)),
  );
}

function section(id, title, items, nothing) {
  const list = items.length ? h("ul", { id }, items) : h("p.note", {}, nothing);
  return [h("h2", { key: id }, title), list];
}

export function approvalsView() {
  const { inbox, requests } = state.app;
  return h(
    "div.approvals",
    {},
    section("inbox", "For you to decide", inbox.map(inboxItem), "Nothing waits for you."),
    h("ol", { id: "outcomes", ariaLive: "polite" }, state.outcomes.map(outcomeView)),
    section("requests", "Your requests", requests.map(ownItem), "None of yours is waiting."),
  );
}
