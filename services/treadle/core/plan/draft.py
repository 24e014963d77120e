"""A trial change of the claims, under an undo log. Whoever makes one takes it back, and then emits it as facts."""

from typing import Final

from treadle.core.plan.claims import AHEAD, Booking, Claim, Stage, StageBooking, order_of
from treadle.core.plan.usable import usable
from treadle.core.state import State
from treadle.core.values.model import Node
from treadle.core.values.vectors import NEVER

ENTERED: Final = -1
LEFT: Final = -2
FEW_CLAIMS: Final = 64


class _Misses:
    """Nodes that had no room for a stage, by the time before which a later start cannot change that."""

    def __init__(self, from_ms: int, before: int) -> None:
        self.from_ms = from_ms
        self.before = before
        self.until: dict[int, int] = {}


class Draft:
    def __init__(self, state: State, ailing: bool = False, last_step: int = NEVER) -> None:
        self.state = state
        self.claims = state.timeline.claims
        self.ailing = ailing
        """Whether it may use nodes that are unhealthy or silent."""
        self.before = NEVER
        """Reservations with this number or a higher one are overlooked: they will have to give way."""
        self.steps = 0
        """The work so far. It depends on no cache, as it decides when a search ends."""
        self.last_step = last_step
        """After it, no more room is claimed."""
        self._log: list[tuple[Booking, Node | None, int]] = []
        self._meeting: dict[Booking, list[Booking]] = {}
        self._edits: dict[Node, int] = {}
        self._edited = 0
        self._misses: dict[Stage, _Misses] = {}  # noted only on nodes that the draft has not changed

    def mark(self) -> int:
        return len(self._log)

    def undo(self, mark: int = 0) -> None:
        while len(self._log) > mark:
            booking, node, old = self._log.pop()
            if node is not None:
                self.claims.put(booking, node, old)
                self._count_edit(node, -1)
            else:
                self._list(booking, old == LEFT)

    def enter(self, booking: Booking) -> None:
        self._log.append((booking, None, ENTERED))
        self._list(booking, True)

    def remove(self, booking: Booking) -> None:
        self.lift(booking)
        self._log.append((booking, None, LEFT))
        self._list(booking, False)

    def _list(self, booking: Booking, listed: bool) -> None:
        if listed:
            self.claims.add(booking)
        else:
            self.claims.remove(booking)
            self._meeting.pop(booking, None)
        self.steps += len(self._meeting)
        for other, others in self._meeting.items():
            if other.when.meets(booking.when):
                if listed:
                    others.append(booking)
                else:
                    others.remove(booking)

    def put(self, booking: Booking, node: Node, count: int) -> None:
        self.steps += 8 + node.slot // 2048  # a set of nodes is as long as its highest slot
        self._log.append((booking, node, booking.count_on(node)))
        self.claims.put(booking, node, count)
        self._count_edit(node, 1)

    def _count_edit(self, node: Node, times: int) -> None:
        before = self._edits.get(node, 0)
        self._edits[node] = before + times
        if not before or not before + times:
            self._edited ^= 1 << node.slot

    def edited(self) -> list[Node]:
        return self.state.nodes.each(self._edited)

    def lift(self, booking: Booking) -> None:
        for node in list(booking.claims):
            self.put(booking, node, 0)

    def changes(self) -> list[tuple[StageBooking, dict[str, int]]]:
        """The bookings that were there before and still are, with the counts that have changed."""
        first: dict[Booking, dict[Node, int]] = {}
        replaced = {booking for booking, node, _ in self._log if node is None}
        for booking, node, old in self._log:
            if node is not None and booking not in replaced:
                first.setdefault(booking, {}).setdefault(node, old)
        found = []
        for booking in sorted(first, key=order_of):
            changed = [node for node, old in first[booking].items() if booking.count_on(node) != old]
            if changed and isinstance(booking, StageBooking):
                found.append((booking, dict(sorted([(node.name, booking.count_on(node)) for node in changed]))))
        return found

    def meeting(self, booking: Booking) -> list[Booking]:
        """The others that overlap it in time, in no order that may matter."""
        others = self._meeting.get(booking)
        if others is None:
            self.steps += 20 + self.claims.looked_at(booking.when) // 4
            others = self._meeting[booking] = [
                each for each in self.claims.meeting(booking.when) if each is not booking
            ]
        self.steps += len(others)
        return others if self.before == NEVER else [other for other in others if other.number < self.before]

    def beside(self, booking: Booking, node: Node) -> list[Claim]:
        there = len(self.claims.on.get(node, {}))
        if there > FEW_CLAIMS and len(self.meeting(booking)) < there:
            return [other.claims[node] for other in self.meeting(booking) if node in other.claims]
        self.steps += 2 + there // 2
        return self.claims.beside(booking, node, self.before)

    def more(self, booking: StageBooking, node: Node, most: int) -> int:
        """How many more of the booking's containers fit on the node, up to `most`."""
        others, count = self.beside(booking, node), booking.count_on(node)
        self.steps += 4 * len(others)
        more = max(0, self.claims.room_for(booking, node, others, count + most) - count)
        if not more and most and not self._edits.get(node):
            until_ms = min([claim.when.end_ms for claim in others], default=NEVER)
            if count or booking.when.every_ms or until_ms <= booking.when.start_ms:
                until_ms = booking.when.start_ms + 1
            until = self._missed(booking).until
            until[until_ms] = until.get(until_ms, 0) | 1 << node.slot
        return more

    def _missed(self, booking: StageBooking) -> _Misses:
        misses = self._misses.get(booking.stage)
        if misses is None or misses.from_ms > booking.when.start_ms or misses.before != self.before:
            misses = self._misses[booking.stage] = _Misses(booking.when.start_ms, self.before)
        misses.from_ms = booking.when.start_ms
        return misses

    def known_full(self, booking: StageBooking) -> int:
        """Nodes on which `more` has found nothing, and would again."""
        full = 0
        for until_ms, nodes in self._missed(booking).until.items():
            if until_ms > booking.when.start_ms:
                full |= nodes
        return full & ~self._edited

    def nodes_for(self, booking: StageBooking) -> int:
        """Its nodes, without most of those that are too small."""
        state = self.state
        nodes = usable(state, booking.stage)
        return state.ledger.empty.candidates(booking.shape, nodes if self.ailing else nodes & state.nodes.ready)


def movable(bookings: list[Booking]) -> list[StageBooking]:
    """Those that may be repacked, oldest first."""
    found = [booking for booking in bookings if isinstance(booking, StageBooking) and booking.phase == AHEAD]
    found.sort(key=order_of)
    return found
