"""The fair-share order: whose turn it is, as shares change with every container that starts or ends.

It is a cache, a heap of children for each parent. Only the queues that have changed are put in place again.
"""

from heapq import heapify, heappop, heappush
from typing import Final

from treadle.core.model import Lane, Queue, Request
from treadle.core.queues import standing
from treadle.core.ranked import Ranked
from treadle.core.vectors import NEVER, Vector

BEFORE_ALL: Final = -(1 << 200)
AFTER_ALL: Final = 1 << 200
"""Bounds on any request's rank."""


def earlier(request: Request | None, lane: Lane | None) -> Request | None:
    return lane.head if lane is not None and (request is None or lane.rank < request.rank) else request


def lead_of(queue: Queue) -> Request | None:
    """The request that stands for a queue in the order."""
    lead = earlier(queue.ready.first(), queue.blocked.first())
    return lead or earlier(None, queue.short_of_room.first() or queue.short_of_quota.first())


class Turn:
    """A queue's place in the order, and how far the current round has come in it."""

    def __init__(self, queue: Queue, parent: "Turn | None") -> None:
        self.queue = queue
        self.parent = parent
        self.lead: Request | None = None
        """Its next request, or its first child's. None while it is not in the order."""
        self.serial = 0
        """That of its one entry that is not stale."""
        self.children = _Heap()
        self.rank = BEFORE_ALL
        """The lanes before it have been refused."""
        self.room_rank = BEFORE_ALL
        self.quota_rank = BEFORE_ALL
        """The lanes before these cannot fit the room, or the quota, that is on offer."""
        self.pinned: Ranked[Lane] | None = None
        self.vain_searches = 0
        self.noted = False

    def reset(self) -> None:
        self.rank = self.room_rank = self.quota_rank = BEFORE_ALL
        self.pinned = None
        self.vain_searches = 0
        self.noted = False


class _Entry:
    __slots__ = ("number", "serial", "standing", "turn")

    def __init__(self, standing: float, number: int, turn: Turn) -> None:
        self.standing = standing
        self.number = number
        self.turn = turn
        self.serial = turn.serial

    def __lt__(self, other: "_Entry") -> bool:
        return self.standing < other.standing or (self.standing == other.standing and self.number < other.number)


class _Heap:
    def __init__(self) -> None:
        self.entries: list[_Entry] = []
        self.size = 0

    def put(self, turn: Turn, lead: Request | None, total: Vector) -> None:
        self.size += int(lead is not None) - int(turn.lead is not None)
        turn.lead = lead
        turn.serial += 1
        entries = self.entries
        if len(entries) > 2 * self.size + 16:
            entries = self.entries = [entry for entry in entries if entry.serial == entry.turn.serial]
            heapify(entries)
        while entries and entries[0].serial != entries[0].turn.serial:
            heappop(entries)
        if lead is not None:
            # Between equals, one that holds room goes first; else a queue that has just emptied could take it for ever.
            number = lead.number if lead.hold is None else lead.number - NEVER
            heappush(entries, _Entry(standing(turn.queue, lead.kind.shape, total), number, turn))


class Turns:
    def __init__(self, total: Vector) -> None:
        self.total = total
        self.epoch = -1
        self.leaves = 0
        """How many queues are in the order."""
        self.errands: set[Queue] = set()
        """The queues in the order that may have something to do even if no room is on offer."""
        self._top = _Heap()
        self._turns: dict[Queue, Turn] = {}

    def of(self, queue: Queue) -> Turn:
        turn = self._turns.get(queue)
        if turn is None:
            turn = self._turns[queue] = Turn(queue, None if queue.parent is None else self.of(queue.parent))
        return turn

    def first(self) -> Turn | None:
        if not self._top.entries:
            return None
        turn = self._top.entries[0].turn
        while turn.children.entries:
            turn = turn.children.entries[0].turn
        return turn

    def put(self, leaf: Turn, lead: Request | None) -> None:
        """Puts a queue and its parents where they now belong. Without a lead, it leaves the order."""
        self.leaves += int(lead is not None) - int(leaf.lead is not None)
        if lead is None:
            self.errands.discard(leaf.queue)
        turn, parent = leaf, leaf.parent
        while parent is not None:
            parent.children.put(turn, lead, self.total)
            lead = parent.children.entries[0].turn.lead if parent.children.entries else None
            turn, parent = parent, parent.parent
        self._top.put(turn, lead, self.total)
