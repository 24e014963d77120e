"""The book of promises as time passes: which windows are near or open, and what that leaves for other work.

A node is `claimed` only while one of its windows is open, or starts within the longest grace of any live request.
Until then its promises can change nothing for a container, and placement does not look at them.
"""

from collections.abc import Iterator
from typing import Final

from treadle.core.model import Container, Node, Queue, Request
from treadle.core.nodes import Nodes
from treadle.core.plan import drawing
from treadle.core.plan.claims import (
    LENT,
    OPEN,
    ORDER_BITS,
    OVER,
    Booking,
    Claims,
    Maintenance,
    Reservation,
    StageBooking,
    order_of,
)
from treadle.core.plan.dumping import dump_plan
from treadle.core.plan.records import PlanRecord as PlanRecord
from treadle.core.plan.seating import Seating, Use
from treadle.core.quantities import instant_in_words
from treadle.core.ranked import Ranked
from treadle.core.vectors import NEVER, Room
from treadle.core.waits import PLAN, Waits

KEPT_MS: Final = 30_000
"""An open stage's room is kept for so long, or for a quarter of its window, before what is unused is lent."""


class Eviction:
    """A container must be told to stop at `due_ms`, and be gone at `by_ms`, for the booking."""

    def __init__(self, container: Container, booking: Booking, due_ms: int, by_ms: int) -> None:
        self.container = container
        self.booking = booking
        self.due_ms = due_ms
        self.by_ms = by_ms


def step_due_ms(booking: Booking) -> int:
    """When the booking next changes its phase."""
    when = booking.when
    if not booking.is_open():
        return when.start_ms
    if booking.phase == OPEN and isinstance(booking, StageBooking):
        return when.start_ms + min(KEPT_MS, when.length_ms() // 4)
    return when.end_ms


class Timeline:
    def __init__(self, nodes: Nodes, waits: Waits) -> None:
        self.nodes = nodes
        self.waits = waits
        self.claims = Claims()
        self.granted = 0
        """The last reservation's number."""
        self.reservations: dict[tuple[str, str], Reservation] = {}
        """Oldest first."""
        self.stages: dict[str, StageBooking] = {}
        """By key, without those that are over."""
        self.maintenance: dict[Node, list[Maintenance]] = {}
        self.suspects: Ranked[Reservation] = Ranked()
        """The reservations that a change may have broken, by number."""
        self.strained: set[Node] = set()
        """The nodes on which the suspects may have been promised more than there is."""
        self.drawers: dict[str, Ranked[Request]] = {}
        """The requests that wait to draw, by their stage's key."""
        self.called: set[StageBooking] = set()
        """The stages that have lent their room, and on which requests wait."""
        self.emptying: set[Maintenance] = set()
        """The open maintenance windows whose nodes are empty, which has yet to be announced."""
        self.lead_ms = 0
        self.far: Ranked[Booking] = Ranked()
        """The bookings that are not near, by their next start."""
        self.steps: Ranked[Booking] = Ranked()
        self._graces: dict[int, int] = {}
        self._watching: dict[Node, list[Booking]] = {}  # a claimed node's near and open bookings, in order
        # A cache of when each claimed node next has a container to stop.
        self._due: Ranked[Node] = Ranked()
        self._due_ranks: dict[Node, int] = {}
        self._stale: set[Node] = set()
        self._paused = False
        waits.on_draw = self._note_drawer

    # What the plan's facts do

    def enter(self, booking: Booking) -> None:
        """Puts a booking in the book, as its phase says. It may have claims already."""
        self.claims.bookings[booking] = None
        if not booking.near and booking.next_start_ms() != NEVER:
            self.far.add(booking.next_start_ms() << ORDER_BITS | booking.order, booking)
        self.steps.add(step_due_ms(booking) << ORDER_BITS | booking.order, booking)
        for node in booking.claims if booking.near or booking.is_open() else ():
            self._watch(booking, node)
        if isinstance(booking, StageBooking):
            self.stages[booking.key] = booking
            booking.spent = 0
            if booking.phase == LENT and booking.key in self.drawers:
                self.called.add(booking)

    def leave(self, booking: Booking) -> None:
        """Takes a booking out of the book, but leaves it its claims."""
        del self.claims.bookings[booking]
        self.far.discard(booking.next_start_ms() << ORDER_BITS | booking.order)
        self.steps.discard(step_due_ms(booking) << ORDER_BITS | booking.order)
        for node in booking.claims if booking.near or booking.is_open() else ():
            self._unwatch(booking, node)
        if isinstance(booking, StageBooking):
            del self.stages[booking.key]
            self.called.discard(booking)

    def put(self, booking: Booking, node: Node, count: int) -> None:
        """Changes a claim of a booking that is in the book."""
        watched = booking.near or booking.is_open()
        if watched and node in booking.claims:
            self._unwatch(booking, node)
        self.claims.put(booking, node, count)
        if watched and count:
            self._watch(booking, node)
        if isinstance(booking, StageBooking):
            booking.spent = 0

    def offer(self, booking: Booking) -> None:
        """The booking is about to keep less from others, or to give its own requests more."""
        if booking.near or booking.is_open():
            for node in booking.claims:
                self.waits.free(node)
        self.waits.wake(PLAN, booking.key)

    def suspect(self, reservation: Reservation) -> None:
        if reservation.number not in self.suspects.items:
            self.suspects.add(reservation.number, reservation)

    def doubt(self, node: Node) -> None:
        """The reservations on the node may no longer fit there."""
        for booking in self.claims.on.get(node, {}):
            if isinstance(booking, StageBooking):
                self.suspect(booking.reservation)
                self.strained.add(node)

    def clear(self, reservation: Reservation) -> None:
        self.suspects.discard(reservation.number)
        if not self.suspects.items:
            self.strained.clear()

    def _watch(self, booking: Booking, node: Node) -> None:
        watching = self._watching.setdefault(node, [])
        watching.append(booking)
        watching.sort(key=order_of)
        node.claimed = True
        self._stale.add(node)
        self._note_if_empty(booking, node)

    def _unwatch(self, booking: Booking, node: Node) -> None:
        self._watching[node].remove(booking)
        if not self._watching[node]:
            del self._watching[node]
            node.claimed = False
        self._stale.add(node)
        if isinstance(booking, Maintenance):
            self.emptying.discard(booking)

    def _note_if_empty(self, booking: Booking, node: Node) -> None:
        if isinstance(booking, Maintenance) and booking.phase == OPEN and not node.containers:
            self.emptying.add(booking)

    # What other facts do

    def count_grace(self, grace_ms: int, times: int) -> None:
        """A kind of request with this grace has come or, with `times=-1`, gone."""
        count = self._graces.pop(grace_ms, 0) + times
        if count:
            self._graces[grace_ms] = count
            self.lead_ms = max(self.lead_ms, grace_ms)
        elif grace_ms == self.lead_ms:
            self.lead_ms = max(self._graces, default=0)

    def _note_drawer(self, request: Request) -> None:
        key = request.kind.draws_on
        drawers = self.drawers.get(key)
        booking = self.stages.get(key)
        if request.pending:
            if drawers is None:
                drawers = self.drawers[key] = Ranked()
            if request.number not in drawers.items:
                drawers.add(request.number, request)
            if booking is not None and booking.phase == LENT:
                self.called.add(booking)
        elif drawers is not None:
            drawers.discard(request.number)
            if not drawers.items:
                del self.drawers[key]
                if booking is not None and booking.phase == LENT:
                    self.called.discard(booking)
                    self.offer(booking)

    def started(self, container: Container, now_ms: int) -> None:
        """A container started on a claimed node."""
        self._stale.add(container.node)

    def stopping(self, container: Container) -> None:
        """A container on a claimed node was told to stop, so it may no longer be there when a window opens."""
        self._stale.add(container.node)
        self.waits.free(container.node)

    def ended(self, container: Container, now_ms: int) -> None:
        """A container ended on a claimed node, or one of a request that draws on a reservation."""
        node = container.node
        for booking in self._watching.get(node, []):
            self._stale.add(node)
            self._note_if_empty(booking, node)
            if isinstance(booking, StageBooking) and booking.is_open():
                if booking.key in self.drawers:
                    self.waits.wake(PLAN, booking.key)
                if container.request.kind.draws_on == booking.key:
                    booking.spent &= ~(1 << node.slot)
                    if booking.reservation.lingers:
                        self.suspect(booking.reservation)

    def changed(self, node: Node) -> None:
        """The node's size, labels or readiness changed, or it is about to be forgotten."""
        if node not in self.claims.on:
            return
        self.doubt(node)
        self._stale.add(node)
        for booking in list(self.claims.on[node]):
            booking.leftovers = None
            if isinstance(booking, StageBooking):
                if booking.is_open():
                    self.waits.wake(PLAN, booking.key)
                if not node.live:
                    self.put(booking, node, 0)
        if not node.live:
            self.strained.discard(node)

    def ruled(self, app: str | None) -> None:
        """The configuration changed (None), or this app's allow and deny lists."""
        for reservation in self.reservations.values():
            if app is None or reservation.app == app:
                self.suspect(reservation)
                for stage in reservation.stages:
                    stage.epoch = -1

    # What placement asks

    def seating(self, node: Node, at_ms: int, containers: list[Container]) -> Seating:
        return Seating(node, [booking.claims[node] for booking in self._watching[node]], at_ms, containers)

    def spare(
        self,
        node: Node,
        room: Room,
        request: Request | None,
        end_ms: int,
        now_ms: int,
        gone: set[Container] | None = None,
    ) -> Room:
        """The part of `room` on a `claimed` node that the request may take now, to end at `end_ms`.

        `room` is the node's free room or less; with `gone`, it is the room once those containers have ended. Without
        a request, it is the most that any ordinary one could take.
        """
        own = "" if request is None else request.kind.draws_on
        stopped_ms = now_ms if request is None else now_ms + request.kind.spec.grace_ms
        instants: list[int] = []
        for booking in self._watching[node]:
            if booking.is_open() and not self._lends(booking, own) and now_ms not in instants:
                instants.append(now_ms)
            if booking.near and booking.next_start_ms() <= min(stopped_ms, end_ms - 1):
                instants.append(booking.next_start_ms())
        for at_ms in instants:
            staying = [each for each in node.containers.values() if at_ms <= now_ms or each.gone_ms() > at_ms]
            seating = self.seating(node, at_ms, [each for each in staying if each not in gone] if gone else staying)
            for booking in seating.uses:
                if self._lends(booking, own):
                    seating.lend(booking)
            room = seating.limit(room)
        return room

    def _lends(self, booking: Booking, own: str) -> bool:
        return booking.key == own or (booking.phase == LENT and booking.key not in self.drawers)

    def shut(self, request: Request, now_ms: int) -> str | None:
        """For a request that draws on a reservation: why it must wait for its window, if it must."""
        booking = self.stages.get(request.kind.draws_on)
        if booking is None or booking.is_open():
            return None
        return f"waits for its {booking.title()}, which opens at {instant_in_words(booking.when.start_ms)}"

    def opens_ms(self, request: Request, now_ms: int) -> int:
        """When the window opens for a request that is `shut`."""
        booking = self.stages.get(request.kind.draws_on)
        return NEVER if booking is None else booking.when.start_ms

    def drawable(self, request: Request, nodes: int, now_ms: int) -> Iterator[tuple[Node, Room]]:
        """The room on the nodes that is free and promised to the request's stage. It is taken first, past holds."""
        # A gang that needs more than that is seated as any other request is, with the stage's room open to it.
        if not request.kind.gang or self.promised(request, nodes, now_ms) >= request.pending:
            yield from self._promised_rooms(request, nodes, now_ms)

    def promised(self, request: Request, nodes: int, now_ms: int) -> int:
        """How many of the request's containers the `drawable` room holds."""
        booking = self.stages.get(request.kind.draws_on)
        most = 0 if booking is None else min(request.pending, drawing.within_quota(booking, request))
        count = 0
        for _, room in self._promised_rooms(request, nodes, now_ms):
            count += room.slots(request.kind.shape, most)
            if count >= most:
                return most
        return count

    def _promised_rooms(self, request: Request, nodes: int, now_ms: int) -> Iterator[tuple[Node, Room]]:
        kind = request.kind
        booking = self.stages.get(kind.draws_on)
        if booking is not None and booking.is_open():
            for node, use in drawing.unspent(self.nodes, booking, kind.shape, nodes):
                if node.free.slots(kind.shape, 1):
                    spare = self.spare(node, node.free, request, kind.end_ms(now_ms), now_ms)
                    yield node, drawing.room_for(kind.shape, use, node.free, spare)

    def protects(self, container: Container, now_ms: int) -> bool:
        """Whether a container that draws on a reservation is safe from preemption."""
        return self._protected_until_ms(container) > 0

    def _protected_until_ms(self, container: Container) -> int:
        node = container.node
        booking = self.stages.get(container.request.kind.draws_on)
        if booking is None or not booking.is_open() or node not in booking.claims:
            return 0
        use = Use(booking.claims[node], list(node.containers.values()))
        return booking.when.end_ms if container in use.promised else 0

    def deadline_ms(self, container: Container, wanted_ms: int, now_ms: int) -> int:
        """The deadline for a stop on a claimed node: `wanted_ms`, or earlier if its room is promised by then."""
        for at_ms, _ in self._openings(container.node):
            if at_ms < wanted_ms and self._unseated(container.node, at_ms, container):
                return max(now_ms, at_ms)
        return wanted_ms

    def charges(self, queue: Queue) -> bool:
        return any(reservation.queue is queue for reservation in self.reservations.values())

    # What is due

    def _openings(self, node: Node) -> list[tuple[int, Booking]]:
        """The starts for which the node is being kept clear, in order."""
        found: list[tuple[int, int, Booking]] = []
        for booking in self._watching.get(node, []):
            if booking.phase == OPEN:
                found.append((booking.when.start_ms, booking.order, booking))
            if booking.near:
                found.append((booking.next_start_ms(), booking.order, booking))
        return [(at_ms, booking) for at_ms, _, booking in sorted(found)]

    def _unseated(self, node: Node, at_ms: int, lingering: Container | None = None) -> list[Container]:
        staying = [each for each in node.containers.values() if each.gone_ms() > at_ms or each is lingering]
        seating = self.seating(node, at_ms, staying)
        for booking in seating.uses:
            if booking.phase == LENT:
                seating.lend(booking)
        return seating.unseated()

    def evictions(self, node: Node, paused: bool) -> list[Eviction]:
        """What must leave the node for its near and newly open windows. A pause spares all but for maintenance."""
        found = []
        for at_ms, booking in self._openings(node):
            for container in [] if paused and booking.number else self._unseated(node, at_ms):
                due_ms = 0 if container.stop_reason is not None else at_ms - container.request.kind.spec.grace_ms
                if container.request.kind.draws and container.stop_reason is None:
                    own_end_ms = self._protected_until_ms(container)
                    due_ms = max(due_ms, own_end_ms if own_end_ms <= at_ms else 0)
                found.append(Eviction(container, booking, max(0, due_ms), at_ms))
        return found

    def evicting(self, paused: bool) -> Ranked[Node]:
        """The nodes that have evictions, by the time of the first."""
        if paused != self._paused:
            self._paused = paused
            self._stale.update(self._watching)
        while self._stale:
            node = self._stale.pop()
            self._due.discard(self._due_ranks.pop(node, -1))
            due_ms = min([each.due_ms for each in self.evictions(node, paused)], default=NEVER)
            if due_ms != NEVER:
                rank = self._due_ranks[node] = due_ms << ORDER_BITS | node.slot
                self._due.add(rank, node)
        return self._due

    def eviction_due_ms(self, node: Node) -> int:
        return self._due_ranks[node] >> ORDER_BITS

    def next_deadline_ms(self, paused: bool) -> int:
        if not self.steps.items:
            return NEVER
        if self.suspects.items or self.emptying:
            return 0
        due_ms = self.steps.first_rank() >> ORDER_BITS
        if self.far.items:
            due_ms = min(due_ms, (self.far.first_rank() >> ORDER_BITS) - self.lead_ms)
        node = self.evicting(paused).first()
        return max(0, due_ms if node is None else min(due_ms, self.eviction_due_ms(node)))

    def longest_period_ms(self) -> int:
        return max([booking.when.every_ms for booking in self.stages.values() if booking.phase != OVER], default=0)

    def dump(self) -> Iterator[PlanRecord]:
        return dump_plan(list(self.reservations.values()), self.suspects, self.maintenance, self.strained)
