// The cluster as racks of nodes. A node's load is both its colour and the height of its fill.

import { get, optional } from "./api.js";
import { h } from "./dom.js";
import { badge, choices, empty, meter } from "./parts.js";
import { CLOSED, adjust, current, go, link } from "./route.js";
import { count, number, percent, resourcesOf, title as resourceTitle } from "./words.js";

export const title = "Nodes";

const SHARES = ["cpu", "memory", "gpu"];
const CARDS_UP_TO = 24;
const LARGE_TILES_UP_TO = 200;
const TILES_UP_TO = 1000;
const LEVELS = 5;

let lastGoodWhere;
let tabStop = null;

/** An expression that is half typed is no reason to blank the map. */
export async function load({ where, at }) {
  const map = await optional(get("map", { where, at }));
  if (map.failure?.field === "where")
    return { ...(await get("map", { where: lastGoodWhere, at })), fault: map.failure.message };
  lastGoodWhere = where;
  return map;
}

export function draw(map, context) {
  const { summary } = context.cluster;
  if (!map.nodes) {
    return context.at
      ? empty("No nodes at that time", "Move the slider to the right.")
      : empty(
          "No nodes yet",
          "Run ",
          h("code", {}, "treadle agent --run"),
          " on a machine, or look around a simulated fleet with ",
          h("code", {}, "treadle dev --demo"),
          ".",
        );
  }
  const resources = SHARES.filter((name) => summary.total[name]);
  const options = [[undefined, "Fullest"], ...resources.map((name) => [name, resourceTitle(name)])];
  return [
    totals(summary, map),
    h(
      "div.tools",
      {},
      h(
        "div.filter",
        {},
        h("input", {
          id: "filter",
          type: "search",
          value: current().where ?? "",
          spellcheck: "false",
          autocomplete: "off",
          placeholder: "Filter: gpu.model = A100 & !spot",
          "aria-label": "Filter by label expression",
          "aria-describedby": "matched",
          "aria-invalid": Boolean(map.fault),
          oninput: (event) => adjust({ where: event.target.value }),
        }),
        h(
          "p",
          { id: "matched", class: map.fault ? "error" : "dim", "aria-live": "polite" },
          map.fault?.replace(/^where: /, "") ??
            (context.where && `${number(map.matched)} of ${count(map.nodes, "node")} match`),
        ),
      ),
      map.nodes > CARDS_UP_TO && choices("Colour by", options, context.load, (load) => adjust({ load })),
      map.nodes > CARDS_UP_TO && legend(),
    ),
    map.matched
      ? racks(map, context)
      : empty("No node matches", "A node's name and rack are labels too: ", h("code", {}, "rack = r1"), "."),
  ];
}

function totals(summary, map) {
  const stat = (name, value, note) =>
    h(
      "div.stat",
      {},
      h("span", {}, name),
      h("strong", {}, number(value)),
      h("small", { title: note.tag ? null : note }, note),
    );
  const troubled = Object.entries(summary.nodes).filter(([status, size]) => status !== "ready" && size);
  const waiting = h("a", { href: link({ view: "apps" }) }, `${count(summary.waiting, "request")} waiting`);
  return h(
    "div.totals.card",
    {},
    stat("Nodes", map.nodes, troubled.map(([status, size]) => `${number(size)} ${status}`).join(", ") || "all ready"),
    stat("Containers", summary.running, summary.waiting ? waiting : "none waiting"),
    resourcesOf(summary.total)
      .slice(0, 5)
      .map((name) => summary.total[name] > 0 && meter(name, summary.used[name] ?? 0, summary.total[name])),
  );
}

function legend() {
  const swatch = (kind, share = 0) =>
    h("i.node", { class: `${kind} level-${level(share)}`, style: `--load: ${percent(share)}` });
  return h(
    "div.legend",
    {},
    h(
      "span",
      {},
      "Idle",
      [0, 0.2, 0.4, 0.6, 0.8, 1].map((share) => swatch("ready", share)),
      "Full",
    ),
    h("span", {}, swatch("draining"), "Draining"),
    h("span", {}, swatch("lost"), "Unavailable"),
  );
}

const level = (share) => Math.min(LEVELS, Math.ceil(share * LEVELS));

function racks(map, context) {
  const size = map.nodes <= CARDS_UP_TO ? "cards" : map.nodes <= TILES_UP_TO ? "tiles" : "dots";
  const shown = map.racks.filter((rack) => rack.nodes.some(([, , matches]) => matches));
  const reachable = shown.flatMap((rack) => rack.nodes.filter(([, , matches]) => matches).map(([name]) => name));
  if (!reachable.includes(tabStop)) tabStop = reachable[0];
  const handlers = {
    onclick: open,
    onkeydown: move,
    onpointerover: tip,
    onfocusin: tip,
    onpointerleave: tip,
    onfocusout: tip,
  };
  return [
    h(
      "div.racks",
      {
        class: map.nodes > LARGE_TILES_UP_TO ? `${size} many` : size,
        role: "group",
        "aria-label": "Nodes by rack; move with the arrow keys",
        ...handlers,
      },
      shown.map((rack) => {
        const cells = rack.nodes.map((cell) => unpack(cell, context.load));
        const loads = cells.filter((cell) => cell.matches && cell.load != null).map((cell) => cell.load);
        return h(
          "section.rack.card",
          { class: cells.length > 200 ? "wide" : null },
          h(
            "h2",
            {},
            h("span", {}, rack.rack),
            h("small", {}, loads.length > 0 && percent(loads.reduce((a, b) => a + b) / loads.length)),
          ),
          h(
            "div.cells",
            {},
            cells.map((cell) => button(cell, size, context)),
          ),
        );
      }),
    ),
    h("div.tip", { id: "tip", "aria-hidden": true }),
  ];
}

function unpack([name, status, matches, containers, ...shares], resource) {
  const known = SHARES.map((each, i) => [each, shares[i]]).filter(([, share]) => share != null);
  const load = SHARES.includes(resource) ? shares[SHARES.indexOf(resource)] : Math.max(0, ...shares);
  return { name, status, matches, containers, known, load };
}

function button({ name, status, matches, containers, known, load }, size, context) {
  const use = known.map(([resource, share]) => `${resourceTitle(resource)} ${percent(share)}`).join(", ");
  const props = {
    "data-node": name,
    disabled: !matches,
    tabindex: name === tabStop ? 0 : -1,
    "aria-current": name === context.node ? "true" : null,
    "aria-label": `${name}\n${status}, ${count(containers, "container")}\n${use}`,
  };
  if (size !== "cards") {
    const look = load == null ? "absent" : `level-${level(load)}`;
    return h("button.node", {
      ...props,
      class: `${status} ${look}`,
      style: `--load: ${percent(Math.min(1, load ?? 0))}`,
    });
  }
  return h(
    "button.node-card",
    props,
    h("span.name", {}, h("strong", {}, name), badge(status)),
    known.map(([resource, share]) =>
      h(
        "span.share",
        {},
        resourceTitle(resource),
        h("span.bar", {}, h("i", { style: `width: ${percent(Math.min(1, share))}` })),
        h("b", {}, percent(share)),
      ),
    ),
    h("small", {}, count(containers, "container")),
  );
}

function open(event) {
  const name = event.target.closest("[data-node]")?.dataset.node;
  if (name !== undefined) go({ ...CLOSED, node: (tabStop = name) });
}

/** The map is one stop for Tab. Left and right go by node, up and down by rack. */
function move(event) {
  const all = [...event.currentTarget.querySelectorAll("[data-node]:enabled")];
  const here = all.indexOf(event.target);
  const firstOf = (rack) => rack?.querySelector("[data-node]:enabled");
  const rack = event.target.closest(".rack");
  const next = {
    ArrowLeft: all[here - 1],
    ArrowRight: all[here + 1],
    Home: all[0],
    End: all.at(-1),
    ArrowUp: firstOf(rack.previousElementSibling),
    ArrowDown: firstOf(rack.nextElementSibling),
  }[event.key];
  if (!next) return;
  event.preventDefault();
  for (const [cell, index] of [
    [event.target, -1],
    [next, 0],
  ])
    cell.tabIndex = cell.props.tabindex = index;
  tabStop = next.dataset.node;
  next.focus();
}

function tip(event) {
  const box = document.getElementById("tip");
  const cell = event.type !== "focusout" && event.target.closest("button.node");
  box?.classList.toggle("shown", Boolean(cell));
  if (!cell) return;
  const { left, bottom } = cell.getBoundingClientRect();
  box.dataset.text = cell.ariaLabel;
  box.style.left = `${Math.min(left, innerWidth - box.offsetWidth - 8)}px`;
  box.style.top = `${bottom + 8}px`;
}
