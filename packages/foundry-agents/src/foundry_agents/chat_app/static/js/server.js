// Requests to the app's server.

import { outage } from "../shared/actions.js";
import { change, state } from "./state.js";

const TOKEN_MILLISECONDS = 5 * 60 * 1000;

let tokenRenewedAt = 0;

/** The pretend person is this tab's own. A deployed app ignores these headers. */
function pretendHeaders() {
  return {
    "X-Pretend-Caller": encodeURIComponent(sessionStorage.caller ?? ""),
    "X-Pretend-Groups": encodeURIComponent(sessionStorage.groups ?? ""),
  };
}

/** Throws what the server refuses, with its `status`. */
export async function request(path, options = {}) {
  let response;
  try {
    const headers = pretendHeaders();
    response = await fetch(`api/${path}`, { ...options, headers, redirect: "manual" });
  } catch (error) {
    throw options.signal?.aborted ? error : outage("connection");
  }
  // When a session has ended, the platform redirects to its sign-in page.
  if (response.type === "opaqueredirect" || response.status === 401) throw outage("session");
  const refusal = response.ok ? null : await response.json().catch(() => ({}));
  if (refusal && !refusal.error) throw outage("connection"); // not the app, but what is before it
  if (state.outage) change({ outage: null });
  if (refusal) throw Object.assign(new Error(refusal.error), { status: response.status });
  return response;
}

export async function get(path, options) {
  return (await request(path, options)).json();
}

/** Send a question or a decision. The response has the answer so far on each line. */
export async function sendMessage(agent, message, files = [], signal = undefined) {
  if (state.app.has_tokens && Date.now() - tokenRenewedAt > TOKEN_MILLISECONDS) {
    // The platform renews a person's token only when it is asked to.
    const renewal = await fetch("/.auth/refresh", { redirect: "manual" }).catch(() => null);
    if (renewal?.ok) tokenRenewedAt = Date.now();
  }
  const body = new FormData();
  body.append("message", JSON.stringify(message));
  for (const file of files) body.append("file", file);
  return request(`agents/${encodeURIComponent(agent)}`, { method: "POST", body, signal });
}
