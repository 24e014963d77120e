"""The live nodes that have GPUs, as sets by what they have free. It is brought up to date when somebody asks."""

from bisect import insort
from typing import Final

from treadle.core.books.nodes import Nodes
from treadle.core.books.worth import STEP, STEPS
from treadle.core.values.model import Node
from treadle.core.values.quantities import MILLI
from treadle.core.values.vectors import Vector

MANY: Final = 8
"""Nodes with more whole devices free than this are not told apart."""
NO_GPU: Final = 1000
"""The ratio of a node with no GPU left, and of a shape that needs none."""


def ratio(amount: int, gpu: int) -> int:
    """So much of a resource for each GPU, on a scale with four steps to a doubling."""
    if gpu <= 0:
        return NO_GPU
    each = max(0, amount) * MILLI // gpu
    steps = 0
    while each >= 2048:
        each >>= 8
        steps += 32
    while each >= 8:
        each >>= 1
        steps += 4
    return steps + each


class Ratios:
    """Sets of nodes by `ratio`."""

    def __init__(self) -> None:
        self.nodes: dict[int, int] = {}
        self.ascending: list[int] = []

    def toggle(self, key: int, bit: int) -> None:
        if key not in self.nodes:
            self.nodes[key] = bit
            insort(self.ascending, key)
        elif self.nodes[key] == bit:
            del self.nodes[key]
            self.ascending.remove(key)
        else:
            self.nodes[key] ^= bit


class _Entry:
    """Where one node stands."""

    def __init__(self, node: Node) -> None:
        self.total = node.total
        self.whole = 0
        self.steps: list[int] = []
        gpu = 0
        for free in node.free.devices:
            if free > 0:
                gpu += free
                if free == MILLI and self.whole < MANY:
                    self.whole += 1
                if free // STEP not in self.steps:
                    self.steps.append(free // STEP)
        self.cpu = ratio(node.free.cpu, gpu)
        self.memory = ratio(node.free.memory, gpu)


class Pools:
    def __init__(self) -> None:
        self.total = Vector()
        self.by_cpu = Ratios()
        self.by_memory = Ratios()
        self.by_whole = [0] * (MANY + 1)
        """By the number of devices that are all free."""
        self.by_step = [0] * (STEPS + 1)
        """By the free part of any one device."""
        self._entries: dict[int, _Entry] = {}

    def update(self, nodes: Nodes, touched: set[Node]) -> None:
        for changed in touched:
            slot = changed.slot
            node = nodes.by_slot[slot]  # a forgotten node's slot may have gone to another
            old = self._entries.pop(slot, None)
            new = _Entry(node) if node is not None and node.live and node.total.gpu else None
            bit = 1 << slot
            if old is not None:
                self._toggle(old, new, bit, -1)
            if new is not None:
                self._toggle(new, old, bit, 1)
                self._entries[slot] = new
        touched.clear()

    def _toggle(self, entry: _Entry, other: _Entry | None, bit: int, sign: int) -> None:
        """Enters a node in the entry's sets or takes it out, but for those that the other entry has too."""
        if other is None or other.total is not entry.total:
            self.total.add(entry.total, sign)
        if other is None or other.cpu != entry.cpu:
            self.by_cpu.toggle(entry.cpu, bit)
        if other is None or other.memory != entry.memory:
            self.by_memory.toggle(entry.memory, bit)
        if other is None or other.whole != entry.whole:
            self.by_whole[entry.whole] ^= bit
        for step in entry.steps:
            if other is None or step not in other.steps:
                self.by_step[step] ^= bit
