"""The choice among nodes that have GPUs, and among a node's devices: the one that loses the least `Worth`.

Only three nodes are compared, whatever the size of the cluster. For a fraction, they all have the kind of device that
it suits best. Their free CPU for each free GPU is close to the shape's own, so that both run out together; where
memory is the scarcer, it takes the place of CPU.
"""

from bisect import bisect_left
from typing import Final

from treadle.core.books.nodes import Nodes, lowest
from treadle.core.books.pools import MANY, Pools, ratio
from treadle.core.books.worth import Worth
from treadle.core.state import State
from treadle.core.values.model import Kind, Node
from treadle.core.values.quantities import MILLI
from treadle.core.values.vectors import NEVER, Room, Shape

COMPARED: Final = 3
RICHER: Final = 2
"""So many of the compared nodes have at least the shape's own ratio, if there are such."""
MISSES: Final = 24
"""After so many nodes that just fall short, the search takes what it has."""
MISSES_IN_A_POOL: Final = 3
"""After so many in one pool, it looks at just one node for each number of whole devices."""


def choose_node(state: State, kind: Kind, candidates: int) -> Node | None:
    """A candidate whose free room holds the shape, or None if there is none. Some candidates just fall short."""
    shape, pools, worth = kind.shape, state.mix.pools, state.mix.worth()
    pools.update(state.nodes, state.ledger.touched)
    choice = _Choice(state.nodes, pools, worth, shape)
    if 0 < shape.gpu < MILLI:
        with_device = 0  # the ledger tells fractions apart only roughly
        for step in worth.best_steps(shape.gpu):
            pool = pools.by_step[step] and candidates & pools.by_step[step]
            if pool:
                choice.look_among(pool)
                if choice.best is not None:
                    break
                with_device |= pool
        candidates = with_device
    else:
        choice.look_among(candidates)
    return choice.best or state.ledger.free.tightest(shape, candidates)


def choose_devices(state: State, kind: Kind, node: Node, room: Room) -> tuple[int, ...]:
    """The devices for one container that fits `room`, which is at most the node's free room."""
    gpu = kind.shape.gpu
    if gpu < MILLI:
        return (state.mix.worth().best_device(room.devices, gpu),)
    return tuple([device for device, free in enumerate(room.devices) if free == MILLI][: gpu // MILLI])


def _served(amount: int, for_each_gpu: int) -> int:
    return amount // for_each_gpu if for_each_gpu else NEVER


class _Choice:
    def __init__(self, nodes: Nodes, pools: Pools, worth: Worth, shape: Shape) -> None:
        self.nodes = nodes
        self.pools = pools
        self.worth = worth
        self.shape = shape
        self.best: Node | None = None
        self.least = NEVER
        self.compared = 0
        self.misses = 0

    def look_among(self, candidates: int) -> None:
        pools, worth, shape = self.pools, self.worth, self.shape
        ratios, amount = pools.by_cpu, shape.cpu
        if _served(pools.total.memory, worth.memory.mean) < _served(pools.total.cpu, worth.cpu.mean):
            ratios, amount = pools.by_memory, shape.memory
        own = bisect_left(ratios.ascending, ratio(amount, shape.gpu))
        position = own
        while position < len(ratios.ascending) and self.compared < RICHER and self.misses < MISSES:
            self._compare_fullest(candidates & ratios.nodes[ratios.ascending[position]])
            position += 1
        position = own - 1
        while position >= 0 and self.compared < COMPARED and self.misses < MISSES:
            self._compare_fullest(candidates & ratios.nodes[ratios.ascending[position]])
            position -= 1

    def _compare_fullest(self, pool: int) -> None:
        """Compares the node of the pool that has the fewest whole devices free."""
        if not pool:
            return
        last_miss = self.misses + MISSES_IN_A_POOL
        for whole in range(min(MANY, self.shape.gpu // MILLI), MANY + 1):
            alike = pool & self.pools.by_whole[whole]
            while alike:
                node = self.nodes.at(lowest(alike))
                if node.free.slots(self.shape, 1):
                    self.compared += 1
                    loss = self._loss(node.free)
                    if loss < self.least:
                        self.best, self.least = node, loss
                    return
                self.misses += 1
                if self.misses >= last_miss:
                    break
                alike ^= 1 << node.slot

    def _loss(self, room: Room) -> int:
        worth, shape = self.worth, self.shape
        devices_worth = whole = 0
        for free in room.devices:
            devices_worth += worth.of_device(free)
            if free == MILLI:
                whole += 1
        before = worth.of_node(room.cpu, room.memory, devices_worth, whole)
        if 0 < shape.gpu < MILLI:
            free = room.devices[worth.best_device(room.devices, shape.gpu)]
            devices_worth -= worth.device_loss(free, shape.gpu)
            whole -= free // MILLI
        else:
            devices_worth -= shape.gpu // MILLI * worth.of_device(MILLI)
            whole -= shape.gpu // MILLI
        return before - worth.of_node(room.cpu - shape.cpu, room.memory - shape.memory, devices_worth, whole)
