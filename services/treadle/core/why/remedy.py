"""What would let a waiting request start now. Each change is tried against the free room before it is offered."""

from typing import Final

from treadle.core.books.nodes import set_of
from treadle.core.books.queues import quota
from treadle.core.search.eligible import constraints, eligible, meeting
from treadle.core.search.outlook import start_on
from treadle.core.search.place import Search
from treadle.core.search.tally import Assembly
from treadle.core.state import State
from treadle.core.values.model import Node, Queue, Request
from treadle.core.values.quantities import MILLI, duration_in_words, in_words
from treadle.core.values.vectors import NEVER, Shape
from treadle_schemas.terms import Amounts
from treadle_schemas.why import Change

NODES_TRIED: Final = 64
"""Where each node takes a trial of its own, so many are tried."""

# How large a change counts as. Asking for less counts as the part that is given up, and so lies between 0 and 1.
_SMALL: Final = 0.2
_MEDIUM: Final = 0.4
_LARGE: Final = 0.6

_OF_THE_NODE: Final = ("healthy", "heartbeat", "running", "drain")
_WITHOUT: Final = {
    "nodes": 'set relax = "any"',
    "racks": 'set relax = "any"',
    "where": "leave out where",
    "queue": "use a queue without this one's where",
    "driver_where": "lift driver_where",
    "exclusive": "ask in where for the exclusive label of {node}",
    "command": "start the agent of {node} with --run",
    "allow": "add {node} to the app's allow list",
    "deny": "take {node} off the deny list",
    "near": "leave out near",
    "avoid": "leave out avoid",
    "same": "leave out same",
    "spread": "leave out spread",
    "healthy": "get {node} healthy",
    "heartbeat": "get {node} heard again",
    "running": "end the released container on {node}",
    "drain": "undrain {node}",
}


class _Option:
    """A change, and the nodes on which the request would then start."""

    def __init__(self, size: float, field: str, words: str, nodes: list[Node], shape: Shape | None = None) -> None:
        self.shape = shape
        self.size = size
        self.steps = [(field, words)] if field else []
        self.nodes = nodes


def cautious_search(state: State, request: Request) -> Search:
    """A search that respects every hold but those of later requests in the request's own queue."""
    search = Search(state)
    for queue in state.waits.queues:
        if queue.hold is not None and (queue is not request.kind.queue or queue.hold.request.rank < request.rank):
            search.passed.add(queue.hold.request)
    return search


def rival(state: State, request: Request, nodes: int) -> Request | None:
    """The first request before this one in its queue, if it lacks room and could use some of these nodes."""
    lane = request.kind.queue.blocked.first()
    if lane is None or lane.rank >= request.rank:
        return None
    first = lane.head
    # A node that is made ready for the one is ready for the other too.
    its_own = [each for each in constraints(state, first, first.level) if each[0] not in _OF_THE_NODE]
    return first if state.ledger.empty.candidates(first.kind.shape, meeting(nodes, its_own)) else None


class Trial:
    """Looks for room as if the request were a little different and, if `empty`, as if nothing ran."""

    def __init__(self, state: State, request: Request, empty: bool = False) -> None:
        self.index = state.ledger.empty if empty else state.ledger.free
        self.state = state
        self.request = request
        self.search = cautious_search(state, request)
        self.end_ms = request.kind.end_ms(state.now_ms)

    def assemble(self, nodes: int, shape: Shape, loose: bool = False) -> dict[Node, int]:
        """As many as fit of the containers that must start together. If `loose`, `same` and `spread` don't count."""
        needed = self.request.needed()
        assembly = Assembly(self.state, self.request, needed)
        seats: dict[Node, int] = {}
        found = 0
        for node in self.state.nodes.each(self.index.candidates(shape, nodes)):
            room = node.total if self.index.empty else self.search.room(node, self.request, self.end_ms)
            slots = room.slots(shape, needed - found)
            if loose and slots:
                seats[node] = slots
                found += slots
            if found == needed or (slots and not loose and assembly.offer(node, slots)):
                break
        return seats if loose else assembly.best.nodes

    def seats(self, nodes: int, shape: Shape, loose: bool = False) -> list[Node]:
        """The nodes on which it would start, or none."""
        seats = self.assemble(nodes, shape, loose)
        return list(seats) if sum(seats.values()) == self.request.needed() else []


def changes(state: State, request: Request) -> list[Change]:
    """The smallest first. Each is enough by itself."""
    steps = _gates(state, request) + _limits(state, request)
    trial = Trial(state, request)
    nodes = eligible(state, request, request.level)
    if seats := trial.seats(nodes, request.kind.shape):
        options = [_Option(0, "", "", seats)]
    else:
        options = _passing(trial, nodes) + _loosening(trial) + _shrinking(trial, nodes)
    if not options:
        options = _with_more_room(Trial(state, request, empty=True), nodes)
    for option in options:
        first = rival(state, request, set_of([node.slot for node in option.nodes]))
        if first is not None and (first.hold is None or first.hold.nodes.keys().isdisjoint(option.nodes)):
            option.size += _MEDIUM
            option.steps.append(_outrank(first))
    ranked = sorted([(option.size, position) for position, option in enumerate(options)])
    ways = [steps + options[position].steps for _, position in ranked]
    return [Change([field for field, _ in way], ", and ".join([words for _, words in way])) for way in ways if way]


def _outrank(first: Request) -> tuple[str, str]:
    return "priority", f"set priority = {first.kind.priority + 1}, to go before {first.app.name}/{first.id}"


def _gates(state: State, request: Request) -> list[tuple[str, str]]:
    steps = [("paused", "resume the scheduler")] if state.paused else []
    if request.blockers:
        steps.append(("after", "leave out after"))
    if request.kind.draws and state.timeline.shut(request, state.now_ms) is not None:
        steps.append(("reservation", "leave out reservation"))
    return steps


def _limits(state: State, request: Request) -> list[tuple[str, str]]:
    """Raises each limit that binds until `quota` is content, and then puts them all back."""
    state.queues.refresh()
    kind, needed = request.kind, request.needed()
    saved: list[tuple[Queue, dict[str, int], dict[str, int]]] = [(q, q.max, q.user_max) for q in kind.queue.chain]
    max_running = kind.max_running
    steps = []
    while (limit := quota(request)).count < needed:
        queue, name = limit.queue, limit.resource
        if limit.field == "max_running":
            kind.max_running = len(request.containers) + needed
            steps.append((limit.field, f"raise max_running to {kind.max_running:,}"))
            continue
        cap = kind.shape.get(name) * needed
        if limit.field == "max":
            cap += queue.used.get(name) + queue.awaited.get(name)
            queue.max = {**queue.max, name: cap}
        else:
            cap += queue.users[kind.user].get(name) if kind.user in queue.users else 0
            queue.user_max = {**queue.user_max, name: cap}
        steps.append((limit.field, f"raise {limit.field} of queue {queue.path} to {in_words(name, cap)}"))
    kind.max_running = max_running
    for queue, most, user_most in saved:
        queue.max, queue.user_max = most, user_most
    return steps


def _passing(trial: Trial, nodes: int) -> list[_Option]:
    """Ways to room that is free, but kept for another."""
    state, request, shape = trial.state, trial.request, trial.request.kind.shape
    options = []
    held = [node for node in state.nodes.each(state.ledger.free.candidates(shape, nodes)) if node.holds]
    starts = {start_on(hold, node) for node in held[:NODES_TRIED] for hold in node.holds if not hold.firm}
    brief = Trial(state, request)
    for end_ms in sorted([start for start in starts if state.now_ms + 1000 <= start < NEVER], reverse=True):
        brief.end_ms = end_ms
        if seats := brief.seats(nodes, shape):
            length = duration_in_words((end_ms - state.now_ms) // 1000 * 1000)
            options.append(_Option(_SMALL, "max_runtime", f"set max_runtime under {length}, to backfill", seats))
            break
    hold = request.kind.queue.hold
    if hold is not None and hold.request in trial.search.passed:
        urgent = Trial(state, request)
        urgent.search.passed.discard(hold.request)
        if urgent.seats(nodes, shape):
            field, words = _outrank(hold.request)
            options.append(_Option(_MEDIUM, field, words, []))
    return options


def _loosening(trial: Trial) -> list[_Option]:
    """Without one constraint, or one term of `where`."""
    state, request, shape = trial.state, trial.request, trial.request.kind.shape
    found = constraints(state, request, request.level)
    options = []
    for field in dict.fromkeys([field for field, _ in found]):
        others = meeting(state.nodes.live, [constraint for constraint in found if constraint[0] != field])
        seats = trial.seats(others, shape, field == "same" or field == "spread")
        if not seats:
            continue
        where = request.kind.where
        terms = where.parts if field == "where" and where is not None and where.op == "&" else []
        narrower = []
        for term in terms[:NODES_TRIED]:
            rest = meeting(others, [(field, state.nodes.matching(other)) for other in terms if other is not term])
            if some := trial.seats(rest, shape):
                narrower.append(_Option(_SMALL, field, f"take `{term.text()}` out of where", some))
        failing = meeting(-1, [constraint for constraint in found if constraint[0] == field])
        words = _WITHOUT.get(field, f"leave out {field}").format(
            node=_names([n for n in seats if ~failing >> n.slot & 1])
        )
        size = _SMALL if field in ("nodes", "racks", "drain") else _LARGE
        options += narrower or [_Option(size, "relax" if field in ("nodes", "racks") else field, words, seats)]
    return options


def _names(nodes: list[Node]) -> str:
    return ", ".join([node.name for node in nodes[:3]]) + (f" and {len(nodes) - 3:,} more" if len(nodes) > 3 else "")


def _shrinking(trial: Trial, nodes: int) -> list[_Option]:
    """The most of each resource that would fit, with the others as they are; or a smaller gang."""
    request, shape = trial.request, trial.request.kind.shape
    options = []
    for name, exact in shape.needs:
        unit = {"cpu": 100, "memory": 1 << 26, "gpu": MILLI if exact > MILLI else 50}.get(name, 1)
        low, high = 0, (exact - 1) // unit
        seats: list[Node] = []
        while low < high:
            middle = (low + high + 1) // 2
            if found := trial.seats(nodes, _with(shape, name, middle * unit)):
                low, seats = middle, found
            else:
                high = middle - 1
        if seats:
            words = f"ask for {in_words(name, low * unit)}"
            options.append(
                _Option(1 - low * unit / exact, f"resources.{name}", words, seats, _with(shape, name, low * unit))
            )
    if request.kind.gang:
        fitting = trial.assemble(nodes, shape)
        if count := sum(fitting.values()):
            options.append(_Option(1 - count / request.pending, "count", f"set count = {count:,}", list(fitting)))
    return options


def _with(shape: Shape, name: str, exact: int) -> Shape:
    return Shape(tuple([(each, exact if each == name else amount) for each, amount in shape.needs]))


def _with_more_room(empty: Trial, nodes: int) -> list[_Option]:
    """No change of the request is enough by itself: containers must end too, or nodes be added."""
    state, request, shape = empty.state, empty.request, empty.request.kind.shape
    if seats := empty.seats(nodes, shape):
        if request.needed() == 1:
            near = state.ledger.free.roomiest(shape, empty.index.candidates(shape, nodes), NODES_TRIED) + seats
            seats = [state.nodes.at(min([(n.free.lacks(shape), n.slot) for n in near if n.total.slots(shape, 1)])[1])]
        options = [_Option(0, "", "", seats)]
    else:
        options = _loosening(empty) + _shrinking(empty, nodes)
    for option in options:
        option.steps.append(("room", _to_free(request, option.shape or shape, option.nodes)))
    room = f"a node with {_amounts(shape.needs)}"
    if request.needed() > 1:
        room = f"nodes for {request.needed():,} times {_amounts(shape.needs)}"
    return [*options, _Option(1, "room", f"add {room}, within its constraints", [])]


def _to_free(request: Request, shape: Shape, nodes: list[Node]) -> str:
    short = tuple([(name, exact - nodes[0].free.usable(name)) for name, exact in shape.needs])
    if request.needed() > 1 or max([exact for _, exact in short]) <= 0:
        return f"free the room that is taken or promised on {_names(nodes)}"
    return f"free {_amounts(short)} on {nodes[0].name}"


def _amounts(amounts: Amounts) -> str:
    return " and ".join([in_words(name, exact) for name, exact in amounts if exact > 0])
