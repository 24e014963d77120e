// What surrounds every view: the head, notices, the side panel, and the sign-in form.

import * as api from "./api.js";
import { h } from "./dom.js";
import { empty, unavailable } from "./parts.js";
import { CLOSED, link } from "./route.js";
import { slider } from "./slider.js";
import { clock } from "./words.js";

const brand = () => h("span.brand", {}, h("img", { src: "page/icon.svg", alt: "", width: 24, height: 24 }), "Treadle");

export function frame(views, shown, failure, refresh) {
  const { route, view, panel, cluster, data, detail } = shown ?? {};
  const context = { ...route, cluster, refresh, now: cluster && Number(route.at ?? cluster.now) };
  const tab = ([name, each]) =>
    h("a", { href: link({ view: name }), "aria-current": each === view ? "page" : null }, each.title);
  const leave = () => (api.signOut(), refresh());
  return h(
    "div.frame",
    { class: failure ? "stale" : route?.at && "past" },
    h(
      "header",
      {},
      brand(),
      cluster && cluster.name !== "treadle" && h("span.cluster", {}, cluster.name),
      cluster?.demo && h("span.badge.warn", { title: "These nodes and jobs are made up" }, "Simulated fleet"),
      h("nav", { "aria-label": "Views" }, [...views].map(tab)),
      cluster && !cluster.writes && h("span.badge", {}, "Read only"),
      h("button.quiet", { onclick: leave }, "Sign out"),
    ),
    h("div.notices", { role: "status" }, notice(shown, failure)),
    h(
      "div.body",
      {},
      h(
        "main",
        { key: view?.title },
        shown && h("h1.unseen", {}, view.title),
        !shown
          ? empty("Nothing to show yet", "The cluster appears here once the gateway answers.")
          : data.failure
            ? unavailable(data.failure)
            : view.draw(data, context),
      ),
      panel &&
        h(
          "aside",
          { id: "panel", key: panel.heading(route), tabindex: -1, "aria-labelledby": "panel-title" },
          h(
            "div.panel-head",
            {},
            h("div", {}, h("p.eyebrow", {}, panel.title), h("h2", { id: "panel-title" }, panel.heading(route))),
            h("a.close", { href: link(CLOSED), "aria-label": "Close" }, "×"),
          ),
          detail.failure ? unavailable(detail.failure) : panel.draw(detail, context),
        ),
    ),
    shown && slider(cluster, route.at, failure),
  );
}

function notice(shown, failure) {
  const say = (tone, lead, ...rest) => h("p.notice", { class: tone }, h("strong", {}, lead), " ", rest);
  if (failure?.status === 0) {
    const since = shown && `This is how things stood at ${clock(shown.route.at ?? shown.cluster.now)}. `;
    return say("bad", "Disconnected.", since, "Trying again…");
  }
  if (failure)
    return say("bad", "Cannot show this.", failure.message, " ", h("a", { href: link({ at: null }) }, "Go to now"));
  const cluster = shown?.cluster;
  if (!cluster) return null;
  if (!cluster.bus_up) return say("bad", "The bus does not answer.", "What you see may be out of date.");
  if (!cluster.leader) return say("bad", "No scheduler is running.", "Containers go on, and nothing new is placed.");
  if (cluster.fault) return say("bad", "The scheduler has stopped placing.", cluster.fault);
  return (
    cluster.summary.paused && say("warn", "Paused.", "Nothing is placed until ", h("code", {}, "treadle resume"), ".")
  );
}

export function signInForm(failure, refresh) {
  function submit(event) {
    event.preventDefault();
    api.signIn(event.target.token.value);
    refresh();
  }
  return h(
    "main.sign-in",
    {},
    h(
      "form.card",
      { onsubmit: submit },
      h("h1", {}, brand()),
      h(
        "p.dim",
        {},
        "Open the link that ",
        h("code", {}, "treadle dev"),
        " printed, or paste the file ",
        h("code", {}, "token"),
        " from the gateway's data folder.",
      ),
      h("label", {}, "Token", h("input", { id: "token", type: "password", required: "" })),
      h("p.error", { role: "alert" }, failure?.status === 401 && "The gateway does not know that token."),
      h("button.primary", {}, "Sign in"),
    ),
  );
}
