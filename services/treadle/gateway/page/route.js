// All that is shown follows from the address, as in #/nodes?where=gpu&node=n1&at=1700000000, so any view can be linked.

// Browsers refuse an address that changes as often as a slider moves, so it follows a little later.
const ADJUST_MS = 120;
let adjusted = null;

export function current() {
  const [, view, query] = (adjusted ?? location.hash).match(/^#?\/?([^?]*)\??(.*)$/s);
  return { ...Object.fromEntries(new URLSearchParams(query)), view: view || "nodes" };
}

export function toQuery(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** A link to this view with some changes. Another view keeps only the time. */
export function link(changes) {
  const here = current();
  const { view, ...params } = changes.view ? { at: here.at, ...changes } : { ...here, ...changes };
  return `#/${view}${toQuery(params)}`;
}

export function go(changes) {
  location.hash = link(changes);
  adjusted = null;
}

/** The same without a step in the browser's history: for typing and dragging. */
export function adjust(changes) {
  if (adjusted === null) setTimeout(settle, ADJUST_MS);
  adjusted = link(changes);
}

function settle() {
  if (adjusted !== null) location.replace(adjusted);
  adjusted = null;
}

export const CLOSED = { node: null, of: null, request: null, container: null };
export const toNode = (node) => link({ ...CLOSED, node });
export const toRequest = (of, request) => link({ ...CLOSED, of, request });
