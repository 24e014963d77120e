"""The answer to "why that node?", from the state just before the container was placed."""

from typing import Final, Literal

from treadle.core.search.eligible import eligible
from treadle.core.state import State
from treadle.core.values.model import Node, Request
from treadle.core.values.quantities import in_words, outward
from treadle.core.why.answer import removed
from treadle_schemas.terms import Spot
from treadle_schemas.why import Choice

_Rule = Literal["reservation", "preemption", "named", "only", "packing", "tightest"]

_WORDS: Final = {
    "reservation": "its reservation had room there",
    "preemption": "preemption had freed room for it there",
    "named": "it names that node; of those that it names, the roomiest is filled first",
    "only": "no other node had room for it",
    "packing": "among nodes with GPUs, it is the one that leaves the devices most usable",
    "tightest": "small gaps are filled first, one node at a time, so that large containers find room",
}
_LEVELS: Final = {"rack": "it lies in a rack that the request names", "any": "the places that it names had no room"}


def choice(state: State, request: Request, spot: Spot) -> Choice:
    kind, node, live = request.kind, state.nodes.by_name[spot.node], state.nodes.live.bit_count()
    removals = removed(state, request)
    candidates = live - sum([removal.nodes for removal in removals])
    rule = _rule(state, request, node, spot, candidates)
    reasons = [_LEVELS[spot.locality]] if spot.locality is not None and spot.locality != "node" else []
    preferred = None
    if kind.prefer is not None:
        wished = state.nodes.matching(kind.prefer)
        preferred = bool(wished >> node.slot & 1)
        if preferred:
            reasons.append(f"it meets prefer `{kind.prefer.text()}`")
        elif not wished & eligible(state, request, request.level):
            reasons.append(f"no eligible node meets prefer `{kind.prefer.text()}`")
        else:
            reasons.append(f"no node as close that meets prefer `{kind.prefer.text()}` had room")
    free = [(name, node.free.get(name)) for name, _ in kind.shape.needs]
    room = " and ".join([in_words(name, exact) for name, exact in free])
    message = "; ".join([*reasons, _WORDS[rule], f"it had {room} free"])
    shown = {name: outward(name, exact) for name, exact in free}
    time = state.now_ms / 1000
    return Choice(
        spot.container, node.name, time, live, removals, candidates, rule, spot.locality, preferred, shown, message
    )


def _rule(state: State, request: Request, node: Node, spot: Spot, candidates: int) -> _Rule:
    if request.kind.draws:
        rooms = state.timeline.drawable(request, eligible(state, request, request.level), state.now_ms)
        if any(node is each for each, _ in rooms):
            return "reservation"
    if request.hold is not None and request.hold.firm and node in request.hold.nodes:
        return "preemption"
    if spot.locality == "node":
        return "named"
    if candidates == 1:
        return "only"
    return "packing" if node.total.gpu else "tightest"
