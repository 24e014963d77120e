"""Where few bookings contend for few nodes, tries every way to pack them. Chains of displacement miss some swaps."""

from typing import Final

from treadle.core.plan.claims import StageBooking
from treadle.core.plan.draft import Draft, movable
from treadle.core.values.model import Node

BOOKINGS: Final = 12
NODES: Final = 16
STEPS: Final = 20_000


def search(draft: Draft, booking: StageBooking, last_step: int) -> bool:
    """Gives the booking all the containers that it lacks, or changes nothing."""
    rivals = _rivals(draft, booking)
    if len(rivals) < 2:
        return False
    mark = draft.mark()
    puzzle = _Puzzle(draft, min(last_step, draft.steps + STEPS))
    puzzle.add(booking, booking.stage.count - booking.size)
    for rival in rivals[1:]:
        puzzle.add(rival, rival.size)
        draft.lift(rival)
    if puzzle.solve(rivals):
        return True
    draft.undo(mark)
    return False


def _rivals(draft: Draft, booking: StageBooking) -> list[StageBooking]:
    """The booking, and all that could stand in its way or in theirs; none if that is too much to try."""
    found = [booking]
    nodes = 0
    for each in found:
        own = draft.nodes_for(each)
        nodes |= own
        if len(found) > BOOKINGS or nodes.bit_count() > NODES:
            return []
        found += [other for other in movable(draft.meeting(each)) if other not in found and other.nodes & own]
    return found


class _Puzzle:
    def __init__(self, draft: Draft, last_step: int) -> None:
        self.draft = draft
        self.last_step = last_step
        self.wanted: dict[StageBooking, int] = {}
        self.nodes: dict[StageBooking, list[Node]] = {}

    def add(self, booking: StageBooking, wanted: int) -> None:
        """The nodes that it has are tried first, so that little moves."""
        nodes, book = self.draft.nodes_for(booking), self.draft.state.nodes
        self.wanted[booking] = wanted
        self.nodes[booking] = book.each(nodes & booking.nodes) + book.each(nodes & ~booking.nodes)

    def solve(self, bookings: list[StageBooking]) -> bool:
        """Takes the one with the least room to spare first."""
        if not bookings:
            return True
        rooms: list[list[int]] = []
        slacks: list[float] = []
        for booking in bookings:
            wanted = self.wanted[booking]
            rooms.append([self.draft.more(booking, node, wanted) for node in self.nodes[booking]])
            if sum(rooms[-1]) < wanted:
                return False
            slacks.append(sum(rooms[-1]) / max(1, wanted))
        first = slacks.index(min(slacks))
        rest = bookings[:first] + bookings[first + 1 :]
        return self._share(bookings[first], rooms[first], 0, self.wanted[bookings[first]], rest)

    def _share(self, booking: StageBooking, rooms: list[int], index: int, left: int, rest: list[StageBooking]) -> bool:
        """Shares `left` containers among the booking's nodes from `index` on, and then solves the rest."""
        if not left:
            return self.solve(rest)
        draft, node = self.draft, self.nodes[booking][index]
        for count in range(min(left, rooms[index]), max(0, left - sum(rooms[index + 1 :])) - 1, -1):
            if draft.steps >= self.last_step:
                break
            mark = draft.mark()
            draft.put(booking, node, booking.count_on(node) + count)
            if self._share(booking, rooms, index + 1, left - count, rest):
                return True
            draft.undo(mark)
        return False
