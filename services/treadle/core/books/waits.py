"""The book of waiting requests: which to try next, and what would wake the others.

A request that waits is either ready, and will be tried, or parked in a lane with those like it. A lane is parked on
some of the words below. Room and quota are offered to lanes in their order, only as long as some is left; the other
events wake every lane that is parked on them.
"""

from collections.abc import Callable
from typing import Final

from treadle.core.books.queues import Queues, headroom
from treadle.core.books.timers import PROMOTE, RELAX, Timers
from treadle.core.values.model import Hold, Lane, Node, Queue, Request
from treadle.core.values.ranked import BEFORE_ALL, Demand, Shelf, least_of, lower
from treadle.core.values.vectors import NEVER, Vector

ROOM: Final = "room"  # room comes free anywhere
QUOTA: Final = "quota"  # its queue drops under its max
FIRST: Final = "first"  # no event: it may hold room, or preempt
NODES: Final = "nodes"  # any node changes
PLAN: Final = "plan:"  # this stage of a reservation opens, closes, moves or has room
ROOM_ON: Final = "room:"  # room comes free on this node
NODE: Final = "node:"  # this node changes
APP: Final = "app:"  # a container of this app starts or ends
USER: Final = "user"  # its user drops under user_max

FEW_LANES: Final = 32
"""While no more wait, every reason is kept exact. In a longer backlog some are put right only at the next try."""

_NO_NEED: Final = Vector()


def lane_key(request: Request) -> object:
    kind = request.kind
    if (
        kind.gang
        or kind.spec.same is not None
        or kind.spec.spread is not None
        or kind.max_running != NEVER
        or (request.names_places and request.level < kind.last_level)
        or request.blockers
        or request.firm_hold() is not None
    ):
        return request
    if request.names_places or request.app.restricted or kind.draws:
        return (kind, request.nodes, request.racks, request.app if request.app.restricted or kind.draws else None)
    return kind


class Waits:
    def __init__(self, timers: Timers) -> None:
        self.timers = timers
        self.lanes: dict[object, Lane] = {}
        self.queues: set[Queue] = set()
        """Those in which something waits."""
        self.freed: set[Node] = set()
        """The nodes whose room has not yet been offered to the parked lanes."""
        self.stirs = 0
        """Rises when something gives a reason to go through the queues again."""
        self.readied = 0
        """Rises when a request becomes ready."""
        self.moved: dict[Queue, None] = {}
        """The queues whose place in the fair-share order may have changed."""
        self.least = least_of([])
        """A cache: no lane that is short of room needs less."""
        self._ready = 0
        self.on_draw: Callable[[Request], None] | None = None
        """Told when a request that draws on a reservation may have begun or ceased to wait."""
        self._parked_on: dict[str, set[Lane]] = {}
        self._pinned = 0
        self._over_user_max: dict[str, dict[Queue, Shelf[Lane]]] = {}

    def enqueue(self, request: Request) -> None:
        """Makes a request ready if some of its containers wait, and takes it out of the book if none do."""
        kind = request.kind
        queue = kind.queue
        if request.waits:
            self._dequeue(request)
        if kind.draws and self.on_draw is not None:
            self.on_draw(request)
        if not request.pending:
            request.reason = None
            if request.hold is not None:
                self.hold(request, None)
            return
        request.waits = True
        request.rank = request.number
        if kind.priority:
            request.rank -= kind.priority << 120
        if queue.rules.shortest and request.estimate_ms:
            request.rank += request.estimate_ms << 56
            due_ms = request.accepted_ms + queue.rules.promote_after_ms
            request.promote_ms = self.timers.move(PROMOTE, request.number, request, NEVER, due_ms)
        self._make_ready(request)
        queue.waiting += 1
        if queue.waiting == 1:
            self.queues.add(queue)
        self.stirs += 1
        self.readied += 1

    def any_ready(self) -> bool:
        return self._ready > 0

    def _make_ready(self, request: Request) -> None:
        request.kind.queue.ready.add(request.rank, request)
        self.moved[request.kind.queue] = None
        self._ready += 1

    def _unready(self, queue: Queue, rank: int) -> None:
        queue.ready.discard(rank)
        self.moved[queue] = None
        self._ready -= 1

    def tighten(self) -> None:
        self.least = least_of([queue.short_of_room.least for queue in self.queues if queue.short_of_room.items])

    def _dequeue(self, request: Request) -> None:
        queue = request.kind.queue
        request.waits = False
        queue.waiting -= 1
        if not queue.waiting:
            self.queues.discard(queue)
        if request.promote_ms != NEVER:
            request.promote_ms = self.timers.move(PROMOTE, request.number, request, request.promote_ms, NEVER)
        lane = request.lane
        if lane is None:
            self._unready(queue, request.rank)
            return
        request.lane = None
        request.relax_ms = self.timers.move(RELAX, request.number, request, request.relax_ms, NEVER)
        lane.members.discard(request.rank)
        if lane.head is request:
            self._unlist(lane)
            if lane.members.items:
                self._list(lane)
            else:
                del self.lanes[lane.key]
                self._park_on(lane, ())

    def park(self, request: Request, on: tuple[str, ...], relax_ms: int) -> None:
        lane = request.lane
        if lane is None:
            self._unready(request.kind.queue, request.rank)
            key = lane_key(request)
            lane = self.lanes.get(key)
            if lane is None:
                lane = self.lanes[key] = Lane(key, request)
            lane.members.add(request.rank, request)
            request.lane = lane
        request.relax_ms = self.timers.move(RELAX, request.number, request, request.relax_ms, relax_ms)
        if lane.awake or lane.on != on or request.rank < lane.rank:
            self._unlist(lane)
            lane.awake = False
            self._park_on(lane, on)
            self._list(lane)

    def _park_on(self, lane: Lane, on: tuple[str, ...]) -> None:
        for event in lane.on:
            self._parked_on[event].discard(lane)
            if not self._parked_on[event]:
                del self._parked_on[event]
        self._pinned -= int(lane.pinned)
        lane.on = on
        lane.pinned = any(event.startswith(ROOM_ON) for event in on)
        lane.short_of_room = lane.pinned or ROOM in on
        self._pinned += int(lane.pinned)
        for event in on:
            self._parked_on.setdefault(event, set()).add(lane)

    def _unlist(self, lane: Lane) -> None:
        queue = lane.head.kind.queue
        if lane.awake:
            self._unready(queue, lane.rank)
        else:
            self.moved[queue] = None
            queue.blocked.discard(lane.rank)
            queue.short_of_room.discard(lane.rank)
            queue.short_of_quota.discard(lane.rank)
            user = lane.head.kind.user
            if user is not None and USER in lane.on:
                shelves = self._over_user_max[user]
                shelves[queue].discard(lane.rank)
                if not shelves[queue].items:
                    del shelves[queue]
                    if not shelves:
                        del self._over_user_max[user]

    def _list(self, lane: Lane) -> None:
        """Enters the lane in its queue, under its first request."""
        head = lane.members.first()
        assert head is not None
        lane.head, lane.rank = head, head.rank
        kind = head.kind
        if lane.awake:
            self._make_ready(head)
            return
        total: Vector = kind.shape
        if kind.gang:
            total = Vector()
            total.add(kind.shape, head.pending)
        if FIRST in lane.on:
            kind.queue.blocked.add(lane.rank, lane)
        if ROOM in lane.on:
            # Room that is promised may be promised to this very request.
            own_room = kind.draws or head.firm_hold() is not None
            demand = Demand(kind.shape, total, 0 if own_room else kind.runtime_ms())
            kind.queue.short_of_room.add(lane.rank, lane, demand)
            lower(self.least, demand)
        if QUOTA in lane.on:
            kind.queue.short_of_quota.add(lane.rank, lane, Demand(_NO_NEED, total, NEVER))

        if kind.user is not None and USER in lane.on:
            shelves = self._over_user_max.setdefault(kind.user, {})
            if kind.queue not in shelves:
                shelves[kind.queue] = Shelf()
            shelves[kind.queue].add(lane.rank, lane, Demand(_NO_NEED, total, NEVER))

    def ease(self, user: str, queues: Queues) -> None:
        """Wakes the user's first lane in each queue that `user_max` now allows; its fate calls this again."""
        if user in self._over_user_max:
            queues.refresh()
            for queue, shelf in list(self._over_user_max[user].items()):
                lane = shelf.first_admitted(headroom(queue, user), BEFORE_ALL)
                if lane is not None:
                    self.wake_lane(lane)

    def wake(self, event: str, name: str = "") -> None:
        if self._parked_on:
            lanes = self._parked_on.get(event + name)
            if lanes is not None:
                for lane in list(lanes):
                    self.wake_lane(lane)

    def wake_lane(self, lane: Lane) -> None:
        if not lane.awake:
            self._unlist(lane)
            self._park_on(lane, ())
            lane.awake = True
            self._list(lane)
            self.stirs += 1
            self.readied += 1

    def free(self, node: Node) -> None:
        """The node may have more to give than when it was last offered."""
        if self.lanes and node not in self.freed:
            self.freed.add(node)
            self.stirs += 1

    def pinned(self) -> list[Lane]:
        """The lanes that wait for room on one of the freed nodes in particular."""
        found: list[Lane] = []
        for node in self.freed if self._pinned else set():
            found.extend(self._parked_on.get(ROOM_ON + node.name, ()))
        return found

    def changed(self, node: Node) -> None:
        """The node's size, labels or readiness changed."""
        self.free(node)
        for hold in node.holds.copy():
            if not hold.firm:
                self.hold(hold.request, None)  # it is made anew when somebody wants to pass
        self.wake(NODES)
        self.wake(NODE, node.name)
        if len(self.lanes) <= FEW_LANES:
            for lane in self.lanes.values():
                if lane.short_of_room:
                    self.wake_lane(lane)

    def hold(self, request: Request, hold: Hold | None) -> None:
        """Replaces the request's hold. A queue has one hold that is not firm."""
        old, kind = request.hold, request.kind
        self.moved[kind.queue] = None
        if old is not None:
            request.hold = None
            self._count(old, -1)
            # The later a hold starts, the more fits before it; but nothing fits before a start that is not known.
            stricter = hold is not None and hold.firm == old.firm and hold.start_ms % NEVER <= old.start_ms % NEVER
            for node, count in old.nodes.items():
                node.holds.remove(old)
                if not (hold is not None and stricter and hold.nodes.get(node, 0) >= count):
                    self.free(node)
            self.stirs += int(old.firm or (hold is None and request.pending > 0))
            if kind.queue.hold is old:
                kind.queue.hold = None
        if hold is not None:
            if not hold.firm:
                if kind.queue.hold is not None:
                    self.hold(kind.queue.hold.request, None)
                kind.queue.hold = hold
            request.hold = hold
            self._count(hold, 1)
            for node in hold.nodes:
                node.holds.append(hold)

    def draw(self, hold: Hold, node: Node) -> None:
        """A container of the hold's request has started on the node."""
        if node in hold.nodes:
            self._count(hold, -1)
            hold.size -= 1
            hold.nodes[node] -= 1
            self._count(hold, 1)
            if not hold.nodes[node]:
                del hold.nodes[node]
                node.holds.remove(hold)
                self.free(node)

    def _count(self, hold: Hold, sign: int) -> None:
        if hold.firm:
            for queue in hold.request.kind.queue.chain:
                queue.awaited.add(hold.request.kind.shape, sign * hold.size)
