// The side panel: where a turn's time went, and how its agents are defined.

import { focusQuestion } from "../../shared/composer.js";
import { h, iconButton } from "../../shared/dom.js";
import { change, findAgent, state } from "../state.js";
import { duration, sourceWords } from "../words.js";
import { toolChips } from "./welcome.js";

function barView(label, { started, seconds, status }, total, isCall) {
  const percent = (part) => `${(100 * part) / total}%`;
  const style = `margin-left: ${percent(started)}; width: ${percent(seconds)}`;
  return h(
    isCall ? "li.of-call" : "li",
    {},
    h("span", { title: label }, label),
    h("small", {}, duration(seconds)),
    h("div.track", {}, h("div", { style, "data-status": status })),
  );
}

function timelineView(turn) {
  const steps = turn.steps.filter((step) => step.seconds !== null);
  const total = Math.max(0.001, ...steps.map((step) => step.started + step.seconds));
  const bars = steps.map((step) => [
    barView(step.agent, step, total, false),
    step.calls.map((call) => barView(call.name, call, total, true)),
  ]);
  return h(
    "section.timeline",
    {},
    turn.question && h("p.asked", { dir: "auto" }, turn.question),
    h("ol", {}, bars),
    turn.conversation && [h("h4", {}, "Conversation"), h("code", {}, turn.conversation)],
  );
}

function agentView(name, source, definition) {
  return h(
    "section",
    {},
    h("h2", {}, name, " ", h("small", {}, source)),
    toolChips(definition),
    definition.instructions && h("h4", {}, "Instructions"),
    definition.instructions && h("pre", { dir: "auto" }, definition.instructions),
  );
}

/** The agents as they were in that turn, whatever has been edited or released since. */
function agentsOf(turn) {
  const described = turn.steps.filter((step) => step.definition);
  return described.map((step) => agentView(step.agent, sourceWords(step), step.definition));
}

function workingCopy() {
  const agents = [...new Set(state.setup.agents)].map(findAgent).filter(Boolean);
  return agents.map((agent) => agentView(agent.name, "working copy", agent));
}

function close() {
  change({ detailsOpen: false });
  focusQuestion();
}

export function detailsView() {
  const turn = state.turns.find((one) => one.id === state.inspected) ?? state.turns.at(-1);
  const title = h("h2", {}, turn ? "Timeline" : "Agents");
  return [
    h("header", {}, title, iconButton("cross", "Close the details", { onclick: close })),
    turn ? [timelineView(turn), agentsOf(turn)] : workingCopy(),
  ];
}
