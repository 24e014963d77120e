"""The choice among nodes that have GPUs, and among a node's devices."""

from treadle.core.model import Kind, Node
from treadle.core.state import State
from treadle.core.vectors import Room


def choose_node(state: State, kind: Kind, candidates: int) -> Node | None:
    """A candidate whose free room holds the shape, or None if there is none. Some candidates just fall short."""
    return state.ledger.free.tightest(kind.shape, candidates)


def choose_devices(state: State, kind: Kind, node: Node, room: Room) -> tuple[int, ...]:
    """The devices for one container that fits `room`, which is at most the node's free room."""
    return room.tightest_devices(kind.shape)
