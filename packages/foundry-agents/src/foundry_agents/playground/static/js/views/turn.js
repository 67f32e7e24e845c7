// One question, and what each agent did about it.

import { attempt } from "../../shared/actions.js";
import { answerView, citationView, fileView, pictureView } from "../../shared/answer.js";
import { focusQuestion } from "../../shared/composer.js";
import { button, h } from "../../shared/dom.js";
import { get, request, turnPath } from "../api.js";
import { offerAgain } from "../runs.js";
import { change, state } from "../state.js";
import { duration, sourceWords, statusWords } from "../words.js";
import { approvalView } from "./approval.js";
import { openCheck } from "./check.js";

const views = new WeakMap(); // a turn that has not changed is not drawn again

function block(title, text) {
  return text && [h("h4", { key: title }, title), h("pre", { key: title, tabIndex: 0 }, text)];
}

function passageView({ file, score, text }) {
  const scored = score === null ? "" : ` · score ${score.toFixed(2)}`;
  return h("blockquote.passage", { tabIndex: 0 }, h("small", {}, file + scored), text);
}

/** A delegate's calls are nested under the call that started it. */
function callView(call, calls) {
  const status = h("span.status", { "data-status": call.status }, statusWords(call.status));
  const summary = h(
    "summary",
    {},
    h("span.kind", {}, call.kind),
    h("code", {}, call.name !== call.kind && h("b", {}, `${call.name} `), call.summary),
    call.status === "completed" ? h("small", {}, duration(call.seconds)) : status,
  );
  return h(
    "li.call",
    { key: call.id },
    h(
      "details",
      { open: call.status === "failed" },
      summary,
      call.raised_at && h("p.raised", {}, "Raised at ", h("code", {}, call.raised_at)),
      block("Code", call.code),
      block("Arguments", call.arguments),
      block("Result", call.output),
      call.passages.length > 0 && [h("h4", {}, "Passages found"), call.passages.map(passageView)],
    ),
    callsView(calls, call.id),
  );
}

/** The calls that were made under the call `parent`; for null, the agent's own. */
function callsView(calls, parent) {
  const own = calls.filter((call) => call.parent === parent);
  const others = calls.filter((call) => call.parent !== parent);
  return own.length > 0 && h("ol.calls", {}, own.map((call) => callView(call, others)));
}

function errorView({ code, message, hint }) {
  return h("p.error", {}, h("b", {}, code), [message, hint].filter(Boolean).join("\n"));
}

function factsView(step) {
  if (step.seconds === null) return step.progress && h("small", {}, step.progress);
  const tokens = `${step.input_tokens} tokens in, ${step.output_tokens} out`;
  const facts = step.model ? [sourceWords(step), tokens] : [];
  return h("small", {}, [...facts, duration(step.seconds)].join(" · "));
}

function stepView(turn, step, index) {
  const hasFailedCall = step.calls.some((call) => call.status === "failed");
  const status = step.status === "completed" && hasFailedCall ? "flawed" : step.status;
  const source = (number) => () => get(turnPath(turn, `steps/${index}/citations/${number}`));
  const made = (name) => () => request(turnPath(turn, `file?${new URLSearchParams({ name })}`));
  const links = [
    ...step.citations.map((citation, number) => citationView(citation, source(number))),
    ...step.files.map((name) => fileView(name, made(name))),
  ];
  return h(
    "article.step",
    { key: index, "data-status": status },
    h(
      "header",
      {},
      h("h3", {}, step.agent),
      h("span.status", { "data-status": status }, statusWords(status)),
      factsView(step),
    ),
    step.notes.map((note) => h("p.note", {}, note)),
    callsView(step.calls, null),
    step.output && h("pre.answer", {}, step.output),
    !step.output && answerView(step.html),
    step.files.map((name) => pictureView(name, made(name))),
    links.length > 0 && h("div.row", {}, links),
    step.pending.length > 0 && approvalView(turn, step),
    step.error && errorView(step.error),
  );
}

function actionsView(turn) {
  const askAgain = () => {
    offerAgain(turn);
    focusQuestion();
  };
  const last = turn.steps.at(-1);
  const answer = last.output || last.text;
  const copy = () => attempt(() => navigator.clipboard.writeText(answer));
  const inspect = () => change({ inspected: turn.id, detailsOpen: true });
  return h(
    "div.actions",
    {},
    !turn.is_from_store && button("", { onclick: () => openCheck(turn) }, "Save as a check"),
    answer && button("", { onclick: copy }, "Copy"),
    turn.question && button("", { onclick: askAgain }, "Ask again"),
    button("", { onclick: inspect }, "Timeline"),
  );
}

/** What the caller sent. A decision has no question. */
function questionView({ question, attachments, setup: { caller, groups } }) {
  const person = groups.length ? `${caller} (${groups.join(", ")})` : caller;
  const facts = [...attachments, caller && `asked as ${person}`].filter(Boolean);
  return [
    h("p.question", { dir: "auto" }, question),
    facts.length > 0 && h("small.sent-with", {}, facts.join(" · ")),
  ];
}

function buildTurnView(turn) {
  return h(
    "section.turn",
    { key: turn.id, "data-status": turn.status },
    turn.starts_afresh && h("p.divider", {}, "From here on, the agents do not see the turns above"),
    turn.is_from_store && h("p.divider", {}, "This ran outside the playground"),
    turn.question && questionView(turn),
    turn.status !== "refused" && turn.steps.map((step, index) => stepView(turn, step, index)),
    turn.error && errorView(turn.error),
    !["running", "refused"].includes(turn.status) && actionsView(turn),
  );
}

/** With its server gone, the page has no word of how a run ended. */
function withoutServer(turn) {
  const ended = (part) => (part.status === "running" ? { ...part, status: "unknown" } : part);
  const steps = turn.steps.map((step) => ({ ...ended(step), calls: step.calls.map(ended) }));
  return { ...ended(turn), steps };
}

export function turnView(turn) {
  if (state.outage && turn.status === "running") return buildTurnView(withoutServer(turn));
  if (!views.has(turn)) views.set(turn, buildTurnView(turn));
  return views.get(turn);
}
