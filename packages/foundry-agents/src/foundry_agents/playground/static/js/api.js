// Requests to the playground's server.

import { outage } from "../shared/actions.js";
import { change, state } from "./state.js";

/** Send a request with the token that ends the page's address. Throws what the server refuses. */
export async function request(path, options = {}) {
  const headers = { "X-Token": encodeURIComponent(location.hash.slice(1)) };
  let response;
  try {
    response = await fetch(`api/${path}`, { ...options, headers });
  } catch (error) {
    throw options.signal?.aborted ? error : outage("stopped");
  }
  if (response.status === 403) throw outage("token");
  if (state.outage) change({ outage: null });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const turnPath = (turn, rest) => `threads/${turn.thread}/turns/${turn.id}/${rest}`;

export async function get(path) {
  return (await request(path)).json();
}

export async function post(path, body = {}) {
  return (await request(path, { method: "POST", body: JSON.stringify(body) })).json();
}
