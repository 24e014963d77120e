"""The book of room: for each resource and each level, the set of nodes that have at least so much.

Levels rise by halves (1, 2, 3, 4, 6, 8, 12, …), so a set may include nodes that just fall short, and whoever picks
a node checks it exactly. Nodes are indexed when somebody asks, not when they change.
"""

from typing import Final

from treadle.core.books.nodes import Nodes, lowest, set_of
from treadle.core.values.model import Node
from treadle.core.values.vectors import Room, Shape, Vector

_UNITS: Final = {"cpu": 250, "memory": 256 << 20, "gpu": 125}
NEAR_MISSES: Final = 4


class _Levels:
    def __init__(self, name: str) -> None:
        self.name = name
        self.unit = _UNITS.get(name, 1)
        self.at_least = [0]  # level 0 is never asked for; the last set is empty
        self.of_slot: list[int] = []

    def level(self, exact: int) -> int:
        if exact <= 0:
            return 0
        units = exact // self.unit
        level = 1
        while units > 3:
            units >>= 1
            level += 2
        return level + units

    def move(self, slot: int, exact: int) -> None:
        while len(self.of_slot) <= slot:
            self.of_slot.append(0)
        old, new = self.of_slot[slot], self.level(exact)
        if old != new:
            self.of_slot[slot] = new
            while len(self.at_least) <= new + 1:
                self.at_least.append(0)
            bit = 1 << slot
            for level in range(min(old, new) + 1, max(old, new) + 1):
                self.at_least[level] ^= bit

    def reaching(self, level: int) -> int:
        return self.at_least[level] if level < len(self.at_least) else 0

    def perhaps(self, exact: int) -> int:
        return self.reaching(self.level(exact))

    def surely(self, exact: int) -> int:
        return self.reaching(self.level(exact - 1) + 1)


class Index:
    """Nodes by their free room or, if `empty`, by the room that they have when nothing runs."""

    def __init__(self, nodes: Nodes, empty: bool) -> None:
        self.nodes = nodes
        self.empty = empty
        self._stale: dict[Node, None] = {}
        self._levels = {name: _Levels(name) for name in _UNITS}

    def touch(self, node: Node) -> None:
        self._stale[node] = None

    def room(self, node: Node) -> Room:
        return node.total if self.empty else node.free

    def update(self) -> None:
        """Indexes the nodes that have changed."""
        if self._stale:
            for node in self._stale:
                self._move(node)
            self._stale.clear()

    def _of(self, name: str) -> _Levels:
        self.update()
        return self._levels.get(name) or _Levels(name)

    def _move(self, node: Node) -> None:
        if self.nodes.by_slot[node.slot] is not node:
            return
        room = self.room(node)
        if room.other:
            for name in room.other:
                if name not in self._levels:
                    self._levels[name] = _Levels(name)
        for levels in self._levels.values():
            levels.move(node.slot, room.usable(levels.name))

    def candidates(self, shape: Shape, nodes: int) -> int:
        """Those of the nodes that may hold the shape. None is left out, but some may just fall short."""
        for name, exact in shape.needs:
            nodes &= self._of(name).perhaps(exact)
        return nodes

    def having(self, name: str, exact: int, nodes: int) -> int:
        """Exactly those of the nodes on which one container could get so much of a resource."""
        levels = self._of(name)
        sure = nodes & levels.surely(exact)
        doubtful = (nodes & levels.perhaps(exact)) ^ sure
        if not doubtful:
            return sure
        return sure | set_of([node.slot for node in self.nodes.each(doubtful) if self.room(node).usable(name) >= exact])

    def tightest(self, shape: Shape, candidates: int) -> Node | None:
        """A candidate that holds the shape, and has about the least of what the shape needs first."""
        for _ in range(NEAR_MISSES):
            if not candidates:
                return None
            node = self.nodes.at(lowest(self._least(shape, candidates)))
            if self.room(node).slots(shape, 1):
                return node
            candidates ^= 1 << node.slot
        sure = candidates
        for name, exact in shape.needs:
            sure &= self._of(name).surely(exact)
        if sure:
            node = self.nodes.at(lowest(self._least(shape, sure)))
            if self.room(node).slots(shape, 1):
                return node
        for node in self.nodes.each(candidates):
            if self.room(node).slots(shape, 1):
                return node
        return None

    def _least(self, shape: Shape, candidates: int) -> int:
        name, exact = ("gpu", shape.gpu) if shape.gpu else shape.needs[0]
        levels = self._of(name)
        low, high = levels.level(exact), len(levels.at_least) - 1
        roomier = 0
        while high - low > 1:  # all candidates reach `low`, and not all reach `high`
            middle = (low + high) // 2
            reaching = candidates & levels.at_least[middle]
            if reaching == candidates:
                low = middle
            else:
                high, roomier = middle, reaching
        return candidates ^ roomier

    def roomiest(self, shape: Shape, nodes: int, count: int) -> list[Node]:
        """Up to `count` of the nodes, from among those that come closest to holding the shape."""
        found: list[Node] = []
        for sixths in (6, 4, 3, 2, 1, 0):
            close = nodes
            for name, exact in shape.needs if sixths else ():
                close &= self._of(name).perhaps(max(1, exact * sixths // 6))
            nodes ^= close
            while close and len(found) < count:
                found.append(self.nodes.at(lowest(close)))
                close ^= 1 << found[-1].slot
            if len(found) == count:
                break
        return found


class Ledger:
    def __init__(self, nodes: Nodes) -> None:
        self.free = Index(nodes, empty=False)
        self.empty = Index(nodes, empty=True)
        self.spare = Vector()
        """At least all the free room of the live nodes."""
        self.touched: set[Node] = set()
        """The nodes with GPUs that have changed since GPU packing last looked."""

    def take(self, node: Node, shape: Shape, devices: tuple[int, ...] | None, times: int) -> None:
        """Takes a container's room; with `times=-1`, gives it back."""
        self._count(node, -1)
        node.free.take(shape, devices, times)
        self._count(node, 1)
        node.openings_for = ""
        self.free.touch(node)
        if node.free.devices:
            self.touched.add(node)

    def resize(self, node: Node, total: Room, live: bool) -> None:
        """Gives the node a new size, under the containers that it has."""
        nodes = self.free.nodes
        self._count(node, -1)
        nodes.total.add(node.total, -int(node.live))
        node.total, node.free, node.live = total, total.copy(), live
        for container in node.containers.values():
            node.free.take(container.request.kind.shape, container.gpus)
        nodes.total.add(total, int(live))
        self._count(node, 1)
        node.openings_for = ""
        self.free.touch(node)
        self.empty.touch(node)

    def assume(self, node: Node, free: Room) -> None:
        """Takes a small state's word for a node's free room."""
        self._count(node, -1)
        node.free = free
        self._count(node, 1)
        self.free.touch(node)

    def _count(self, node: Node, sign: int) -> None:
        if node.live:
            self.spare.cpu += max(0, node.free.cpu) * sign
            self.spare.memory += max(0, node.free.memory) * sign
            self.spare.gpu += max(0, node.free.gpu) * sign
