"""The cluster as the protocol describes it, in the plainest terms. It imports nothing of Treadle, and scans everything.

Amounts are in cores, bytes and devices, and times in seconds; the workload uses only numbers that floats hold exactly.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from math import inf

# Each expression that the workload writes: what it means, and the keys that it asks for.
EXPRESSIONS = {
    None: (lambda labels: True, ()),
    "ssd": (lambda labels: "ssd" in labels, ("ssd",)),
    "!spot": (lambda labels: "spot" not in labels, ()),
    "team = ml": (lambda labels: labels.get("team") == "ml", ("team",)),
    "team != ml": (lambda labels: labels.get("team") != "ml", ()),
    "zone in (x, y) | ssd": (lambda labels: labels.get("zone") in ("x", "y") or "ssd" in labels, ("zone", "ssd")),
    "!(gen >= 10 & spot)": (lambda labels: not (int(labels.get("gen", 0)) >= 10 and "spot" in labels), ()),
    "rack not in (r0) and node != n1": (lambda labels: labels["rack"] != "r0" and labels["node"] != "n1", ()),
}
RESOURCES = ("cpu", "memory", "gpu", "licence")
DEFAULTS = {"queue": "default", "priority": 0, "relax": "none", "requeue": True}
LAST_LEVEL = {"none": 0, "rack": 1, "any": 2}


@dataclass(eq=False)
class Node:
    name: str
    beat: dict | None = None
    overrides: dict = field(default_factory=dict)
    containers: list = field(default_factory=list)
    live: bool = False
    overdue: bool = False
    haunted: bool = False
    draining: bool = False
    drained: bool = False
    drain_at: float = inf

    @property
    def labels(self):
        merged = {**self.beat["labels"], **self.overrides, "node": self.name, "rack": self.beat["rack"]}
        return {key: value for key, value in merged.items() if value is not None}


@dataclass(eq=False)
class Request:
    sent: dict
    number: int
    accepted: float
    count: int
    unstarted: int
    next_index: int = 0
    attempt: int = 1
    again: dict = field(default_factory=dict)
    failures: Counter = field(default_factory=Counter)
    withdrawn: bool = False
    endings: set = field(default_factory=set)
    broken: str | None = None
    restart: bool = False
    status: str | None = None
    told: dict | None = None

    def __getattr__(self, name):
        vars(self)[name] = value = self.sent.get(name, DEFAULTS.get(name))
        return value

    def __repr__(self):
        return f"{self.app}/{self.id}"

    @property
    def pending(self):
        return self.unstarted + len(self.again)

    @property
    def needed(self):
        return self.pending if self.gang else 1


@dataclass(eq=False)
class Container:
    id: str
    request: Request
    node: Node
    allocated: dict
    limit: float
    stop: str | None = None
    deadline: float = inf
    cancelled: bool = False
    ending: tuple | None = None
    """The reason and exit code that an input has just given it."""

    def __repr__(self):
        return f"{self.id} of {self.request} on {self.node.name}"

    @property
    def gone(self):
        return self.deadline if self.stop else self.limit


@cache
def chain(queue):
    steps = queue.split(".")
    return [".".join(steps[:depth]) for depth in range(len(steps), 0, -1)]


def listed(places, node):
    return node.name in places.get("nodes", ()) or node.beat["rack"] in places.get("racks", ())


def usage(containers, name):
    return sum(each.request.resources.get(name, 0) for each in containers)


class World:
    def __init__(self):
        self.now = 0
        self.paused = False
        self.config = {}
        self.nodes = {}
        self.lists = {}
        self.requests = {}
        self.containers = {}
        self.known = {}
        """The answers of `eligible` since the last change."""

    def live_nodes(self):
        return [node for node in self.nodes.values() if node.live]

    def waiting(self):
        return [request for request in self.requests.values() if request.pending]

    def running(self, request):
        return [each for each in self.containers.values() if each.request is request]

    def on(self, node, without=()):
        return [each for each in node.containers if each not in without]

    def inside(self, queue, without=()):
        return [each for each in self.containers.values() if queue in chain(each.request.queue) and each not in without]

    def rules(self, queue):
        return self.config.get("queues", {}).get(queue, {})

    def inherited(self, queue, name):
        """The values of a setting from the queue upwards."""
        return [self.rules(each)[name] for each in chain(queue) if name in self.rules(each)]

    def runtime(self, request):
        return min([request.max_runtime or inf, *self.inherited(request.queue, "max_runtime")])

    def amounts(self, queue, setting):
        """A queue's `guarantee`, `max` or `user_max`."""
        written = self.rules(queue).get(setting, {})
        if isinstance(written, dict):
            return written
        total = Counter()
        for node in self.live_nodes():
            if all(EXPRESSIONS[where][0](node.labels) for where in self.inherited(queue, "where")):
                total.update(node.beat["resources"])
        return {name: amount * int(written[:-1]) / 100 for name, amount in total.items() if amount}

    def level(self, request):
        """How far the request's locality has been relaxed."""
        waited, wait = self.now - request.accepted, self.config.get("locality_wait", 3)
        return min(LAST_LEVEL[request.relax], (waited >= wait) + (waited >= 2 * wait))

    def distance(self, request, node):
        """The level of locality at which the node opens."""
        if not (request.nodes or request.racks) or listed(request.sent, node):
            return 0
        named = [self.nodes[name] for name in request.nodes or () if name in self.nodes]
        return 1 if any(each.beat and each.beat["rack"] == node.beat["rack"] for each in named) else 2

    def values(self, containers, key):
        return Counter(each.node.labels[key] for each in containers if key in each.node.labels)

    def company(self, request, affinity):
        app, id = affinity.get("app", request.app), affinity.get("id")
        return [each for each in self.containers.values() if each.request.app == app and id in (None, each.request.id)]

    def faults(self, request, node, level):
        """The fields of the hard constraints that keep the request off a live node."""
        labels, lists = node.labels, self.lists.get(request.app, {})
        wheres = self.inherited(request.queue, "where")
        asked = {key for where in [request.where, *wheres] for key in EXPRESSIONS[where][1]}
        broken = {
            "nodes" if request.nodes else "racks": self.distance(request, node) > level,
            "where": not EXPRESSIONS[request.where][0](labels),
            "queue": not all(EXPRESSIONS[where][0](labels) for where in wheres),
            "driver_where": request.role == "driver" and not EXPRESSIONS[self.config.get("driver_where")][0](labels),
            "exclusive": any(key in labels and key not in asked for key in self.config.get("exclusive", ())),
            "command": request.command and not node.beat["runs"],
            "allow": "allow" in lists and not listed(lists["allow"], node),
            "deny": listed(lists.get("deny", {}), node) or listed(request.deny or {}, node),
            "healthy": not node.beat["healthy"],
            "heartbeat": node.overdue,
            "running": node.haunted,
            "drain": node.draining,
        }
        for name in ("near", "avoid"):
            if affinity := request.sent.get(name):
                shared = labels.get(affinity["by"]) in self.values(self.company(request, affinity), affinity["by"])
                broken[name] = shared != (name == "near")
        if key := request.same:
            taken = self.values(self.running(request), key)
            broken["same"] = key not in labels or (taken and labels[key] not in taken)
        if request.spread:
            key, most = request.spread["by"], request.spread["max"]
            broken["spread"] = key not in labels or self.values(self.running(request), key)[labels[key]] >= most
        return {name for name, is_broken in broken.items() if is_broken}

    def eligible(self, request, level=None):
        key = (request, self.level(request) if level is None else level)
        if key not in self.known:
            self.known[key] = [node for node in self.live_nodes() if not self.faults(request, node, key[1])]
        return self.known[key]

    def free_devices(self, node, containers):
        free = [1] * node.beat["resources"].get("gpu", 0)
        for container in containers:
            for device in container.allocated.get("gpus", ()):
                if device < len(free):
                    free[device] -= min(1, container.request.resources["gpu"])
        return free

    def slots(self, request, node, without=()):
        """How many of the request's containers fit on the node, were those of `without` gone."""
        there, total = self.on(node, without), node.beat["resources"]
        free = {name: total.get(name, 0) - usage(there, name) for name in RESOURCES}
        if min(free.values()) < 0:
            return 0
        counts = [free[name] // amount for name, amount in request.resources.items()]
        if gpu := request.resources.get("gpu"):
            devices = self.free_devices(node, there)
            counts.append(devices.count(1) // gpu if gpu >= 1 else sum(part // gpu for part in devices))
        return int(min(counts))

    def room(self, request, nodes, without=()):
        """How many of the request's containers could start together on these eligible nodes."""
        if request.same and not self.values(self.running(request), request.same):
            groups = [
                [each for each in nodes if each.labels[request.same] == one.labels[request.same]] for one in nodes
            ]
            return max([self._room(request, group, without) for group in groups], default=0)
        return self._room(request, nodes, without)

    def _room(self, request, nodes, without):
        key, most = None, inf
        if request.spread:
            key, most = request.spread["by"], request.spread["max"]
        elif request.avoid and request.avoid.get("app", request.app) == request.app:
            key, most = (request.avoid["by"], 1) if request.avoid.get("id") in (None, request.id) else (key, most)
        slots = Counter()
        for node in nodes:
            slots[node.labels.get(key)] += self.slots(request, node, without)
        taken = self.values(self.running(request), key)
        return sum(count if value is None else min(count, most - taken[value]) for value, count in slots.items())

    def quotas(self, request, without=()):
        """By field: how many more containers each kind of limit allows."""
        allowed = {
            "max": inf,
            "user_max": inf,
            "max_running": (request.max_running or inf) - len(self.running(request)),
        }
        for queue in chain(request.queue):
            inside = self.inside(queue, without)
            users = [each for each in inside if each.request.user == request.user]
            for setting, containers in [("max", inside)] + [("user_max", users)] * bool(request.user):
                for name, most in self.amounts(queue, setting).items():
                    if amount := request.resources.get(name):
                        allowed[setting] = min(allowed[setting], (most - usage(containers, name)) // amount)
        return allowed

    def awaits(self, request):
        return any(not self.requests[each["app"], each["id"]].status for each in request.after or ())

    def may_run(self, request, without=(), nodes=None):
        """Whether the request could start now, were nothing held for others and the containers of `without` gone."""
        if self.paused or self.awaits(request) or min(self.quotas(request, without).values()) < request.needed:
            return False
        return self.room(request, self.eligible(request) if nodes is None else nodes, without) >= request.needed
