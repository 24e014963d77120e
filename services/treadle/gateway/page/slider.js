// The time slider. Its right end is "live"; anywhere else, every view shows that moment.

import { h } from "./dom.js";
import { adjust, current } from "./route.js";
import { clock, duration } from "./words.js";

// While the thumb is held, the scale must not move under it.
let heldEnd = null;
addEventListener("pointerup", () => (heldEnd = null));

export function slider(cluster, at, failure) {
  const end = heldEnd ?? Math.ceil(cluster.now);
  const start = Math.min(end - 1, Math.ceil(cluster.since ?? end));
  const moment = at ? Number(at) : end;
  const show = (time) => adjust({ at: time >= end ? null : Math.max(start, time) });
  const step = (seconds, label, words) =>
    h(
      "button.quiet",
      { onclick: () => show(moment + seconds), "aria-label": words, disabled: seconds > 0 && !at },
      label,
    );
  // The thumb is ahead of what has been fetched, so a drawing must not pull it back.
  const thumb = Number(current().at ?? end);
  return h(
    "footer",
    {},
    h("span.since", {}, clock(start, false)),
    h("input", {
      type: "range",
      min: start,
      max: end,
      step: 1,
      value: thumb,
      style: `--done: ${Math.max(0, (100 * (thumb - start)) / (end - start))}%`,
      "aria-label": "Time",
      "aria-valuetext": at ? clock(moment) : "live",
      onpointerdown: () => (heldEnd = end),
      oninput: (event) => show(event.target.valueAsNumber),
    }),
    h("span.steps", {}, step(-60, "−1m", "One minute back"), step(60, "+1m", "One minute on")),
    h(
      "span.moment",
      {},
      h("input", {
        type: "datetime-local",
        step: 1,
        "aria-label": "Go to a date and time",
        onfocus: (event) => (event.target.value = localInput(moment)),
        onchange: (event) => event.target.value && show(new Date(event.target.value) / 1000),
      }),
      h("span", {}, h("strong", {}, clock(at ? moment : cluster.now)), at && ` ${duration(cluster.now - moment)} ago`),
    ),
    at
      ? h("button.primary.live", { onclick: () => show(end) }, "Back to live")
      : h("span.live.badge", { class: failure ? "bad" : "good" }, failure ? "Offline" : "Live"),
  );
}

function localInput(time) {
  const date = new Date(time * 1000);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
