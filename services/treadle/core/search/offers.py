"""Bounds on the room that has come free, so that parked lanes that cannot fit are never tried."""

from typing import Final

from treadle.core.books.nodes import set_of
from treadle.core.search.outlook import start_on
from treadle.core.search.place import Search
from treadle.core.state import State
from treadle.core.values.model import Node
from treadle.core.values.ranked import Offer
from treadle.core.values.vectors import NEVER, Room, Vector

NODES_FOR_A_TRY: Final = 8
"""Looking at so many freed nodes costs about as much as one try in vain."""


def _raise(most: Vector, room: Room) -> None:
    most.cpu = max(most.cpu, room.cpu)
    most.memory = max(most.memory, room.memory)
    if room.gpu:
        most.gpu = max(most.gpu, room.usable("gpu"))
    if room.other:
        for name, exact in room.other.items():
            most.put(name, max(most.get(name), exact))


class Offers:
    """Lasts for one round. A bound may be too high, as it is renewed only when that pays."""

    def __init__(self, state: State, search: Search) -> None:
        self.state = state
        self.search = search
        self.nodes = 0
        """The freed nodes."""
        self.size = -1
        """How many nodes are freed. Within a round it only grows."""
        self.tries = 0
        self._freed: list[Node] = []
        self._free: Offer | None = None
        self._unpromised: Offer | None = None

    def renew(self) -> None:
        freed = self.state.waits.freed
        if len(freed) != self.size:
            self.size = len(freed)
            self._freed = [node for node in freed if node.ready]
            self.nodes = set_of([node.slot for node in self._freed])
        elif self.tries * NODES_FOR_A_TRY < max(1, len(freed)):
            return
        self.tries = 0
        self._free = self._unpromised = None

    def touch(self, nodes: int) -> bool:
        """Whether any of the nodes is freed."""
        if len(self._freed) == 1:
            return bool(nodes >> self._freed[0].slot & 1)
        return nodes & self.nodes != 0

    def free(self) -> Offer:
        """Whoever it is promised to."""
        if self._free is None:
            most = Vector()
            for node in self._freed:
                _raise(most, node.free)
            self._free = Offer(self.state.ledger.spare, most, most, NEVER)
        return self._free

    def unpromised(self) -> Offer:
        if self._unpromised is None:
            most = Vector()
            brief_ms = 0
            for node in self._freed:
                room = self.search.room(node, None, NEVER)
                _raise(most, room)
                if room is not node.free:
                    starts = [start_on(hold, node) for hold in node.holds if not hold.firm]
                    latest_ms = NEVER - 1 if node.claimed else max([ms for ms in starts if ms != NEVER], default=0)
                    brief_ms = max(brief_ms, latest_ms - self.state.now_ms)
            self._unpromised = Offer(self.state.ledger.spare, most, self.free().brief, brief_ms)
        return self._unpromised
