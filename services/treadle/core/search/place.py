"""Finds room for a request's containers: filter, score, choose. It changes nothing.

The closest open level of locality wins, then `prefer`. Among named nodes the roomiest is taken, so that the next
request finds its own free too; elsewhere the tightest, so that large containers find room. Nodes with GPUs come last.
"""

from treadle.core.books.nodes import set_of
from treadle.core.plan.barred import Barred
from treadle.core.search import packing
from treadle.core.search.eligible import domains, eligible, locality, needs_domain, open_racks, permitted
from treadle.core.search.outlook import beside
from treadle.core.search.tally import Tally
from treadle.core.state import State
from treadle.core.values.model import ANY_LEVEL, Hold, Node, Request
from treadle.core.values.vectors import Room
from treadle_schemas.terms import Spot


class Seat:
    """So many containers on one node, within `room`."""

    __slots__ = ("count", "node", "room")

    def __init__(self, node: Node, room: Room, count: int) -> None:
        self.node = node
        self.room = room
        self.count = count


class _Cursor:
    """The node that a shape last went to. It is filled before another is looked for."""

    __slots__ = ("among", "node")

    def __init__(self, node: Node, among: int) -> None:
        self.node = node
        self.among = among


class Search:
    """Lasts for one round. With `promises=False` it looks at free room alone, whoever it is held or reserved for."""

    def __init__(self, state: State, promises: bool = True) -> None:
        self.state = state
        self.promises = promises
        self.passed: set[Request] = set()
        """The requests whose holds bind, as they came earlier in this round."""
        self.met_promise = False
        """Whether the last search found free room that it could not take."""
        self._cursors: dict[str, _Cursor] = {}
        self._barred = Barred(state.timeline)
        self._seats: list[Seat] = []
        self._wanted = 0
        self._closed = 0
        self._tally: Tally | None = None

    def binding(self, node: Node, request: Request | None) -> list[Hold]:
        """The holds on a node that a request must respect."""
        own = None if request is None else request.hold
        firm_only = own is not None and own.firm and node in own.nodes
        return [h for h in node.holds if h is not own and (h.firm or (h.request in self.passed and not firm_only))]

    def room(self, node: Node, request: Request | None, end_ms: int) -> Room:
        room = node.free
        if self.promises:
            if node.holds:
                room = beside(node, self.binding(node, request), end_ms)
            if node.claimed:
                room = self.state.timeline.spare(node, room, request, end_ms, self.state.now_ms)
        return room

    def find(self, request: Request, wanted: int, among: int = -1) -> list[Seat]:
        """Seats for up to `wanted` containers; for a gang, for all of them or none.

        The caller may know that the request can start only by using some node `among` these.
        """
        self.met_promise = False
        if not among:
            return []
        nodes = permitted(self.state, request)
        if request.kind.social and needs_domain(self.state, request) is not None:
            return self._in_one_domain(request, wanted, nodes, among)
        if among != -1 and not request.kind.gang:
            nodes &= among
        self._gather(request, wanted, nodes, among == -1)
        return [] if request.kind.gang and self._wanted else self._seats

    def _in_one_domain(self, request: Request, wanted: int, nodes: int, among: int) -> list[Seat]:
        """The value of `same` that takes the most of the request, as all its later containers are bound to it."""
        state, kind = self.state, request.kind
        nodes = state.ledger.free.candidates(kind.shape, nodes & eligible(state, request, request.level))
        own = 0 if request.hold is None else set_of([node.slot for node in request.hold.nodes])
        closer = [eligible(state, request, level) for level in range(request.level)]
        best: list[Seat] = []
        fewest = whole = min(request.pending, max(wanted, 4096))
        untried = nodes & among
        for first_choice in [own, state.nodes.among("node", request.nodes), *closer, kind.preferred, nodes]:
            for domain in domains(state, request, nodes, untried & first_choice):
                untried ^= untried & domain
                self._gather(request, whole, domain, False)
                if self._wanted < fewest:
                    best, fewest = self._seats, self._wanted
                if not fewest:
                    return _at_most(best, wanted)
        return [] if kind.gang else _at_most(best, wanted)

    def _gather(self, request: Request, wanted: int, nodes: int, unnarrowed: bool) -> None:
        state, kind = self.state, request.kind
        self._seats, self._wanted, self._closed = [], wanted, 0
        self._tally = Tally(state, request) if kind.social else None
        if kind.draws or request.firm_hold() is not None:
            self._take_own(request, nodes & eligible(state, request, request.level))
        if not request.names_places:
            self._take_from(request, nodes)
            return
        self._take_named(
            request, nodes, unnarrowed and kind.anywhere and not kind.social and not request.app.restricted
        )
        if self._wanted and (request.racks or request.level):
            self._take_from(request, nodes & state.nodes.among("rack", open_racks(state.nodes, request, request.level)))
        if request.level == ANY_LEVEL:
            self._take_from(request, nodes)

    def _take_own(self, request: Request, nodes: int) -> None:
        """The room that is reserved for the request, or that preemption freed for it."""
        if request.kind.draws:
            for node, room in self.state.timeline.drawable(request, nodes, self.state.now_ms):
                if not self._closed >> node.slot & 1:
                    self._seat(request, node, room)
                if not self._wanted:
                    break
        if (hold := request.firm_hold()) is not None:
            for node in hold.nodes:
                if self._wanted and (nodes & ~self._closed) >> node.slot & 1:
                    self._seat(request, node, None)

    def _take_named(self, request: Request, nodes: int, all_ready: bool) -> None:
        kind, by_name = request.kind, self.state.nodes.by_name
        ranked: list[tuple[float, int]] = []
        for name in request.nodes:
            node = by_name.get(name)
            if node is None or not node.free.slots(kind.shape, 1):
                continue
            if node.ready if all_ready else bool(nodes >> node.slot & 1):
                preferred = kind.preferred != 0 and bool(kind.preferred >> node.slot & 1)
                ranked.append((kind.shape.share_of(node.free) - (2.0 if preferred else 0.0), node.slot))
        while ranked and self._wanted:
            best = 0
            for i in range(1, len(ranked)):
                if ranked[i][0] < ranked[best][0]:
                    best = i
            slot = ranked.pop(best)[1]
            if not self._closed or not self._closed >> slot & 1:
                self._seat(request, self.state.nodes.at(slot), None)

    def _take_from(self, request: Request, nodes: int) -> None:
        if self._wanted and request.kind.preferred:
            self._fill(request, nodes & request.kind.preferred)
        if self._wanted:
            self._fill(request, nodes)

    def _fill(self, request: Request, nodes: int) -> None:
        state, kind = self.state, request.kind
        cursor = self._cursors.get(kind.shape.key)
        if cursor is not None and not self._closed and (cursor.among == nodes or nodes >> cursor.node.slot & 1):
            if cursor.node.free.slots(kind.shape, 1):
                self._seat(request, cursor.node, None)
            if not self._wanted:
                return
        candidates = state.ledger.free.candidates(kind.shape, nodes)
        if self.promises and (state.timeline.guarding or state.timeline.in_maintenance):
            barred = candidates & self._barred.nodes(kind, state.now_ms)
            self.met_promise |= barred != 0
            candidates ^= barred
        with_gpus = candidates & state.nodes.flagged["gpu"]
        candidates ^= with_gpus
        while self._wanted:
            candidates ^= candidates & self._closed
            node = state.ledger.free.tightest(kind.shape, candidates)
            if node is None:
                break
            if self._seat(request, node, None):
                self._cursors[kind.shape.key] = _Cursor(node, nodes)
        while self._wanted and with_gpus:
            with_gpus ^= with_gpus & self._closed
            node = packing.choose_node(state, kind, with_gpus) if with_gpus else None
            if node is None:
                break
            at_stake = kind.shape.gpu or (node.free.gpu and state.mix.worth().cpu.mean)
            if at_stake and not kind.gang and not kind.spec.same:
                # Each container changes which node is best for the next.
                if self._seat(request, node, None, 1):
                    self._wanted = 0
            else:
                self._seat(request, node, None)

    def _seat(self, request: Request, node: Node, room: Room | None, most: int = 0) -> bool:
        """Puts as many containers on the node as it takes, and closes it."""
        kind = request.kind
        if room is None:
            room = node.free
            if node.holds or node.claimed:
                room = self.room(node, request, kind.end_ms(self.state.now_ms))
                self.met_promise |= room is not node.free
                if room is not node.free and not node.holds and not room.slots(kind.shape, 1):
                    self._barred.note(kind, node, self.state.now_ms)
        count = room.slots(kind.shape, most or self._wanted)
        if self._tally is not None:
            count = self._tally.allowance(node, count)
            if count:
                self._closed |= self._tally.add(node, count)
        if count:
            self._seats.append(Seat(node, room, count))
            self._wanted -= count
        if self._wanted:
            self._closed |= 1 << node.slot
        return count > 0


def _at_most(seats: list[Seat], wanted: int) -> list[Seat]:
    for seat in seats:
        seat.count = min(seat.count, wanted)
        wanted -= seat.count
    return [seat for seat in seats if seat.count]


def spots(state: State, request: Request, seats: list[Seat]) -> list[Spot]:
    """Gives each seated container its id, index and devices. Those to be placed anew go first."""
    kind = request.kind
    found: list[Spot] = []
    again = iter(request.again.items()) if request.again else None
    next_index = request.next_index
    for seat in seats:
        node = seat.node
        near = locality(state.nodes, request, node) if request.names_places else None
        room = seat.room.copy() if kind.shape.gpu else seat.room
        for _ in range(seat.count):
            anew = None if again is None else next(again, None)
            if anew is None:
                index, attempt = next_index, request.attempt
                next_index += 1
            else:
                index, attempt = anew[0], anew[1][0]
            devices = None
            if kind.shape.gpu:
                devices = packing.choose_devices(state, kind, node, room)
                room.take(kind.shape, devices)
            found.append(Spot("c" + str(state.allocated + len(found) + 1), node.name, index, attempt, near, devices))
    return found
