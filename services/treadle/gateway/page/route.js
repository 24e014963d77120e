// All that is shown follows from the address, as in #/nodes?where=gpu&node=n1&at=1700000000, so any view can be linked.

export function current() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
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
}

/** The same without a step in the browser's history: for typing and dragging. */
export function adjust(changes) {
  location.replace(link(changes));
}

export const CLOSED = { node: null, of: null, request: null, container: null };
export const toNode = (node) => link({ ...CLOSED, node });
export const toRequest = (of, request) => link({ ...CLOSED, of, request });
