// Each queue's use against its guarantee and its limit, now and over time.

import { get, optional } from "./api.js";
import { h } from "./dom.js";
import { choices, pager, unavailable } from "./parts.js";
import { adjust } from "./route.js";
import { amount, clock, count, number, percent, resourcesOf, title as resourceTitle } from "./words.js";

export const title = "Queues";

const SPANS = [
  [undefined, "15 min"],
  ["3600", "1 hour"],
  ["86400", "1 day"],
  ["604800", "1 week"],
];
const CHARTED = ["cpu", "memory", "gpu"];
const HEADROOM = 1.08;

export async function load({ at, after, span = 900 }) {
  const [queues, series] = await Promise.all([get("queues", { at, after }), optional(get("queues/use", { at, span }))]);
  return { queues, series };
}

export function draw({ queues, series }, context) {
  const total = context.cluster.summary.total;
  const resources = CHARTED.filter((name) => total[name]).map((name) => [name, resourceTitle(name)]);
  const key = (kind, words) => h("span", {}, h("i.key", { class: kind }), words);
  const last = (queue) => (!queue.leaf ? 2 : queue.queue === "default" && !queue.running && !queue.waiting ? 1 : 0);
  const resource = (queue) => (CHARTED.includes(context.load) ? context.load : tightest(queue, total));
  return [
    h(
      "div.tools",
      {},
      choices("Resource", [[undefined, "Tightest"], ...resources], context.load, (load) => adjust({ load })),
      choices("Period", SPANS, context.span, (span) => adjust({ span })),
      h("div.legend", {}, key("used", "Use"), key("guarantee", "Guarantee"), key("max", "Limit")),
    ),
    series.failure && unavailable(series.failure),
    h(
      "div.queues",
      {},
      queues.items.toSorted((a, b) => last(a) - last(b)).map((queue) => card(queue, resource(queue), series, total)),
    ),
    pager(queues, context, "after"),
  ];
}

/** The resource that the queue's rules name, and of which it uses the largest part. */
function tightest(queue, total) {
  const ruled = resourcesOf(queue.guarantee, queue.max);
  const share = (name) =>
    (queue.used[name] ?? 0) / (queue.max?.[name] || queue.guarantee?.[name] || total[name] || Infinity);
  return (ruled.length ? ruled : CHARTED).reduce((best, name) => (share(name) > share(best) ? name : best));
}

function card(queue, resource, series, total) {
  const used = queue.used[resource] ?? 0;
  const marks = Object.entries({ guarantee: queue.guarantee?.[resource], max: queue.max?.[resource] }).filter(
    ([, value]) => value != null,
  );
  const said = marks.map(([kind, value]) => `${kind === "max" ? "limit" : kind} ${amount(resource, value)}`);
  return h(
    "section.queue.card",
    {},
    h(
      "h2",
      {},
      h("span", {}, queue.queue, !queue.leaf && h("small", {}, " and all below it")),
      queue.waiting > 0 && h("span.badge.warn", {}, `${count(queue.waiting, "request")} waiting`),
    ),
    h(
      "p",
      {},
      h("strong", {}, amount(resource, used)),
      ` ${resource === "memory" ? "" : resourceTitle(resource)} `,
      h("span.dim", {}, said.join(" · ") || "no guarantee or limit"),
    ),
    series.length > 0 &&
      CHARTED.includes(resource) &&
      chart(series[0].times, summed(series, queue.queue, resource), marks, resource),
    h(
      "small",
      {},
      `${number(queue.running)} running · weight ${number(queue.weight)}`,
      total[resource] > 0 &&
        ` · ${percent(used / total[resource])} of the cluster's ${resource === "memory" ? resource : resourceTitle(resource)}`,
    ),
  );
}

/** The series are those of leaves. */
function summed(series, path, resource) {
  const below = series.filter((each) => `${each.queue}.`.startsWith(`${path}.`));
  return series[0].times.map((_, i) => below.reduce((sum, each) => sum + each[resource][i], 0));
}

function chart(times, values, marks, resource) {
  const peak = Math.max(...values);
  const top = Math.max(peak, ...marks.map(([, value]) => value)) * HEADROOM || 1;
  const y = (value) => 100 - (100 * value) / top;
  const points = values.map((value, i) => `${(100 * i) / (values.length - 1)},${y(value)}`).join(" ");
  const label = `${resourceTitle(resource)} over time; at most ${amount(resource, peak)}`;
  const seconds = times.at(-1) - times[0] < 600;
  return h(
    "figure.chart",
    {},
    h(
      "div.plot",
      {},
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
        h("polygon", { points: `0,100 ${points} 100,100` }),
        h("polyline", { points }),
        marks.map(([kind, value]) => h("line", { class: kind, x1: 0, x2: 100, y1: y(value), y2: y(value) })),
      ),
      (marks.length ? marks : [["peak", peak]]).map(([, value]) =>
        h("span", { style: `top: ${y(value)}%` }, amount(resource, value)),
      ),
    ),
    h("figcaption", {}, h("span", {}, clock(times[0], seconds)), h("span", {}, clock(times.at(-1), seconds))),
  );
}
