// The loop: read the address, fetch what it needs, draw. While the page is live and visible, it asks once a second
// whether the journal has moved, and fetches the rest only if it has.

import * as api from "./api.js";
import * as apps from "./apps.js";
import { render } from "./dom.js";
import { frame, signInForm } from "./frame.js";
import * as history from "./history.js";
import * as node from "./node.js";
import * as nodes from "./nodes.js";
import * as plan from "./plan.js";
import * as queues from "./queues.js";
import * as request from "./request.js";
import { CLOSED, current, go } from "./route.js";

const VIEWS = new Map(Object.entries({ nodes, apps, queues, plan, history }));
const POLL_MS = 1000;
// History, logs and charts also change while the journal is still.
const REFRESH_MS = 3000;

const root = document.getElementById("root");
let shown = null;
let failure = null;
let busy = false;
let wanted = false;
let timer;

async function refresh(force = true) {
  wanted ||= force;
  if (busy) return;
  busy = true;
  clearTimeout(timer);
  const began = performance.now();
  try {
    const forced = wanted || failure !== null;
    wanted = false;
    if (api.hasToken()) shown = await load(current(), forced);
    failure = null;
  } catch (error) {
    if (!(error instanceof api.Failure)) throw error;
    failure = error;
    if (error.status === 401) api.signOut();
  } finally {
    busy = false;
  }
  draw();
  // A gateway that is slow to answer is asked less often.
  const pause = Math.max(POLL_MS, 3 * (performance.now() - began));
  if (wanted) refresh();
  else if (api.hasToken()) timer = setTimeout(() => document.hidden || refresh(false), failure ? POLL_MS : pause);
}

async function load(route, force) {
  const view = VIEWS.get(route.view) ?? nodes;
  const panel = route.node ? node : route.request ? request : null;
  const cluster = api.get("cluster", { at: route.at });
  if (!force) {
    const moved = (await cluster).sequence !== shown.cluster.sequence || Date.now() - shown.time > REFRESH_MS;
    if (route.at || !moved) return { ...shown, cluster: await cluster };
  }
  const parts = await Promise.all([cluster, api.optional(view.load(route)), panel && api.optional(panel.load(route))]);
  return { route, view, panel, cluster: parts[0], data: parts[1], detail: parts[2], time: Date.now() };
}

function draw() {
  if (!api.hasToken()) {
    shown = null;
    render(root, [signInForm(failure, refresh)]);
    return document.getElementById("token").select();
  }
  const before = document.getElementById("panel")?.props.key;
  render(root, [frame(VIEWS, shown, failure, refresh)]);
  if (shown) document.title = `${shown.view.title} · ${shown.cluster.name} · Treadle`;
  followPanel(before);
}

let opener = null;

function followPanel(before) {
  const panel = document.getElementById("panel");
  if (panel?.props.key === before) return;
  if (before === undefined) opener = document.activeElement;
  (panel ?? opener)?.focus({ preventScroll: true });
}

function navigate() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return refresh();
  api.signIn(token);
  location.replace("#/nodes");
}

addEventListener("hashchange", navigate);
addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && shown?.panel) go(CLOSED);
  if (event.key === "/" && event.target.localName !== "input" && document.getElementById("filter")) {
    event.preventDefault();
    document.getElementById("filter").focus();
  }
});
navigate();
