"""The book of nodes: which exist, what labels they carry, and which take work, as sets of bits."""

from collections.abc import Iterable
from heapq import heappop, heappush
from typing import Final

from treadle.core.values.expr import Expr, number
from treadle.core.values.model import Node
from treadle.core.values.vectors import Vector
from treadle_schemas.values import Places

FLAGS: Final = ("live", "healthy", "heard", "clean", "undrained", "runs", "gpu")


def set_of(slots: list[int]) -> int:
    """The set with these slots, in time that grows with their number and not with its square."""
    if len(slots) < 8:
        found = 0
        for slot in slots:
            found |= 1 << slot
        return found
    octets = [0] * (max(slots) // 8 + 1)
    for slot in slots:
        octets[slot >> 3] |= 1 << (slot & 7)
    return int.from_bytes(bytes(octets), "little")


def lowest(nodes: int) -> int:
    """The first slot of a set that is not empty."""
    return (nodes ^ (nodes - 1)).bit_length() - 1


def _holds(op: str, value: float, bound: float) -> bool:
    if value == bound:
        return op == "<=" or op == ">="
    return (value < bound) == (op == "<" or op == "<=")


class Nodes:
    def __init__(self) -> None:
        self.by_name: dict[str, Node] = {}
        self.by_slot: list[Node | None] = []
        self.flagged: dict[str, int] = dict.fromkeys(FLAGS, 0)
        self.live = 0
        self.ready = 0
        self.total = Vector()
        """Of the live nodes."""
        self.epoch = 0
        """Rises whenever any request's eligible nodes may have changed."""
        self._spare_slots: list[int] = []
        self._slots: dict[str, dict[str, set[int]]] = {}  # by label key and value
        self._having: dict[str, int] = {}
        self._sets: dict[str, dict[str, int]] = {}  # a cache of `_slots` as bits, for the values that were asked for
        self._compared: dict[str, dict[str, int]] = {}  # a cache of comparisons, by key

    def add(self, name: str, slot: int = -1) -> Node:
        """A new node takes the lowest free slot, unless a snapshot says which it had."""
        if slot < 0:
            slot = heappop(self._spare_slots) if self._spare_slots else len(self.by_slot)
        while len(self.by_slot) <= slot:
            if len(self.by_slot) < slot:
                heappush(self._spare_slots, len(self.by_slot))
            self.by_slot.append(None)
        node = self.by_name[name] = self.by_slot[slot] = Node(name, slot)
        return node

    def remove(self, node: Node) -> None:
        node.described, node.overrides, node.draining = None, {}, False
        self.refresh(node)
        del self.by_name[node.name]
        self.by_slot[node.slot] = None
        heappush(self._spare_slots, node.slot)

    def refresh(self, node: Node) -> None:
        """Brings the sets up to date with a node's fields."""
        self.epoch += 1
        bit = 1 << node.slot
        said = node.described
        labels: dict[str, str] = {}
        flags = [False] * len(FLAGS)
        if said is not None:
            merged = {**said.labels, **node.overrides, "node": node.name, "rack": node.rack}
            labels = {key: value for key, value in merged.items() if value is not None}
            flags = [node.live, said.healthy, not node.silent, not said.haunted, not node.draining]
            flags += [said.runs, node.total.gpu > 0]
        for key, value in node.labels.items():
            if labels.get(key) != value:
                self._toggle(key, value, node.slot, bit)
        for key, value in labels.items():
            if node.labels.get(key) != value:
                self._toggle(key, value, node.slot, bit)
        node.labels = labels
        node.ready = all(flags[:5])
        for name, flag in zip(FLAGS, flags, strict=True):
            if bool(self.flagged[name] & bit) != flag:
                self.flagged[name] ^= bit
        if bool(self.ready & bit) != node.ready:
            self.ready ^= bit
        self.live = self.flagged["live"]

    def _toggle(self, key: str, value: str, slot: int, bit: int) -> None:
        self._having[key] = self._having.get(key, 0) ^ bit
        self._compared.pop(key, None)
        values = self._slots.setdefault(key, {})
        slots = values.setdefault(value, set())
        slots.symmetric_difference_update((slot,))
        sets = self._sets.setdefault(key, {})
        if value in sets:
            sets[value] ^= bit
        if not slots:
            del values[value]
            sets.pop(value, None)
        if not values:
            del self._slots[key], self._sets[key], self._having[key]

    def at(self, slot: int) -> Node:
        node = self.by_slot[slot]
        assert node is not None
        return node

    def each(self, nodes: int) -> list[Node]:
        """The nodes of a set, by slot."""
        found: list[Node] = []
        slot = 0
        for octet in nodes.to_bytes((nodes.bit_length() + 7) // 8, "little"):
            offset = slot
            while octet:
                if octet & 1:
                    found.append(self.at(offset))
                octet >>= 1
                offset += 1
            slot += 8
        return found

    def keys(self) -> list[str]:
        """Every label key that some node has."""
        return sorted(self._slots)

    def values(self, key: str) -> list[str]:
        return sorted(self._slots.get(key, {}))

    def having(self, key: str) -> int:
        return self._having.get(key, 0)

    def labelled(self, key: str, value: str) -> int:
        slots = self._slots[key].get(value) if key in self._slots else None
        if slots is None:
            return 0
        if len(slots) == 1:  # a set for each node's name would take memory by the square of the cluster
            return set_of(list(slots))
        sets = self._sets[key]
        if value not in sets:
            sets[value] = set_of(list(slots))
        return sets[value]

    def among(self, key: str, values: Iterable[str]) -> int:
        if key == "node":
            known = [self.by_name[name] for name in values if name in self.by_name]
            return set_of([node.slot for node in known if node.described is not None])
        found = 0
        for value in values:
            found = found | self.labelled(key, value) if found else self.labelled(key, value)
        return found

    def within(self, places: Places) -> int:
        return self.among("node", places.nodes) | self.among("rack", places.racks)

    def matching(self, expr: Expr) -> int:
        """The described nodes, live or not, on which the expression holds."""
        if expr.op == "in":
            return self.among(expr.key, expr.values)
        if expr.op == "has":
            return self.having(expr.key)
        if not expr.parts:
            return self._comparing(expr)
        found = self.matching(expr.parts[0])
        for part in expr.parts[1:]:
            found = found & self.matching(part) if expr.op == "&" else found | self.matching(part)
        return self.having("node") ^ found if expr.op == "!" else found

    def _comparing(self, expr: Expr) -> int:
        if expr.key not in self._slots:
            return 0
        known = self._compared.setdefault(expr.key, {})
        test = expr.op + expr.values[0]
        if test not in known:
            if len(known) >= 4096:
                known.clear()
            bound = float(expr.values[0])
            passing: list[int] = []
            for text, slots in self._slots[expr.key].items():
                value = number(text)
                if value is not None and _holds(expr.op, value, bound):
                    passing.extend(slots)
            known[test] = set_of(passing)
        return known[test]
