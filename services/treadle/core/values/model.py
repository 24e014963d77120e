"""The records of the state. Only `apply` and the books change them; fields marked as caches change no decision.

A set of nodes is an `int` with one bit for each node's slot.
"""

from typing import Final

from treadle.core.values.expr import parse
from treadle.core.values.ranked import Ranked, Shelf
from treadle.core.values.settings import Rules
from treadle.core.values.vectors import NEVER, Room, Vector, shape_of
from treadle_schemas import facts
from treadle_schemas.terms import Spec, Spot
from treadle_schemas.values import EndReason, Places, WaitCode

RACK_LEVEL: Final = 1
ANY_LEVEL: Final = 2
_LAST_LEVELS: Final = {"none": 0, "rack": RACK_LEVEL, "any": ANY_LEVEL}


class Node:
    def __init__(self, name: str, slot: int) -> None:
        self.name = name
        self.slot = slot
        self.described: facts.Described | None = None
        self.rack = ""
        self.address: str | None = None
        self.overrides: dict[str, str | None] = {}
        self.labels: dict[str, str] = {}
        """What it reports and what operators say, with `node` and `rack`."""
        self.live = False
        self.silent = False
        self.overdue = False
        self.draining = False
        self.drain_deadline_ms = NEVER
        self.drained = False
        self.ready = False
        """Whether it takes new containers."""
        self.total = Room()
        self.free = Room()
        self.containers: dict[str, Container] = {}
        self.unseen = 0
        """Running containers that a small state has left out."""
        self.holds: list[Hold] = []
        self.claimed = False
        """Whether the timeline has promised any of it."""
        self.openings_for = ""
        self.openings_most = 0
        self.openings: list[int] = []
        """A cache: when up to `openings_most` containers of the shape `openings_for` would find room."""


class Queue:
    def __init__(self, path: str, parent: "Queue | None", rules: Rules) -> None:
        self.path = path
        self.parent = parent
        self.rules = rules
        self.chain: list[Queue] = [self]
        """Itself, then its parents."""
        if parent is not None:
            self.chain.extend(parent.chain)
        self.leaf = True
        self.portion = 1.0
        """Its part of the cluster if every queue were busy."""
        self.used = Vector()
        self.leaving = Vector()
        """The part of `used` that is being stopped."""
        self.awaited = Vector()
        """What preemption is freeing for it."""
        self.users: dict[str, Vector] = {}
        self.running: dict[int, dict[str, Container]] = {}
        """By priority, oldest first, without those that are stopping."""
        self.unseen = 0
        self.requests = 0
        self.guarantee: dict[str, int] = {}
        self.max: dict[str, int] = {}
        self.user_max: dict[str, int] = {}
        self.limited = False
        """Whether it or a parent has a `max` or a `user_max`."""
        self.relative = False
        """Whether one of those limits is a percentage."""
        self.guaranteed = False
        """Whether it or a parent has a `guarantee`."""
        self.ready: Ranked[Request] = Ranked()
        """The requests to try next."""
        self.blocked: Ranked[Lane] = Ranked()
        """The lanes that may hold room, or preempt."""
        self.short_of_room: Shelf[Lane] = Shelf()
        self.short_of_quota: Shelf[Lane] = Shelf()
        self.waiting = 0
        self.hold: Hold | None = None
        self.rest_ms = 0


class Kind:
    """A `Spec`, made ready for use. All live requests with equal specs share one."""

    def __init__(self, spec: Spec, queue: Queue) -> None:
        self.spec = spec
        self.queue = queue
        self.shape = shape_of(spec.resources)
        self.where = parse(spec.where) if spec.where else None
        self.prefer = parse(spec.prefer) if spec.prefer else None
        self.user: str | None = spec.user
        self.priority: int = spec.priority
        self.gang: bool = spec.gang
        self.max_running: int = spec.max_running or NEVER
        self.max_runtime_ms: int = spec.max_runtime_ms or NEVER
        self.draws = spec.reservation is not None
        self.draws_on = repr((spec.reservation_app, spec.reservation, spec.stage)) if self.draws else ""
        """Names the stage of the reservation."""
        self.social = bool(spec.same or spec.spread or spec.near or spec.avoid)
        """Whether its nodes depend on where other containers run."""
        self.last_level = _LAST_LEVELS[spec.relax]
        self.requests = 0
        self.epoch = -1
        self.eligible = 0
        self.preferred = 0
        self.anywhere = False
        """Caches, good while `epoch` is the nodes' epoch."""

    def bounded(self) -> bool:
        """Whether other containers can stand in its way by anything but the room that they take."""
        return self.social or self.queue.limited or self.max_running != NEVER

    def runtime_ms(self) -> int:
        """How long a container may run, under its queue's ceiling too."""
        return min(self.max_runtime_ms, self.queue.rules.max_runtime_ms)

    def end_ms(self, start_ms: int) -> int:
        return min(NEVER, start_ms + self.runtime_ms())


class Census:
    """A cache: a group's containers by the value of a label, and the nodes whose value has reached `limit`."""

    def __init__(self, key: str, limit: int, epoch: int) -> None:
        self.key = key
        self.limit = limit
        self.epoch = epoch
        self.counts: dict[str, int] = {}
        self.full = 0


class App:
    __slots__ = ("allow", "censuses", "deny", "eligible", "epoch", "name", "requests", "restricted")

    def __init__(self, name: str) -> None:
        self.name = name
        self.requests: dict[str, Request] = {}
        """Those that have not finished."""
        self.allow: Places | None = None
        self.deny: Places | None = None
        self.restricted = False
        self.epoch = -1
        self.eligible = 0
        self.censuses: list[Census] | None = None


class Reason:
    """Why containers wait."""

    __slots__ = ("code", "field", "message")

    def __init__(self, code: WaitCode, field: str | None = None, message: str = "") -> None:
        self.code: WaitCode = code
        self.field = field
        self.message = message


class Request:
    """Its waiting containers are the counter `unstarted`, and the list `again` of those to be placed anew."""

    __slots__ = (
        "accepted", "accepted_ms", "again", "app", "attempt", "blockers", "broken", "cancelled", "censuses",
        "containers", "count", "dependents", "estimate_ms", "failed", "failures", "hold", "id", "kind", "lane",
        "level", "names_places", "next_index", "nodes", "number", "peers", "pending", "promote_ms", "racks", "rank",
        "reason", "relax_ms", "restart", "unseen", "unstarted", "waits", "withdrawn",
    )  # fmt: skip

    def __init__(self, accepted: facts.Accepted, app: App, kind: Kind, number: int, accepted_ms: int) -> None:
        self.accepted = accepted
        self.app = app
        self.id: str = accepted.id
        self.kind = kind
        self.nodes: tuple[str, ...] = accepted.nodes
        self.racks: tuple[str, ...] = accepted.racks
        self.names_places = bool(self.nodes or self.racks)
        self.number = number
        self.accepted_ms = accepted_ms
        self.count: int = accepted.count
        self.unstarted = self.count
        self.next_index = 0
        self.again: dict[int, tuple[int, int]] | None = None
        """By index: the next attempt's number, and the failures so far."""
        self.pending = self.count
        self.containers: dict[str, Container] = {}
        self.unseen = 0
        self.withdrawn = False
        self.failed = False
        self.cancelled = False
        self.blockers = 0
        self.dependents: dict[int, Request] | None = None
        """By number: the requests that wait for this one, or that it owns."""
        # A gang counts attempts as a whole.
        self.attempt = 1
        self.failures = 0
        self.broken: EndReason | None = None
        self.restart = False
        self.peers: list[str] | None = None
        # While it waits.
        self.waits = False
        self.rank = 0
        self.estimate_ms = 0
        """Its place under `order = "shortest"`; 0 once promoted."""
        self.level = 0
        self.relax_ms = NEVER
        self.promote_ms = NEVER
        self.lane: Lane | None = None
        self.hold: Hold | None = None
        self.reason: Reason | None = None
        self.censuses: list[Census] | None = None

    def title(self) -> str:
        return f"request {self.app.name}/{self.id}"

    def firm_hold(self) -> "Hold | None":
        """Its hold, if that keeps what preemption frees."""
        hold = self.hold
        return hold if hold is not None and hold.firm else None

    def firm_size(self) -> int:
        """For how many of its containers preemption has made room."""
        hold = self.firm_hold()
        return 0 if hold is None else hold.size

    def needed(self) -> int:
        """How many containers must start together."""
        return self.pending if self.kind.gang else 1


class Container:
    __slots__ = (
        "deadline_ms", "dismissed", "end_ms", "failures", "gpus", "id", "node", "request", "seq", "spot", "start_ms",
        "stop_reason", "stop_seq", "stopped_ms",
    )  # fmt: skip

    def __init__(self, spot: Spot, request: Request, node: Node, start_ms: int, end_ms: int, seq: int) -> None:
        self.spot = spot
        spot.node = node.name  # one copy serves all
        self.id: str = spot.container
        self.gpus: tuple[int, ...] | None = spot.gpus
        self.request = request
        self.node = node
        self.start_ms = start_ms
        self.end_ms = end_ms
        """When `max_runtime` is up."""
        self.seq = seq
        self.failures = 0
        self.stop_reason: EndReason | None = None
        self.dismissed = False
        """It was cancelled while it was stopping for another reason, so it does not run again."""
        self.stop_seq = 0
        self.stopped_ms = 0
        self.deadline_ms = NEVER

    def gone_ms(self) -> int:
        """When its room should be free."""
        return self.end_ms if self.stop_reason is None else self.deadline_ms


class Hold:
    """Room that is kept for a waiting request: so many containers on each node."""

    def __init__(
        self, request: Request, nodes: dict[Node, int], start_ms: int, victims: tuple[str, ...], since_ms: int
    ) -> None:
        self.request = request
        self.nodes = nodes
        self.size = sum(nodes.values())
        self.start_ms = start_ms
        self.victims = victims
        self.victim_ids = set(victims)
        self.firm = bool(victims)
        self.since_ms = since_ms


class Lane:
    """Waiting requests that are alike: when the first cannot start, none can. `on` says what would wake them."""

    __slots__ = ("awake", "head", "key", "members", "on", "pinned", "rank", "short_of_room")

    def __init__(self, key: object, head: Request) -> None:
        self.key = key
        self.head = head
        self.rank = head.rank
        self.members: Ranked[Request] = Ranked()
        self.on: tuple[str, ...] = ()
        self.short_of_room = False
        self.pinned = False
        """Short of room on a few named nodes."""
        self.awake = False
