// The calls at which a step stopped: how each stands now, and the decisions that can be made.

import { onSingleClick } from "../../shared/actions.js";
import { button, h } from "../../shared/dom.js";
import { decide } from "../runs.js";

const OUTCOMES = {
  decided: "It has not started yet.",
  running: "It is running.",
  done: "It has run.",
  failed: "It has run, and failed.",
  unknown: "It started, but its outcome is unknown.",
};

// The state store is read only after a turn has ended. Until then, its calls wait.
const stateOf = (call, step) => call.state ?? (step.status === "needs_approval" ? "waiting" : null);

function account({ by, decided_by, reason }, state) {
  const who = decided_by ? ` by ${decided_by}` : "";
  if (state === "waiting") return `This waits for ${by ?? "your approval"}, and has not run.`;
  if (state === "denied") return `Denied${who}. ${reason ?? ""}`;
  return state && `Approved${who}. ${OUTCOMES[state]}`;
}

function decisionButton(classes, label, turn, decision) {
  const onclick = onSingleClick(({ target }) => decide(turn, decision(target)));
  return button(classes, { onclick }, label);
}

/** Someone else decides for a group. They are taken to be in it. */
function groupView(turn, group, calls) {
  const field = (label, defaultValue) =>
    h("input", { ariaLabel: label, placeholder: label, title: label, defaultValue });
  const decision = (approve) => (pressed) => {
    const [decider, reason] = [...pressed.parentNode.querySelectorAll("input")].map((i) => i.value);
    return { approve, calls, decider: decider.trim() || "manager", groups: [group], reason };
  };
  return h(
    "div.row",
    { key: group },
    h("span", {}, "Decide as"),
    field(`Who in ${group} decides`, "manager"),
    field("Reason", ""),
    decisionButton(".primary", "Approve", turn, decision(true)),
    decisionButton("", "Deny", turn, decision(false)),
  );
}

export function approvalView(turn, step) {
  const inState = (state) => step.pending.filter((call) => stateOf(call, step) === state);
  const waiting = inState("waiting");
  const held = inState("decided"); // as when it needs the caller's token
  const ids = (calls) => calls.map((call) => call.id);
  const groups = new Set(waiting.map((call) => call.by).filter(Boolean));
  const isOwn = waiting.some((call) => !call.by);
  const isOpen = waiting.length + held.length > 0;
  // While a call waits, a decision that also names an approved one counts as out of date.
  const own = (approve) => () => ({ approve, calls: ids(waiting.length ? waiting : held) });
  const withdraw = turn.setup.caller ? `Withdraw as ${turn.setup.caller}` : "Withdraw";
  const canWithdraw = !isOwn && step.pending.some((call) => call.by);
  const callView = (call) => [
    h("b", {}, account(call, stateOf(call, step))),
    h("code", {}, call.name),
    h("pre", { tabIndex: 0 }, call.arguments),
  ];
  return h(
    isOpen ? "div.approval" : "div.approval.settled",
    { role: "group", ariaLabel: "Approval" },
    step.pending.map(callView),
    [...groups].map((group) => groupView(turn, group, ids(waiting))),
    isOpen &&
      h(
        "div.row",
        {},
        isOwn && decisionButton(".primary", "Approve", turn, own(true)),
        !waiting.length && decisionButton(".primary", "Continue", turn, own(true)),
        isOwn && decisionButton("", "Deny", turn, own(false)),
        canWithdraw && decisionButton("", withdraw, turn, own(false)),
      ),
  );
}
