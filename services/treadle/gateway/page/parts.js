// The pieces that several views share.

import { h } from "./dom.js";
import { link, toNode, toRequest } from "./route.js";
import { amount, clock, number, percent, spaced, title } from "./words.js";

const TONES = new Map(
  Object.entries({
    good: ["ready", "running", "succeeded", "finished", "open"],
    warn: ["draining", "drained", "stopping", "waiting", "capacity", "promised", "quota", "preempted", "paused"],
    bad: ["lost", "silent", "unhealthy", "failed", "no_node", "too_big", "rejected"],
  }).flatMap(([tone, words]) => words.map((word) => [word, tone])),
);

export const badge = (word) => h("span.badge", { class: TONES.get(word) }, spaced(word));
export const nodeLink = (node) => h("a", { href: toNode(node) }, node);
export const requestLink = (app, request, text = `${app}/${request}`) =>
  h("a", { href: toRequest(app, request) }, text);
export const section = (heading, ...children) => h("section", {}, h("h3", {}, heading), children);
export const empty = (heading, ...words) => h("div.empty", {}, h("h2", {}, heading), h("p", {}, words));
export const unavailable = (failure) => h("p.error", {}, failure.message);

/** The scheduler's messages put expressions in backticks. */
export const sentence = (text) => (text ?? "").split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));

export function meter(resource, used, total) {
  const share = total ? used / total : 0;
  return h(
    "div.meter",
    {},
    h("div", {}, h("span", {}, title(resource)), h("strong", {}, percent(share))),
    h("div.bar", {}, h("i", { style: `width: ${percent(Math.min(1, share))}` })),
    h("small", {}, `${amount(resource, used)} of ${amount(resource, total)}`),
  );
}

/** `columns` maps each heading to a function of a row. A heading that begins with "#" holds numbers. */
export function table(rows, columns) {
  const kind = (heading) => ({ class: heading.startsWith("#") ? "number" : null });
  const entries = Object.entries(columns);
  return h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        entries.map(([heading]) => h("th", kind(heading), heading.replace("#", ""))),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map((row) =>
        h(
          "tr",
          {},
          entries.map(([heading, cell]) => h("td", kind(heading), cell(row))),
        ),
      ),
    ),
  );
}

/** Links to a listing's first and next page. `name` is the part of the address that holds the cursor. */
export function pager(page, route, name) {
  if (!page.next && !route[name]) return null;
  return h(
    "p.pager",
    {},
    h("span.dim", {}, page.total != null && `${number(page.items.length)} of ${number(page.total)}`),
    route[name] && h("a", { href: link({ [name]: null }) }, "First"),
    page.next && h("a", { href: link({ [name]: page.next }) }, "Next"),
  );
}

/** For a panel, which shows only a listing's first page. */
export const rest = (page) =>
  page.next && h("p.dim", {}, `The first ${page.items.length}${page.total ? ` of ${number(page.total)}` : ""}.`);

export const facts = (pairs) =>
  h(
    "dl",
    {},
    Object.entries(pairs).map(([name, value]) => (value || value === 0) && [h("dt", {}, name), h("dd", {}, value)]),
  );

export const choices = (label, options, chosen, choose) =>
  h(
    "div.choices",
    { role: "group", "aria-label": label },
    options.map(([value, words]) =>
      h("button", { "aria-pressed": value === chosen, onclick: () => choose(value) }, words),
    ),
  );

export const story = (event) => [
  sentence(event.message),
  event.cause && h("span.dim", {}, ` · ${event.cause}`),
  event.note && h("q", {}, event.note),
];

export function events(page, subject = () => null) {
  if (page.failure) return unavailable(page.failure);
  if (!page.items.length) return h("p.dim", {}, "Nothing is recorded.");
  return h(
    "ol.events",
    {},
    page.items.map((event) =>
      h(
        "li",
        {},
        h("time", {}, clock(event.time)),
        h("span", {}, subject(event), story(event), event.by && h("span.dim", {}, ` by ${event.by}`)),
      ),
    ),
  );
}
