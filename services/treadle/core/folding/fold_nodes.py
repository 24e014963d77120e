"""What each fact about a node does to the state."""

from treadle.core.books.timers import DRAIN
from treadle.core.folding.announce import announce
from treadle.core.state import State
from treadle.core.values.model import Node
from treadle.core.values.vectors import NEVER, Room
from treadle_schemas import facts, outputs


def _known(state: State, name: str) -> Node:
    return state.nodes.by_name.get(name) or state.nodes.add(name)


def refresh(state: State, node: Node) -> None:
    """Tells every book that the node has changed."""
    state.nodes.refresh(node)
    if node.total.gpu:
        state.ledger.touched.add(node)
    state.timeline.changed(node)
    state.waits.changed(node)


def set_drain_deadline(state: State, node: Node, deadline_ms: int) -> None:
    node.drain_deadline_ms = state.timers.move(DRAIN, node.slot, node, node.drain_deadline_ms, deadline_ms)


def described(state: State, fact: facts.Described) -> None:
    node = _known(state, fact.node)
    node.silent = node.overdue = False
    describe(state, node, fact, True)


def describe(state: State, node: Node, fact: facts.Described, live: bool) -> None:
    if node.total.gpu:
        state.ledger.touched.add(node)
    node.described, node.rack, node.address = fact, fact.rack, fact.address
    state.ledger.resize(node, Room(fact.resources), live)
    refresh(state, node)


def labelled(state: State, fact: facts.Labelled) -> None:
    node = _known(state, fact.node)
    node.overrides = fact.overrides
    refresh(state, node)


def draining(state: State, fact: facts.Draining) -> None:
    node = state.nodes.by_name[fact.node]
    set_drain_deadline(state, node, NEVER if fact.deadline_ms is None else fact.deadline_ms)
    if not node.draining:
        node.draining = True
        refresh(state, node)


def drained(state: State, fact: facts.Drained) -> None:
    node = state.nodes.by_name[fact.node]
    node.drained = True
    set_drain_deadline(state, node, NEVER)
    announce(state, outputs.Drained(state.now_ms / 1000, state.seq + 1, node.name))


def undrained(state: State, fact: facts.Undrained) -> None:
    node = state.nodes.by_name[fact.node]
    node.draining = node.drained = False
    set_drain_deadline(state, node, NEVER)
    refresh(state, node)


def silenced(state: State, fact: facts.Silenced) -> None:
    node = state.nodes.by_name[fact.node]
    node.silent, node.overdue = True, fact.overdue
    refresh(state, node)


def lost(state: State, fact: facts.Lost) -> None:
    node = state.nodes.by_name[fact.node]
    node.silent = node.overdue = False
    state.ledger.resize(node, node.total, live=False)
    refresh(state, node)


def forgotten(state: State, fact: facts.Forgotten) -> None:
    node = state.nodes.by_name[fact.node]
    for hold in list(node.holds):
        state.waits.hold(hold.request, None)
        state.waits.enqueue(hold.request)
    set_drain_deadline(state, node, NEVER)
    refresh(state, node)
    state.waits.freed.discard(node)
    state.nodes.remove(node)
