"""Containers that are chosen but not yet placed, counted against `spread`, `same` and a request's own `avoid`."""

from treadle.core.search.eligible import census, needs_domain
from treadle.core.state import State
from treadle.core.values.model import Node, Request


class _Ceiling:
    def __init__(self, key: str, limit: int, running: dict[str, int]) -> None:
        self.key = key
        self.limit = limit
        self.running = running
        self.chosen: dict[str, int] = {}

    def left(self, value: str) -> int:
        return self.limit - self.running.get(value, 0) - self.chosen.get(value, 0)


class Tally:
    def __init__(self, state: State, request: Request) -> None:
        self.state = state
        self.nodes: dict[Node, int] = {}
        self.size = 0
        self._ceilings: list[_Ceiling] = []
        if request.kind.social:
            spread, avoid = request.kind.spec.spread, request.kind.spec.avoid
            if spread is not None:
                running = census(state, request, spread.by, spread.max).counts
                self._ceilings.append(_Ceiling(spread.by, spread.max, running))
            if avoid is not None and avoid.app == request.app.name and avoid.id in (None, request.id):
                self._ceilings.append(_Ceiling(avoid.by, 1, {}))

    def allowance(self, node: Node, most: int) -> int:
        """How many more may go on an eligible node, up to `most`."""
        for ceiling in self._ceilings:
            if ceiling.key in node.labels:
                most = min(most, ceiling.left(node.labels[ceiling.key]))
        return max(0, most)

    def add(self, node: Node, count: int) -> int:
        """Returns the nodes that may take no more because of it."""
        self.nodes[node] = self.nodes.get(node, 0) + count
        self.size += count
        closed = 0
        for ceiling in self._ceilings:
            value = node.labels.get(ceiling.key)
            if value is not None:
                ceiling.chosen[value] = ceiling.chosen.get(value, 0) + count
                if ceiling.left(value) <= 0:
                    closed |= self.state.nodes.labelled(ceiling.key, value)
        return closed


class Assembly:
    """Takes room as it is offered, until there is enough for `wanted` containers that may stand together."""

    def __init__(self, state: State, request: Request, wanted: int) -> None:
        self.state = state
        self.request = request
        self.wanted = wanted
        self.best = Tally(state, request)
        """The largest group so far."""
        self._key = needs_domain(state, request)
        self._groups: dict[str, Tally] = {}

    def offer(self, node: Node, count: int) -> bool:
        """Whether there is enough now."""
        tally = self.best
        if self._key is not None:
            value = node.labels[self._key]
            if value not in self._groups:
                self._groups[value] = Tally(self.state, self.request)
            tally = self._groups[value]
        count = tally.allowance(node, min(count, self.wanted - tally.size))
        if count:
            tally.add(node, count)
            if tally.size > self.best.size:
                self.best = tally
        return self.best.size == self.wanted
