"""The book of promises as time passes: which windows are near or open, and what that leaves for other work.

A node is `claimed` only while a window keeps room on it: one that starts within the longest grace of any live request,
or one that is open and not lending. At other times its promises change nothing, and placement does not look at them.
"""

from collections.abc import Iterator
from typing import Final

from treadle.core.books.nodes import Nodes
from treadle.core.books.waits import PLAN, Waits
from treadle.core.plan.claims import (
    LENT,
    OPEN,
    ORDER_BITS,
    Booking,
    Claims,
    Maintenance,
    Reservation,
    StageBooking,
    order_of,
)
from treadle.core.plan.dumping import dump_plan
from treadle.core.plan.records import PlanRecord
from treadle.core.plan.seating import Seating
from treadle.core.values.model import Container, Node, Queue, Request
from treadle.core.values.ranked import Ranked
from treadle.core.values.vectors import NEVER

KEPT_MS: Final = 30_000
"""An open stage's room is kept for so long, or for a quarter of its window, before what is unused is lent."""


def step_due_ms(booking: Booking) -> int:
    """When the booking next changes its phase."""
    when = booking.when
    if not booking.is_open():
        return when.start_ms
    if booking.phase == OPEN and isinstance(booking, StageBooking):
        return when.start_ms + min(KEPT_MS, when.length_ms() // 4)
    return when.end_ms


class Book:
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
        self.guarding: set[Booking] = set()
        """The bookings that may keep room from others now, but for open maintenance windows."""
        self.in_maintenance = 0
        self.offers = 0
        """Rises whenever the plan comes to keep less from others."""
        self.lead_ms = 0
        self.far: Ranked[Booking] = Ranked()
        """The bookings that are not near, by their next start."""
        self.steps: Ranked[Booking] = Ranked()
        self._graces: dict[int, int] = {}
        self.watching: dict[Node, list[Booking]] = {}
        """A node's near and open bookings, in order."""
        self.stale: set[Node] = set()
        """The nodes that have changed since `clearing` last looked."""
        waits.on_draw = self._note_drawer

    # What the plan's facts do

    def enter(self, booking: Booking) -> None:
        """Puts a booking in the book, as its phase says. It may have claims already."""
        self.claims.add(booking)
        self._sort(booking)
        if not booking.near and booking.next_start_ms() != NEVER:
            self.far.add(booking.next_start_ms() << ORDER_BITS | booking.order, booking)
        self.steps.add(step_due_ms(booking) << ORDER_BITS | booking.order, booking)
        for node in booking.claims if booking.near or booking.is_open() else ():
            self._watch(booking, node)
        if isinstance(booking, StageBooking):
            self.stages[booking.key] = booking
            booking.spent = 0

    def _sort(self, booking: Booking, listed: bool = True) -> None:
        self.guarding.discard(booking)
        keeps = isinstance(booking, StageBooking) and booking.is_open() and not self.lends(booking, "")
        if listed and (booking.near or keeps):
            self.guarding.add(booking)
        if isinstance(booking, StageBooking):
            self.called.discard(booking)
            if listed and keeps and booking.phase == LENT:
                self.called.add(booking)

    def leave(self, booking: Booking) -> None:
        """Takes a booking out of the book, but leaves it its claims."""
        self.claims.remove(booking)
        self.far.discard(booking.next_start_ms() << ORDER_BITS | booking.order)
        self.steps.discard(step_due_ms(booking) << ORDER_BITS | booking.order)
        for node in booking.claims if booking.near or booking.is_open() else ():
            self._unwatch(booking, node)
        if isinstance(booking, StageBooking):
            del self.stages[booking.key]
        self._sort(booking, listed=False)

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
        self.offers += 1
        if self.waits.lanes and (booking.near or booking.is_open()):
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
        watching = self.watching.setdefault(node, [])
        watching.append(booking)
        watching.sort(key=order_of)
        self._mark(node)
        self.stale.add(node)
        self._note_if_empty(booking, node)
        if isinstance(booking, Maintenance) and booking.is_open():
            self.in_maintenance |= 1 << node.slot

    def _unwatch(self, booking: Booking, node: Node) -> None:
        self.watching[node].remove(booking)
        if not self.watching[node]:
            del self.watching[node]
        self._mark(node)
        self.stale.add(node)
        if isinstance(booking, Maintenance):
            self.emptying.discard(booking)
            if not any(isinstance(other, Maintenance) and other.is_open() for other in self.watching.get(node, [])):
                self.in_maintenance &= ~(1 << node.slot)

    def _mark(self, node: Node) -> None:
        node.claimed = False
        for booking in self.watching.get(node, []):
            node.claimed |= booking in self.guarding or isinstance(booking, Maintenance)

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
        elif drawers is not None:
            drawers.discard(request.number)
            if not drawers.items:
                del self.drawers[key]
        if booking is not None and booking.phase == LENT and (booking in self.called) != (key in self.drawers):
            self._sort(booking)
            for node in booking.claims:
                self._mark(node)
            if booking not in self.called:
                self.offer(booking)

    def started(self, container: Container, now_ms: int) -> None:
        """A container started on a claimed node."""
        self.stale.add(container.node)

    def stopping(self, container: Container) -> None:
        """A container on a claimed node was told to stop, so it may no longer be there when a window opens."""
        self.stale.add(container.node)
        self.offers += 1
        self.waits.free(container.node)

    def ended(self, container: Container, now_ms: int) -> None:
        """A container ended on a claimed node, or one of a request that draws on a reservation."""
        node = container.node
        for booking in self.watching.get(node, []):
            self.stale.add(node)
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
        self.stale.add(node)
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

    # What others read

    def seating(self, node: Node, at_ms: int, containers: list[Container]) -> Seating:
        return Seating(node, [booking.claims[node] for booking in self.watching[node]], at_ms, containers)

    def lends(self, booking: Booking, own: str) -> bool:
        """Whether an open booking leaves its unused room to a request that draws on the stage `own`, or on none."""
        return booking.key == own or (booking.phase == LENT and booking.key not in self.drawers)

    def charges(self, queue: Queue) -> bool:
        return any(reservation.queue is queue for reservation in self.reservations.values())

    def dump(self) -> Iterator[PlanRecord]:
        return dump_plan(list(self.reservations.values()), self.suspects, self.maintenance, self.strained)
