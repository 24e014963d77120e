// Calls to the gateway. The token is kept in this origin's storage: a cookie would also go to every other port of
// the host.

import { toQuery } from "./route.js";

const KEY = "treadle-token";
const TIMEOUT_MS = 30_000;

/** A status of 0 means that the gateway did not answer. */
export class Failure extends Error {
  constructor(status, message, field) {
    super(message);
    Object.assign(this, { status, field });
  }
}

export const hasToken = () => localStorage.getItem(KEY) !== null;
export const signIn = (token) => localStorage.setItem(KEY, token.trim().replace(/[^!-~]/g, "?"));
export const signOut = () => localStorage.removeItem(KEY);

export const get = (path, params = {}) => call(`v1/${path}${toQuery(params)}`);
export const send = (input) => call("v1/events", { method: "POST", body: JSON.stringify(input) });

/** For a part that may be missing while the rest is shown: gives `{ failure }` in place of the data. */
export function optional(promise) {
  return promise.catch((failure) => {
    if (!failure.status || failure.status === 401) throw failure;
    return { failure };
  });
}

async function call(url, options) {
  const headers = { Authorization: `Bearer ${localStorage.getItem(KEY)}`, "Content-Type": "application/json" };
  let response, body;
  try {
    response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    body = await response.json();
  } catch {
    throw new Failure(0, "The gateway does not answer.");
  }
  if (!response.ok) throw new Failure(response.status, body.message, body.field);
  return body;
}
