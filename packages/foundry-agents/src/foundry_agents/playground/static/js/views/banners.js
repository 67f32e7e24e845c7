// What stands in the user's way: no server, an error in the project's files, or a refusal.

import { problemView } from "../../shared/actions.js";
import { h } from "../../shared/dom.js";
import { state } from "../state.js";

function banner(key, title, ...children) {
  return h("div.banner", { key, role: "alert" }, h("div", {}, h("b", {}, title), ...children));
}

function outageBanner() {
  const command = h("code", {}, "uv run agents playground");
  if (state.outage === "stopped") {
    const advice = ", and open the address that it prints. Your conversations are kept.";
    return banner("stopped", "The playground has stopped.", "Start it with ", command, advice);
  }
  const advice = " last printed, with the part after #. Each start makes a new token.";
  const title = "This address lacks the right token.";
  return banner("token", title, "Open the whole address that ", command, advice);
}

export function bannersView() {
  if (state.outage) return outageBanner();
  const errors = state.project?.errors ?? [];
  return [
    errors.length > 0 &&
      banner("errors", "The project has errors.", h("pre", { id: "errors" }, errors.join("\n"))),
    problemView(),
  ];
}
