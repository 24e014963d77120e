// The audit, newest first.

import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, empty, nodeLink, pager, requestLink, story, table } from "./parts.js";
import { adjust, current, link } from "./route.js";
import { clock } from "./words.js";

export const title = "History";

const FILTERS = { app: "App", on: "Node", queue: "Queue", by: "By" };

export const load = ({ at, after, app, on, queue, by }) => get("history", { at, after, app, node: on, queue, by });

export function draw(page, context) {
  const filter = ([name, words], i) =>
    h("input", {
      id: i ? null : "filter",
      type: "search",
      placeholder: words,
      "aria-label": words,
      value: current()[name] ?? "",
      oninput: (event) => adjust({ [name]: event.target.value, after: null }),
    });
  return [
    h("div.tools", {}, Object.entries(FILTERS).map(filter)),
    h(
      "section.card.listing",
      {},
      page.items.length === 0
        ? empty("Nothing is recorded", "Filters match whole names.")
        : table(page.items, {
            Time: (event) =>
              h(
                "a.time",
                { href: link({ view: "nodes", at: event.time }), title: "See the cluster then" },
                clock(event.time),
              ),
            Event: (event) => badge(event.type),
            "What happened": story,
            Request: (event) => event.app && event.request && requestLink(event.app, event.request),
            Node: (event) => event.node && nodeLink(event.node),
            By: (event) => event.by,
          }),
      pager(page, context, "after"),
    ),
  ];
}
