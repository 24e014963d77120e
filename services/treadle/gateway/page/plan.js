// Reservations and maintenance windows on one timeline.

import { get } from "./api.js";
import { h } from "./dom.js";
import { choices, empty, nodeLink, pager } from "./parts.js";
import { adjust } from "./route.js";
import { clock, count, duration, number, shape } from "./words.js";

export const title = "Plan";

const SPANS = [
  [undefined, "Fit"],
  ["3600", "1 hour"],
  ["86400", "1 day"],
  ["604800", "1 week"],
];
const TICKS = [60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800];
const MOST_REPEATS = 200;

export const load = ({ at, after }) => get("plan", { at, after });

export function draw(plan, context) {
  const { reservations, maintenance } = plan;
  if (!reservations.length && !maintenance.length) {
    return empty(
      "Nothing is planned",
      "Promise room for later with ",
      h("code", {}, "treadle reserve"),
      ", or plan maintenance with ",
      h("code", {}, "treadle drain --start --end"),
      ".",
    );
  }
  const now = context.now;
  const last = Math.max(...[...reservations.flatMap((each) => each.stages), ...maintenance].map((each) => each.end));
  const ahead = Number(context.span) || Math.max(60, last - now) * 1.05;
  const scale = { from: now - ahead / 20, to: now + ahead };
  const x = (time) => (100 * (Math.min(scale.to, Math.max(scale.from, time)) - scale.from)) / (scale.to - scale.from);
  const lines = ticks(scale);
  const when = ({ start, end }) => `${clock(start, false)} to ${clock(end, false)}`;
  const bar = (kind, span, words, detail) =>
    span.end > scale.from &&
    span.start < scale.to &&
    h(
      "span.span",
      {
        class: kind,
        style: `left: ${x(span.start)}%; width: ${x(span.end) - x(span.start)}%`,
        role: "img",
        title: `${when(span)}: ${detail}`,
      },
      h("span", {}, words),
    );
  const row = (name, note, bars) =>
    h("div.lane", {}, h("div.name", {}, h("strong", {}, name), h("small", {}, note)), h("div.track", {}, bars));
  const stageRow = (reservation, stage) => {
    const size = `${number(stage.count)} × ${shape(stage.resources)}`;
    const notes = [
      reservation.stages.length > 1 && `stage ${stage.stage}`,
      when(stage),
      reservation.every && `every ${duration(reservation.every)}`,
    ];
    return row(
      `${reservation.app}/${reservation.id}`,
      notes.filter(Boolean).join(" · "),
      repeats(stage, reservation.every, scale).map((span, i) =>
        bar(i ? "repeat" : stage.state, span, size, `${size}, queue ${reservation.queue}`),
      ),
    );
  };
  const group = (heading, rows) => rows.length > 0 && h("section", {}, h("h2", {}, heading), rows);
  return [
    h(
      "div.tools",
      {},
      choices("Period", SPANS, context.span, (span) => adjust({ span })),
      h(
        "div.legend",
        {},
        [
          ["planned", "Reserved"],
          ["open", "Open now"],
          ["maintenance", "Maintenance"],
        ].map(([kind, words]) => h("span", {}, h("i.span", { class: kind }), words)),
      ),
    ),
    h(
      "div.timeline.card",
      {},
      h(
        "div.grid",
        { "aria-hidden": true },
        lines
          .filter((time) => Math.abs(x(time) - x(now)) > 6)
          .map((time) => h("span", { style: `left: ${x(time)}%` }, clock(time, false))),
        h("span.now", { style: `left: ${x(now)}%` }, context.at ? clock(now, false) : "Now"),
      ),
      group(
        count(reservations.length, "reservation"),
        reservations.flatMap((each) => each.stages.map((stage) => stageRow(each, stage))),
      ),
      group(
        count(maintenance.length, "maintenance window"),
        maintenance.map((window) =>
          row(
            nodeLink(window.node),
            when(window),
            bar("maintenance", window, duration(window.end - window.start), "maintenance"),
          ),
        ),
      ),
    ),
    pager({ next: plan.next }, context, "after"),
  ];
}

function repeats({ start, end }, every, scale) {
  const length = every ? Math.min(MOST_REPEATS, Math.max(1, Math.ceil((scale.to - start) / every))) : 1;
  return Array.from({ length }, (_, i) => ({ start: start + i * (every ?? 0), end: end + i * (every ?? 0) }));
}

/** Round local times, at most eight. */
function ticks({ from, to }) {
  const step = TICKS.find((each) => (to - from) / each <= 8) ?? Math.ceil((to - from) / 8 / 86400) * 86400;
  const offset = new Date(from * 1000).getTimezoneOffset() * 60;
  const first = Math.ceil((from - offset) / step) * step + offset;
  return Array.from({ length: Math.ceil((to - step / 2 - first) / step) }, (_, i) => first + i * step);
}
