// The project's name, where its questions go, and the buttons for the two side panels.

import { h, iconButton } from "../../shared/dom.js";
import { closeMenu, openMenu } from "../../shared/frame.js";
import { change, state } from "../state.js";

function badges(project) {
  // Until an answer has come, only the deployment is known, not what stands behind it.
  const answered = state.turns.flatMap((turn) => turn.steps).findLast((step) => step.model);
  const model = answered?.model ?? project.model;
  const target = h("b", { id: "target", "data-target": project.target }, project.target);
  return [
    project.target && h("span.badge", {}, "Target ", target),
    model &&
      h(
        "span.badge.wide-only",
        {},
        answered ? "Model " : "Deployment ",
        h("b", { id: "model" }, model),
      ),
  ];
}

export function headerView() {
  return [
    iconButton("menu", "Agents and conversations", {
      id: "menu",
      ariaExpanded: String(state.menuOpen),
      onclick: state.menuOpen ? closeMenu : openMenu,
    }),
    h("h1", {}, state.project?.name, " ", h("small", {}, "playground")),
    state.project && badges(state.project),
    iconButton("panel", "Details", {
      ariaExpanded: String(state.detailsOpen),
      onclick: () => change({ detailsOpen: !state.detailsOpen, menuOpen: false }),
    }),
  ];
}
