// The panel of one request: why it waits or where it ran, its containers, and what they printed.

import { get, optional } from "./api.js";
import { h } from "./dom.js";
import { badge, events, facts, nodeLink, requestLink, section, sentence, table, unavailable } from "./parts.js";
import { link } from "./route.js";
import { clock, count, duration, number, shape, spaced } from "./words.js";

export const title = "Request";
export const heading = (route) => `${route.of}/${route.request}`;

const CONTAINERS_SHOWN = 20;

export async function load({ of: app, request, container, at }) {
  const [[told], containers] = await Promise.all([
    get("why", { app, request, at }),
    get("history/containers", { app, request, at, limit: CONTAINERS_SHOWN }),
  ]);
  const chosen = told.command && (containers.find((each) => each.container === container) ?? containers[0]);
  // A node's clock may be behind the scheduler's.
  const log = chosen && (await optional(get("logs", { container: chosen.container, since: chosen.started - 60, at })));
  return { told, containers, chosen, log };
}

export function draw({ told, containers, chosen, log }, context) {
  return [
    facts({
      Status: [
        badge(told.status),
        !told.finished && h("span.dim", {}, ` ${number(told.running)} running, ${number(told.waiting)} waiting`),
      ],
      Size: `${number(told.count)} × ${shape(told.resources)}`,
      Queue: told.queue,
      User: told.user,
      Priority: told.priority || null,
      Where: told.where && h("code", {}, told.where),
      Command: told.command && h("code", {}, told.command.map(quoted).join(" ")),
      Env: told.env?.join(", "),
      Accepted: clock(told.accepted),
    }),
    told.wait && section("Why it waits", wait(told.wait, context.now)),
    told.choices.length > 0 && section("Why there", told.choices.slice(-1).map(choice)),
    chosen && section(`Output of container ${chosen.index}`, output(log)),
    containers.length > 0 &&
      section(
        containers.length < CONTAINERS_SHOWN ? "Containers" : "Newest containers",
        table(containers, {
          Index: (each) => [each.index, each.attempt > 1 && h("span.dim", {}, ` try ${each.attempt}`)],
          Node: (each) => nodeLink(each.node),
          Status: (each) => [
            badge(each.status === "ended" ? each.reason : each.status),
            each.exit_code ? ` ${each.exit_code}` : null,
          ],
          "#Ran": (each) => duration((each.ended ?? context.now) - each.started),
          ...(chosen && {
            "#Output": (each) =>
              each === chosen ? "shown" : h("a", { href: link({ container: each.container }) }, "Show"),
          }),
        }),
      ),
    told.story.length > 0 && section("Story", events({ items: told.story.toReversed() })),
  ];
}

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : JSON.stringify(word));

function funnel({ nodes, removed }) {
  const step = (size, words) => h("li", {}, h("b.number", {}, size), h("span", {}, words));
  const left = removed.reduce((rest, each) => rest - each.nodes, nodes);
  return (
    removed.length > 0 &&
    h(
      "ol.funnel",
      {},
      step(number(nodes), nodes === 1 ? "live node" : "live nodes"),
      removed.map((each) => step(`−${number(each.nodes)}`, sentence(each.words))),
      step(number(left), "left"),
    )
  );
}

function wait(reason, now) {
  const advice = (lead, ...words) => h("p.advice", {}, h("strong", {}, lead), " ", words);
  const ahead = reason.ahead.map((each, i) => [
    i ? ", " : "",
    requestLink(each.app, each.request),
    each.holds && " (holds room)",
  ]);
  const unlisted = reason.ahead_count - reason.ahead.length;
  return [
    h("div.verdict", {}, badge(reason.code), h("p", {}, sentence(reason.message))),
    funnel(reason),
    reason.expected_start &&
      advice(
        "Expected",
        `by ${clock(reason.expected_start)}, in ${duration(reason.expected_start - now)}`,
        h("span.dim", {}, ` (${spaced(reason.expected_from)})`),
      ),
    ahead.length > 0 && advice("Behind", ahead, unlisted > 0 && ` and ${count(unlisted, "other")}`),
    reason.change && advice("To start now:", sentence(reason.change.words)),
  ];
}

const choice = (made) => [
  h("div.verdict", {}, h("p", {}, nodeLink(made.node), ": ", sentence(made.message))),
  funnel(made),
];

function output(log) {
  if (log.failure) return unavailable(log.failure);
  if (!log.text) return h("p.dim", {}, `It has printed nothing${log.cut ? " lately" : ""}.`);
  const plain = log.text.replace(/\x1b\[[\d;?]*[A-Za-z]/g, "");
  return [
    h("pre", { tabindex: 0 }, h("span", {}, plain)),
    log.cut && h("small", {}, sentence("Only the end; `treadle logs` has it all.")),
  ];
}
