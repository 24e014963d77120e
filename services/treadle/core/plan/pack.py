"""Puts a stage onto real nodes for the whole of its window, and repacks others where that makes room.

It takes nodes from the last slot down, while placement takes them from the first up, so the two meet late.
"""

from typing import Final

from treadle.core.plan.claims import Booking, StageBooking
from treadle.core.plan.draft import Draft, movable
from treadle.core.plan.exhaustive import search
from treadle.core.values.model import Node
from treadle.core.values.vectors import NEVER

CHAIN: Final = 3
"""One booking may displace another, and that one a third, to this depth."""
MISSES: Final = 8
"""A preference among nodes is given up after so many in vain."""


def pack(draft: Draft, booking: StageBooking, last_step: int) -> bool:
    """Gives the booking all the containers that it lacks, or changes nothing. Repacking ends at `last_step`."""
    mark = draft.mark()
    if not _Packing(draft, last_step).fit(booking, booking.stage.count - booking.size, CHAIN):
        return True
    draft.undo(mark)
    return draft.steps < last_step and search(draft, booking, last_step)


def fill(draft: Draft, booking: StageBooking, wanted: int) -> int:
    """Claims room that is promised to nobody. Returns how many containers are left over."""
    book, free, shape = draft.state.nodes, draft.state.ledger.free, booking.shape
    nodes = draft.nodes_for(booking) & ~draft.known_full(booking)
    shared = crowded = 0
    for other in draft.meeting(booking):
        if other.nodes & nodes:
            shared |= other.nodes
            crowded |= other.crowds_out(shape)
    nodes &= ~crowded
    if booking.when.start_ms < draft.state.now_ms + draft.state.timeline.lead_ms:
        # There is no time to stop others gracefully, so free room matters most.
        wanted = _take(draft, booking, free.candidates(shape, nodes & book.ready), wanted, MISSES, vacant=True)
    ready, with_gpus = nodes & book.ready, book.flagged["gpu"]
    for tier in (ready & ~with_gpus, ready & with_gpus, nodes ^ ready):
        if wanted and tier:
            wanted = _take(draft, booking, tier & shared, wanted, MISSES)
            wanted = _take(draft, booking, free.candidates(shape, tier & ~shared), wanted, MISSES, undisturbed=True)
            wanted = _take(draft, booking, tier & ~shared, wanted, NEVER)
            wanted = _take(draft, booking, tier & shared, wanted, NEVER)
    return wanted


def _take(
    draft: Draft,
    booking: StageBooking,
    nodes: int,
    wanted: int,
    misses: int,
    vacant: bool = False,
    undisturbed: bool = False,
) -> int:
    """`vacant` takes only room that is free now; `undisturbed` only nodes on which all that it would take is."""
    while wanted and nodes and misses and draft.steps < draft.last_step:
        node = draft.state.nodes.at(nodes.bit_length() - 1)
        nodes ^= 1 << node.slot
        count = draft.more(booking, node, wanted)
        if count and (vacant or undisturbed):
            had = booking.count_on(node)
            free = max(0, node.free.slots(booking.shape, had + count) - had)
            count = free if vacant or free == count else 0
        if count:
            draft.put(booking, node, booking.count_on(node) + count)
            wanted -= count
        else:
            misses -= 1
    return wanted


class _Packing:
    def __init__(self, draft: Draft, last_step: int) -> None:
        self.draft = draft
        self.last_step = last_step
        self.fixed: set[Booking] = set()
        """Those that are making room for themselves, and those that were found to have nowhere to go."""

    def fit(self, booking: StageBooking, wanted: int, depth: int) -> int:
        """Returns how many containers are left over."""
        draft = self.draft
        wanted = fill(draft, booking, wanted)
        if not wanted or not depth or draft.steps >= self.last_step:
            return wanted
        self.fixed.add(booking)
        nodes = draft.nodes_for(booking)
        others = [other for other in draft.meeting(booking) if other.nodes & nodes]
        loose = [other for other in movable(others) if other not in self.fixed]
        for other in set(others).difference(loose):
            nodes &= ~other.crowds_out(booking.shape)
        for other in reversed(loose):
            targets = other.nodes & nodes
            while wanted and targets and other not in self.fixed and draft.steps < self.last_step:
                node = draft.state.nodes.at(targets.bit_length() - 1)
                targets ^= 1 << node.slot
                nodes ^= 1 << node.slot
                wanted -= self._displace(booking, node, wanted, depth)
        self.fixed.discard(booking)
        return wanted

    def _displace(self, booking: StageBooking, node: Node, wanted: int, depth: int) -> int:
        """Moves others off the node, for up to `wanted` of the booking's containers. Returns how many it gained."""
        draft = self.draft
        gained, most = 0, wanted
        while gained < wanted and draft.steps < self.last_step:
            mark = draft.mark()
            lifted = self._lift(booking, node, min(most, wanted - gained))
            gain = draft.more(booking, node, min(most, wanted - gained))
            if not gain:
                draft.undo(mark)
                break
            draft.put(booking, node, booking.count_on(node) + gain)
            stuck = self._put_back(lifted, node, depth)
            if stuck is None:
                gained += gain
                continue
            draft.undo(mark)
            most = gain // 2
            if not most:
                self.fixed.add(stuck)
                most = wanted
        return gained

    def _lift(self, booking: StageBooking, node: Node, wanted: int) -> list[tuple[StageBooking, int]]:
        """Takes claims off the node, the newest first, until so many more of the booking's containers fit."""
        draft = self.draft
        lifted = []
        for other in reversed(movable([claim.booking for claim in draft.beside(booking, node)])):
            if other not in self.fixed and draft.more(booking, node, wanted) < wanted:
                lifted.append((other, other.count_on(node)))
                draft.put(other, node, 0)
        return lifted

    def _put_back(self, lifted: list[tuple[StageBooking, int]], node: Node, depth: int) -> StageBooking | None:
        """On the same node as far as they still fit there, else on others. Returns the first that finds no room."""
        draft = self.draft
        homeless = []
        for other, count in reversed(lifted):
            staying = draft.more(other, node, count)
            draft.put(other, node, staying)
            homeless.append((other, count - staying))
        for other, count in homeless:
            if count and self.fit(other, count, depth - 1):
                return other
        return None
