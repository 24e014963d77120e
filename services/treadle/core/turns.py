"""The fair-share order: whose turn it is, as shares change with every container that is placed."""

from heapq import heapify, heappop, heapreplace
from typing import Final

from treadle.core.model import Lane, Queue, Request
from treadle.core.queues import standing
from treadle.core.ranked import Ranked
from treadle.core.vectors import Vector

BEFORE_ALL: Final = -(1 << 200)
AFTER_ALL: Final = 1 << 200
"""Bounds on any request's rank."""


class Turn:
    """A queue's place in one round."""

    def __init__(self, queue: Queue, lead: Request) -> None:
        self.queue = queue
        self.lead = lead
        """Its next request, or its first child's."""
        self.children: list[tuple[float, int, Turn]] = []
        self.rank = BEFORE_ALL
        """The lanes before it have been refused."""
        self.room_rank = BEFORE_ALL
        self.quota_rank = BEFORE_ALL
        """The lanes before these cannot fit the room, or the quota, that is on offer."""
        self.pinned: Ranked[Lane] | None = None
        self.vain_searches = 0
        self.noted = False


class Turns:
    def __init__(self, leaves: list[Turn], total: Vector) -> None:
        self.total = total
        self.leaves = len(leaves)
        self._top: list[tuple[float, int, Turn]] = []
        self._parents: dict[Queue, Turn] = {}
        level = leaves
        for depth in range(max([len(turn.queue.chain) for turn in leaves], default=0), 0, -1):
            shallower = []
            for turn in level:
                parent = turn.queue.parent
                if len(turn.queue.chain) < depth:
                    shallower.append(turn)
                    continue
                if turn.children:
                    heapify(turn.children)
                    turn.lead = turn.children[0][2].lead
                if parent is not None and parent not in self._parents:
                    self._parents[parent] = Turn(parent, turn.lead)
                    shallower.append(self._parents[parent])
                self._siblings(turn).append(self._entry(turn))
            level = shallower
        heapify(self._top)

    def _siblings(self, turn: Turn) -> list[tuple[float, int, Turn]]:
        parent = turn.queue.parent
        return self._top if parent is None else self._parents[parent].children

    def _entry(self, turn: Turn) -> tuple[float, int, Turn]:
        return standing(turn.queue, turn.lead.kind.shape, self.total), turn.lead.number, turn

    def first(self) -> Turn | None:
        if not self._top:
            return None
        turn = self._top[0][2]
        while turn.children:
            turn = turn.children[0][2]
        return turn

    def move_on(self, leaf: Turn, stays: bool) -> None:
        """Puts the first queue where it now belongs, or takes it out of the round."""
        self.leaves -= int(not stays)
        if stays and self.leaves == 1:
            return
        turn = leaf
        while True:
            siblings = self._siblings(turn)
            if stays:
                heapreplace(siblings, self._entry(turn))
            else:
                heappop(siblings)
            if turn.queue.parent is None:
                return
            turn, stays = self._parents[turn.queue.parent], bool(siblings)
            if stays:
                turn.lead = siblings[0][2].lead
