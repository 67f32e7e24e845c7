// The project's agents and pipelines, and the earlier conversations.

import { attempt } from "../../shared/actions.js";
import { confirmDeletion } from "../../shared/dialog.js";
import { button, h, iconButton } from "../../shared/dom.js";
import { change, isSame, state } from "../state.js";
import { changeSetup, deleteThread, openThread, pick, startThread } from "../threads.js";
import { statusWords, stepsWords, when } from "../words.js";

function matchesFilter(...texts) {
  return texts.join(" ").toLowerCase().includes(state.filter.trim().toLowerCase());
}

function pickButton(agents, title, ...children) {
  const ariaCurrent = String(isSame(agents, state.setup.agents));
  return button(".pick", { ariaCurrent, title, onclick: () => pick(agents) }, ...children);
}

function agentRow({ name, description, broken }) {
  const add = () => changeSetup({ agents: [...state.setup.agents, name] });
  return h(
    "li",
    { key: name },
    pickButton(
      [name],
      description,
      h("b", {}, name),
      broken ? h("small.bad", {}, "Its file has an error") : h("small", {}, description),
    ),
    iconButton("plus", `Add ${name} to the pipeline`, { onclick: add }),
  );
}

function pipelineRows(suggestions) {
  const pipelines = new Map();
  for (const { agents } of suggestions) {
    if (agents.length > 1 && matchesFilter(...agents)) pipelines.set(stepsWords(agents), agents);
  }
  const name = (agent, index) => [index > 0 && " → ", h("span", {}, agent)];
  return [...pipelines].map(([words, agents]) =>
    h("li", { key: words }, pickButton(agents, words, agents.map(name))),
  );
}

function threadRow(thread) {
  const open = () => attempt(() => openThread(thread.id));
  const fate = "and its files will be deleted, here and in Foundry.";
  const remove = () => confirmDeletion(thread.title, fate, () => deleteThread(thread.id));
  return h(
    "li",
    { key: thread.id },
    button(
      ".thread",
      { ariaCurrent: String(thread.id === state.thread), title: thread.title, onclick: open },
      h("b", { dir: "auto" }, thread.title),
      h(
        "small",
        {},
        thread.status && h("em", {}, `${statusWords(thread.status)} · `),
        `${when(thread.updated)} · ${stepsWords(thread.agents)}`,
      ),
    ),
    iconButton("bin", `Delete “${thread.title}”`, { onclick: remove }),
  );
}

function list(id, title, rows) {
  return rows.length > 0 && [h("h2", { key: id }, title), h("ul", { key: id, id }, rows)];
}

export function sidebarView() {
  if (!state.project) return [];
  const agents = state.project.agents.filter((a) => matchesFilter(a.name, a.description));
  const threads = state.threads.filter((t) => matchesFilter(t.title, ...t.agents));
  return [
    h(
      "div.top",
      {},
      button("", { id: "new", onclick: () => startThread(state.setup.agents) }, "New conversation"),
      h("input", {
        type: "search",
        ariaLabel: "Filter agents and conversations",
        placeholder: "Filter",
        value: state.filter,
        oninput: (event) => change({ filter: event.target.value }),
      }),
    ),
    h(
      "div.agents",
      {},
      list("pipelines", "Pipelines", pipelineRows(state.project.suggestions)),
      list("agents", "Agents", agents.map(agentRow)),
    ),
    threads.length > 0 &&
      h("div.threads", {}, list("threads", "Conversations", threads.map(threadRow))),
  ];
}
