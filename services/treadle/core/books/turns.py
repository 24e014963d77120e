"""The fair-share order: whose turn it is, as shares change with every container that starts or ends.

It is a cache, a heap of children for each parent. Only the queues that have changed are put in place again.
"""

from treadle.core.books.queues import standing
from treadle.core.values.model import Lane, Queue, Request
from treadle.core.values.ranked import BEFORE_ALL, Ranked
from treadle.core.values.vectors import NEVER, Vector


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
        self.standing = 0.0
        self.number = 0
        self.position = 0
        self.children = _Heap()
        self.rank = BEFORE_ALL
        """The lanes before it have been refused."""
        self.room_rank = BEFORE_ALL
        self.quota_rank = BEFORE_ALL
        """The lanes before these cannot fit the room, or the quota, that is on offer."""
        self.freed = 0
        """How many nodes were on offer when `room_rank` was set."""
        self.pinned: Ranked[Lane] | None = None
        self.vain_searches = 0
        self.noted = False

    def precedes(self, other: "Turn") -> bool:
        return self.standing < other.standing or (self.standing == other.standing and self.number < other.number)

    def reset(self) -> None:
        self.rank = self.room_rank = self.quota_rank = BEFORE_ALL
        self.pinned = None
        self.vain_searches = 0
        self.noted = False


class _Heap:
    """Unlike `heapq`, it can move a turn whose standing has changed."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []

    def put(self, turn: Turn, lead: Request | None, total: Vector) -> None:
        turns = self.turns
        position = turn.position if turn.lead is not None else len(turns)
        if lead is not None:
            if turn.lead is None:
                turns.append(turn)
            turn.standing = standing(turn.queue, lead.kind.shape, total)
            # Between equals, one that holds room goes first; else a queue that has just emptied could take it for ever.
            turn.number = lead.number if lead.hold is None else lead.number - NEVER
            self._settle(turn, position)
        elif turn.lead is not None:
            last = turns.pop()
            if last is not turn:
                self._settle(last, position)
        turn.lead = lead

    def _settle(self, turn: Turn, position: int) -> None:
        turns = self.turns
        turns[position] = turn
        while True:
            other = (position - 1) >> 1
            if not position or not turn.precedes(turns[other]):
                other = 2 * position + 1
                if other + 1 < len(turns) and turns[other + 1].precedes(turns[other]):
                    other += 1
                if other >= len(turns) or not turns[other].precedes(turn):
                    break
            displaced = turns[other]
            turns[position], turns[other] = displaced, turn
            displaced.position, position = position, other
        turn.position = position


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
        if not self._top.turns:
            return None
        turn = self._top.turns[0]
        while turn.children.turns:
            turn = turn.children.turns[0]
        return turn

    def put(self, leaf: Turn, lead: Request | None) -> None:
        """Puts a queue and its parents where they now belong. Without a lead, it leaves the order."""
        self.leaves += int(lead is not None) - int(leaf.lead is not None)
        if lead is None:
            self.errands.discard(leaf.queue)
        turn, parent = leaf, leaf.parent
        while parent is not None:
            parent.children.put(turn, lead, self.total)
            lead = parent.children.turns[0].lead if parent.children.turns else None
            turn, parent = parent, parent.parent
        self._top.put(turn, lead, self.total)
