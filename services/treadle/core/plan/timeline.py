"""What placement asks of the plan: the room that it leaves to others, and the room that it gives its own."""

from collections.abc import Iterator

from treadle.core.books.nodes import Nodes
from treadle.core.books.waits import Waits
from treadle.core.plan import drawing
from treadle.core.plan.book import Book
from treadle.core.plan.claims import (
    NOTHING,
    ORDER_BITS,
)
from treadle.core.plan.clearing import Clearing
from treadle.core.plan.records import PlanRecord as PlanRecord
from treadle.core.plan.seating import no_room, spoken_for
from treadle.core.values.model import Container, Node, Request
from treadle.core.values.quantities import instant_in_words
from treadle.core.values.vectors import NEVER, Room


class Timeline(Book):
    def __init__(self, nodes: Nodes, waits: Waits) -> None:
        super().__init__(nodes, waits)
        self.clearing = Clearing(self)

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
        if node.holds and request is not None and self._awaits_another(node, request):
            return no_room(room)
        return self._beside_claims(node, room, request, end_ms, now_ms, gone)

    def _awaits_another(self, node: Node, request: Request) -> bool:
        """Whether preemption is freeing room beside a promise. Whoever came between could take just what it needs."""
        firm = [hold for hold in node.holds if hold.firm]
        if not firm or request.hold in firm:
            return False
        return any(booking.near or not self.lends(booking, "") for booking in self.watching[node])

    def _beside_claims(
        self, node: Node, room: Room, request: Request | None, end_ms: int, now_ms: int, gone: set[Container] | None
    ) -> Room:
        own = "" if request is None else request.kind.draws_on
        stopped_ms = now_ms if request is None else now_ms + request.kind.spec.grace_ms
        instants: list[int] = []
        for booking in self.watching[node]:
            if booking.is_open() and not self.lends(booking, own) and now_ms not in instants:
                instants.append(now_ms)
            if booking.near and booking.next_start_ms() <= min(stopped_ms, end_ms - 1):
                instants.append(booking.next_start_ms())
        held = spoken_for(node, room, gone or set()) if instants and room is not node.free else NOTHING
        for at_ms in instants:
            staying = [each for each in node.containers.values() if at_ms <= now_ms or each.gone_ms() > at_ms]
            seating = self.seating(node, at_ms, [each for each in staying if each not in gone] if gone else staying)
            for booking in seating.uses:
                if self.lends(booking, own):
                    seating.lend(booking)
            seating.room.add(held, -1)
            room = seating.limit(room)
        return room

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
                    spare = self._beside_claims(node, node.free, request, kind.end_ms(now_ms), now_ms, None)
                    room = drawing.room_for(kind.shape, use, node.free, spare)
                    if room.slots(kind.shape, 1):
                        yield node, room

    def protects(self, container: Container, now_ms: int) -> bool:
        """Whether a container that draws on a reservation is safe from preemption."""
        return self.clearing.protected_until_ms(container) > 0

    def deadline_ms(self, container: Container, wanted_ms: int, now_ms: int) -> int:
        """The deadline for a stop on a claimed node: `wanted_ms`, or earlier if its room is promised by then."""
        for at_ms, _ in self.clearing.openings(container.node):
            if at_ms < wanted_ms and self.clearing.unseated(container.node, at_ms, container):
                return max(now_ms, at_ms)
        return wanted_ms

    def next_deadline_ms(self, paused: bool) -> int:
        if not self.steps.items:
            return NEVER
        if self.suspects.items or self.emptying:
            return 0
        due_ms = self.steps.first_rank() >> ORDER_BITS
        if self.far.items:
            due_ms = min(due_ms, (self.far.first_rank() >> ORDER_BITS) - self.lead_ms)
        node = self.clearing.evicting(paused).first()
        return max(0, due_ms if node is None else min(due_ms, self.clearing.eviction_due_ms(node)))
