// The panel of one node: what it has, runs and has been through, and what an operator may do to it.

import { get, optional, send } from "./api.js";
import { h } from "./dom.js";
import { badge, events, facts, meter, requestLink, rest, section, table } from "./parts.js";
import { duration, resourcesOf, shape } from "./words.js";

export const title = "Node";
export const heading = (route) => route.node;

let refusal = null;

export async function load({ node, at }) {
  const [rows, containers, history] = await Promise.all([
    get("nodes", { node, at }),
    get("containers", { node, at }),
    optional(get("history", { node, at, limit: 30 })),
  ]);
  return { row: rows.items[0], containers, history };
}

export function draw({ row, containers, history }, context) {
  const past = section(
    "History",
    events(history, (event) => event.request && [requestLink(event.app, event.request), " "]),
  );
  if (!row) return [h("p.dim", {}, `The cluster ${context.at ? "had" : "has"} no such node.`), past];
  const act = context.cluster.writes && !context.at && ((input) => operate({ ...input, node: row.node }, context));
  const refused = (...types) =>
    h("p.error", { role: "alert" }, refusal?.node === row.node && types.includes(refusal.type) && refusal.message);
  return [
    facts({ Status: badge(row.status), Rack: row.rack, Address: row.address }),
    h(
      "div.meters",
      {},
      resourcesOf(row.total).map((name) => meter(name, row.total[name] - (row.free[name] ?? 0), row.total[name])),
    ),
    section("Labels", labels(row, act), act && labelForm(act), refused("label")),
    act && section("Service", service(row, act), refused("drain", "undrain", "forget")),
    section(
      "Containers",
      containers.items.length === 0
        ? h("p.dim", {}, "Nothing runs here.")
        : table(containers.items, {
            Request: (each) => [
              requestLink(each.app, each.request),
              h("span.dim", {}, ` #${each.index} `),
              each.status !== "running" && badge(each.status),
            ],
            Size: (each) => h("span.shape", {}, shape(each.resources)),
            "#Age": (each) => duration(context.now - each.started),
          }),
      rest(containers),
    ),
    past,
  ];
}

async function operate(input, context) {
  refusal = await send(input).then(
    () => null,
    ({ message }) => ({ ...input, message }),
  );
  context.refresh();
  return refusal === null;
}

function form(submit, ...children) {
  async function onsubmit(event) {
    event.preventDefault();
    if (await submit(Object.fromEntries(new FormData(event.target)))) event.target.reset();
  }
  return h("form.inline", { onsubmit, autocomplete: "off" }, children);
}

function labels(row, act) {
  const own = Object.entries(row.labels).filter(([key]) => key !== "node" && key !== "rack");
  if (!own.length) return h("p.dim", {}, "None.");
  return h(
    "ul.labels",
    {},
    own.map(([key, value]) =>
      h(
        "li",
        {},
        h("code", {}, value === "" ? key : `${key} = ${value}`),
        act &&
          h(
            "button",
            { "aria-label": `Remove the label ${key}`, onclick: () => act({ type: "label", remove: [key] }) },
            "×",
          ),
      ),
    ),
  );
}

function labelForm(act) {
  function set({ label }) {
    const [, key, value] = label.match(/^([^=]*)=?(.*)$/);
    return act({ type: "label", set: { [key.trim()]: value.trim() } });
  }
  return form(
    set,
    h("input", { name: "label", required: "", placeholder: "team = ml", "aria-label": "New label" }),
    h("button", {}, "Set label"),
  );
}

function service(row, act) {
  const undrain = h("button", { onclick: () => act({ type: "undrain" }) }, "Undrain");
  const forget = h("button", { onclick: () => act({ type: "forget" }) }, "Forget");
  const status = (words, ...buttons) => h("div.inline", {}, h("span.dim", {}, words), buttons);
  if (row.status === "lost") return status("It has stopped sending heartbeats.", forget);
  if (row.status === "drained") return status("It is empty, and takes nothing new.", undrain, forget);
  const drain = ({ timeout, note }) => act({ type: "drain", timeout: timeout || undefined, note: note || undefined });
  const timeouts = [
    ["", "Let work finish"],
    ["1h", "Stop work in 1 hour"],
    ["10m", "Stop work in 10 min"],
    ["0", "Stop work now"],
  ];
  return [
    row.status === "draining" && status("It takes nothing new.", undrain),
    form(
      drain,
      h("input", { name: "note", placeholder: "Why (optional)", "aria-label": "Why it is drained" }),
      h(
        "select",
        { name: "timeout", "aria-label": "Running work" },
        timeouts.map(([value, words]) => h("option", { value }, words)),
      ),
      h("button.danger", {}, "Drain"),
    ),
  ];
}
