"""Which containers must leave a claimed node for its windows, and when. It follows from the state, and changes none."""

from treadle.core.plan.book import Book
from treadle.core.plan.claims import (
    LENT,
    OPEN,
    ORDER_BITS,
    Booking,
)
from treadle.core.plan.seating import Use
from treadle.core.values.model import Container, Node
from treadle.core.values.ranked import Ranked
from treadle.core.values.vectors import NEVER


class Eviction:
    """A container must be told to stop at `due_ms`, and be gone at `by_ms`, for the booking."""

    def __init__(self, container: Container, booking: Booking, due_ms: int, by_ms: int) -> None:
        self.container = container
        self.booking = booking
        self.due_ms = due_ms
        self.by_ms = by_ms


class Clearing:
    def __init__(self, book: Book) -> None:
        self.book = book
        # A cache of when each claimed node next has a container to stop.
        self._due: Ranked[Node] = Ranked()
        self._due_ranks: dict[Node, int] = {}
        self._paused = False

    def openings(self, node: Node) -> list[tuple[int, Booking]]:
        """The starts for which the node is being kept clear, in order."""
        found: list[tuple[int, int, Booking]] = []
        for booking in self.book.watching.get(node, []):
            if booking.phase == OPEN:
                found.append((booking.when.start_ms, booking.order, booking))
            if booking.near:
                found.append((booking.next_start_ms(), booking.order, booking))
        return [(at_ms, booking) for at_ms, _, booking in sorted(found)]

    def unseated(self, node: Node, at_ms: int, lingering: Container | None = None) -> list[Container]:
        staying = [each for each in node.containers.values() if each.gone_ms() > at_ms or each is lingering]
        seating = self.book.seating(node, at_ms, staying)
        for booking in seating.uses:
            if booking.phase == LENT:
                seating.lend(booking)
        return seating.unseated()

    def evictions(self, node: Node, paused: bool) -> list[Eviction]:
        """What must leave the node for its near and newly open windows. A pause spares all but for maintenance."""
        found = []
        for at_ms, booking in self.openings(node):
            for container in [] if paused and booking.number else self.unseated(node, at_ms):
                due_ms = 0 if container.stop_reason is not None else at_ms - container.request.kind.spec.grace_ms
                if container.request.kind.draws and container.stop_reason is None:
                    own_end_ms = self.protected_until_ms(container)
                    due_ms = max(due_ms, own_end_ms if own_end_ms <= at_ms else 0)
                found.append(Eviction(container, booking, max(0, due_ms), at_ms))
        return found

    def evicting(self, paused: bool) -> Ranked[Node]:
        """The nodes that have evictions, by the time of the first."""
        if paused != self._paused:
            self._paused = paused
            self.book.stale.update(self.book.watching)
        for node in self.book.stale:
            self._due.discard(self._due_ranks.pop(node, -1))
            due_ms = min([each.due_ms for each in self.evictions(node, paused)], default=NEVER)
            if due_ms != NEVER:
                rank = self._due_ranks[node] = due_ms << ORDER_BITS | node.slot
                self._due.add(rank, node)
        self.book.stale.clear()
        return self._due

    def eviction_due_ms(self, node: Node) -> int:
        return self._due_ranks[node] >> ORDER_BITS

    def protected_until_ms(self, container: Container) -> int:
        node = container.node
        booking = self.book.stages.get(container.request.kind.draws_on)
        if booking is None or not booking.is_open() or node not in booking.claims:
            return 0
        use = Use(booking.claims[node], list(node.containers.values()))
        return booking.when.end_ms if container in use.promised else 0
