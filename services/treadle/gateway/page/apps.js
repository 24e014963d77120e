// Apps beside their requests. Until one is chosen, it shows everything that waits, and what came last.

import { get, optional } from "./api.js";
import { h } from "./dom.js";
import { badge, empty, pager, requestLink, sentence, table, unavailable } from "./parts.js";
import { link } from "./route.js";
import { clock, duration, number, shape } from "./words.js";

export const title = "Apps";

export async function load({ app, at, apps_after, after }) {
  const [apps, live, latest] = await Promise.all([
    get("apps", { at, after: apps_after }),
    get("requests", { at, after, app, waiting: app ? null : true }),
    optional(get("history/requests", { at, app, limit: 30 })),
  ]);
  return { apps, live, latest };
}

export function draw({ apps, live, latest }, context) {
  const { app, now } = context;
  if (!apps.total && !app && !latest.length) {
    return empty("No work yet", "Start some with ", h("code", {}, "treadle run -- echo hello"), ".");
  }
  const item = (name, words, ...notes) =>
    h(
      "a",
      { href: link({ app: name, after: null }), "aria-current": name === app ? "true" : null },
      h("strong", {}, words),
      h("small", {}, notes),
    );
  const name = (each) => [
    requestLink(each.app, each.request, app && each.request),
    h("small", {}, shape(each.resources)),
  ];
  const others = latest.failure ? [] : latest.filter((each) => (app ? each.finished : !each.waiting));
  return h(
    "div.split",
    {},
    h(
      "nav.list.card",
      { "aria-label": "Apps" },
      item(undefined, "All apps", `${number(apps.total)} live`),
      apps.items.map((each) =>
        item(
          each.app,
          each.app,
          h("span", {}, each.running == null ? `${number(each.requests)} requests` : `${number(each.running)} running`),
          each.waiting > 0 && h("span.waits", {}, `${number(each.waiting)} waiting`),
        ),
      ),
      pager(apps, context, "apps_after"),
    ),
    h(
      "div.stack",
      {},
      h(
        "section.card.listing",
        {},
        h("h2", {}, app ?? "Waiting"),
        live.items.length === 0
          ? h("p.none", {}, app ? "It has no live request." : "Nothing waits.")
          : table(live.items, {
              Request: name,
              "#Running": (each) => [
                number(each.running),
                h("small", { class: each.waiting ? "waits" : null }, `${number(each.waiting)} waiting`),
              ],
              "#Age": (each) => duration(now - each.accepted),
              "Why it waits": (each) => each.code && h("div.reason", {}, badge(each.code), sentence(each.message)),
            }),
        pager(live, context, "after"),
      ),
      latest.failure && unavailable(latest.failure),
      others.length > 0 &&
        h(
          "section.card.listing",
          {},
          h("h2", {}, app ? "Finished lately" : "Latest"),
          table(others, {
            Request: name,
            Queue: (each) => each.queue,
            "#Count": (each) => number(each.count),
            Status: (each) => badge(each.status),
            "#Accepted": (each) => [
              clock(each.accepted),
              h("small", {}, each.finished && `took ${duration(each.finished - each.accepted)}`),
            ],
          }),
        ),
    ),
  );
}
