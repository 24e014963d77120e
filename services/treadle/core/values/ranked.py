"""Two orderings of things that wait: a heap that can forget, and a shelf that finds the first thing that fits."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Final, Generic, TypeVar

from treadle.core.values.vectors import NEVER, Vector

T = TypeVar("T")

BLOCK: Final = 256
BEFORE_ALL: Final = -(1 << 200)
AFTER_ALL: Final = 1 << 200
"""Bounds on any rank."""


class Ranked(Generic[T]):
    """Items by unique integer rank, lowest first."""

    __slots__ = ("_heap", "items")

    def __init__(self) -> None:
        self.items: dict[int, T] = {}
        self._heap: list[int] = []  # may hold ranks that are gone

    def add(self, rank: int, item: T) -> None:
        self.items[rank] = item
        heappush(self._heap, rank)

    def discard(self, rank: int) -> None:
        if self.items.pop(rank, None) is not None:
            heap = self._heap
            if len(heap) > 2 * len(self.items) + 32:
                self._heap = sorted(self.items)
                return
            while heap and heap[0] not in self.items:
                heappop(heap)

    def first(self) -> T | None:
        return self.items[self._heap[0]] if self._heap else None

    def first_rank(self) -> int:
        return self._heap[0]

    def ascending(self) -> Iterator[T]:
        """In order, paying only for what is read."""
        heap = self._heap
        frontier = [(heap[0], 0)] if heap else []
        last = None
        while frontier:
            rank, position = heappop(frontier)
            if rank != last and rank in self.items:
                yield self.items[rank]
            last = rank
            for child in range(2 * position + 1, min(2 * position + 3, len(heap))):
                heappush(frontier, (heap[child], child))


class Demand:
    """What must be free for something to start: `each` on one node, `total` in all, and for how long."""

    __slots__ = ("each", "runtime_ms", "total")

    def __init__(self, each: Vector, total: Vector, runtime_ms: int) -> None:
        self.each = each
        self.total = total
        self.runtime_ms = runtime_ms


class Offer:
    """An upper bound on what is free. `brief` is for work that ends within `brief_ms`, `lasting` for any.

    A custom resource that `total` does not name is not limited by it.
    """

    __slots__ = ("brief", "brief_ms", "lasting", "total")

    def __init__(self, total: Vector, lasting: Vector, brief: Vector, brief_ms: int) -> None:
        self.total = total
        self.lasting = lasting
        self.brief = brief
        self.brief_ms = brief_ms

    def admits(self, demand: Demand) -> bool:
        each = self.brief if demand.runtime_ms <= self.brief_ms else self.lasting
        if not (each.holds(demand.each, 1) and self.total.holds(demand.total, 1)):
            return False
        if demand.total.other:
            for name, exact in demand.total.other.items():
                if exact > self.total.other.get(name, NEVER) or demand.each.get(name) > each.get(name):
                    return False
        return True


def unlimited() -> Vector:
    vector = Vector()
    vector.cpu = vector.memory = vector.gpu = NEVER
    return vector


def lower(least: Demand, demand: Demand) -> None:
    _lower_vector(least.each, demand.each)
    _lower_vector(least.total, demand.total)
    least.runtime_ms = min(least.runtime_ms, demand.runtime_ms)


def _lower_vector(least: Vector, vector: Vector) -> None:
    if vector.cpu == NEVER:  # the least of nothing
        return
    if least.cpu == NEVER:
        least.other.update(vector.other)
    elif least.other:
        for name in list(least.other):
            least.put(name, min(least.other[name], vector.get(name)))
    least.cpu = min(least.cpu, vector.cpu)
    least.memory = min(least.memory, vector.memory)
    least.gpu = min(least.gpu, vector.gpu)


def least_of(demands: list[Demand]) -> Demand:
    least = Demand(unlimited(), unlimited(), NEVER)
    for demand in demands:
        lower(least, demand)
    return least


class _Block:
    def __init__(self, ranks: list[int], demands: list[Demand]) -> None:
        self.ranks = ranks
        self.demands = demands
        self.least = least_of(demands)
        self.loose = False  # something has left since `least` was exact


class Shelf(Generic[T]):
    """Items by rank, in blocks that know their smallest demand, so that a search skips what cannot fit."""

    __slots__ = ("_blocks", "_starts", "items", "least")

    def __init__(self) -> None:
        self.items: dict[int, T] = {}
        self._blocks = [_Block([], [])]
        self._starts: list[int] = []  # the lowest rank that belongs in each block but the first
        self.least = least_of([])

    def add(self, rank: int, item: T, demand: Demand) -> None:
        self.items[rank] = item
        index = bisect_right(self._starts, rank)
        block = self._blocks[index]
        position = bisect_left(block.ranks, rank)
        block.ranks.insert(position, rank)
        block.demands.insert(position, demand)
        lower(block.least, demand)
        lower(self.least, demand)
        if len(block.ranks) > BLOCK:
            half = BLOCK // 2
            halves = [
                _Block(block.ranks[:half], block.demands[:half]),
                _Block(block.ranks[half:], block.demands[half:]),
            ]
            self._blocks[index : index + 1] = halves
            self._starts.insert(index, block.ranks[half])

    def discard(self, rank: int) -> None:
        if self.items.pop(rank, None) is None:
            return
        index = bisect_right(self._starts, rank)
        block = self._blocks[index]
        position = bisect_left(block.ranks, rank)
        del block.ranks[position]
        del block.demands[position]
        block.loose = True
        if not block.ranks and self._starts:
            del self._blocks[index]
            del self._starts[max(0, index - 1)]

    def first(self) -> T | None:
        return self.items[self._blocks[0].ranks[0]] if self.items else None

    def first_admitted(self, offer: Offer, from_rank: int) -> T | None:
        if not self.items or not offer.admits(self.least):
            return None
        tightened = False
        start: int = bisect_right(self._starts, from_rank)
        for index in range(start, len(self._blocks)):
            block = self._blocks[index]
            if not offer.admits(block.least):
                continue
            first: int = bisect_left(block.ranks, from_rank) if index == start else 0
            for position in range(first, len(block.ranks)):
                if offer.admits(block.demands[position]):
                    return self.items[block.ranks[position]]
            if block.loose:
                block.least, block.loose, tightened = least_of(block.demands), False, True
        if tightened:
            self.least = least_of([block.least for block in self._blocks])
        return None
