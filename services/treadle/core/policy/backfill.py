"""Holds: the first request of a queue that finds no room keeps room as it frees, and others fill in around it.

A hold stands where the request could start soonest, going by `max_runtime`. Where nobody can tell, it stands on the
nodes that lack the least; and as some containers never end, it spreads slowly to nodes on which others do.
"""

from itertools import islice
from typing import Final

from treadle.core.books.queues import quota
from treadle.core.run import Run
from treadle.core.search.outlook import openings
from treadle.core.search.place import Search
from treadle.core.search.tally import Assembly, Tally
from treadle.core.state import State
from treadle.core.values.model import Hold, Node, Request
from treadle.core.values.vectors import NEVER
from treadle_schemas import facts

CONTAINERS_HELD: Final = 4
"""For a request that is no gang."""
SMALL_CLUSTER: Final = 256
FEW_NODES: Final = 32
"""Up to so many nodes are all compared for a hold: the first number for a gang, the second for other work."""
SAMPLE: Final = 4
SPREAD_AFTER_MS: Final = 600_000
SPREAD_NODES: Final = 8


def hold_for(run: Run, search: Search, request: Request, nodes: int, wanted_by_others: Node) -> None:
    """Makes or renews the request's hold on its eligible `nodes`, as a later request is about to take one of them."""
    state, old = run.state, request.hold
    if old is not None and old.firm:
        return
    allowed = quota(request).count
    wanted = request.pending if request.kind.gang else min(request.pending, allowed, CONTAINERS_HELD)
    held: dict[Node, int] = {}
    start_ms = NEVER
    if allowed >= request.needed():
        kept = old if old is not None and _still_open_ended(old, nodes, wanted) else None
        if kept is None or (state.timers.any_set() and nodes.bit_count() <= SMALL_CLUSTER):
            likely = sample(state, request, nodes, wanted_by_others)
            held, start_ms = soonest(state, search, request, likely, wanted)
            if not held and len(likely) < nodes.bit_count():
                held, start_ms = soonest(state, search, request, state.nodes.each(nodes), wanted)
        if kept is not None and start_ms == NEVER:
            if run.now_ms - kept.since_ms < SPREAD_AFTER_MS or wanted_by_others in kept.nodes:
                return
            held = _spread(kept, wanted, wanted_by_others)
    if (held, start_ms) != (({}, NEVER) if old is None else (old.nodes, old.start_ms)):
        names = {node.name: count for node, count in held.items()}
        run.emit(facts.Held(request.app.name, request.id, names, None if start_ms == NEVER else start_ms))


def _still_open_ended(hold: Hold, nodes: int, wanted: int) -> bool:
    if hold.start_ms != NEVER or hold.size < (wanted if hold.request.kind.gang else wanted // 2):
        return False
    unknown = False
    for node, count in hold.nodes.items():
        times = openings(node, hold.request.kind.shape, count)
        if len(times) < count or not nodes >> node.slot & 1:
            return False
        unknown |= times[-1] >= NEVER
    # With all its room free, something else is in the way; holding on to it would help nobody.
    return unknown


def _spread(hold: Hold, wanted: int, node: Node) -> dict[Node, int]:
    held = dict(hold.nodes)
    slots = node.total.slots(hold.request.kind.shape, hold.request.needed())
    if slots:
        if len(held) >= wanted + SPREAD_NODES:
            del held[next(iter(held))]
        held[node] = slots
    return held


def sample(state: State, request: Request, nodes: int, wanted_by_others: Node) -> list[Node]:
    """All the nodes or, of many, those that are likely to have room soonest."""
    if nodes.bit_count() <= (SMALL_CLUSTER if request.kind.gang else FEW_NODES):
        return state.nodes.each(nodes)
    likely = [wanted_by_others]
    if request.hold is not None:
        likely.extend(request.hold.nodes)
    if request.hold is None or request.kind.gang:
        count = SAMPLE + request.needed()
        likely.extend(state.ledger.free.roomiest(request.kind.shape, nodes, count))
        likely.extend([container.node for container in islice(state.timers.endings.ascending(), 2 * count)])
    return [node for node in dict.fromkeys(likely) if nodes >> node.slot & 1]


def soonest(
    state: State, search: Search, request: Request, nodes: list[Node], wanted: int
) -> tuple[dict[Node, int], int]:
    kind = request.kind
    slots: list[tuple[int, int]] = []
    for node in nodes:
        if node.claimed:
            everything = set(node.containers.values())
            room = state.timeline.spare(node, node.total, request, kind.end_ms(state.now_ms), state.now_ms, everything)
            if not room.slots(kind.shape, 1):
                continue
        for time_ms in openings(node, kind.shape, wanted, search.binding(node, request) if node.holds else None):
            slots.append((time_ms, node.slot))
    slots.sort()
    first, used = _assemble(state, request, slots, wanted)
    if not kind.gang:
        return first.nodes, min(NEVER, slots[0][0]) if slots else NEVER
    if first.size < wanted:
        return {}, NEVER
    start_ms = slots[used - 1][0]
    if start_ms >= NEVER:
        return first.nodes, NEVER
    # Any room that is free by then will do, so hold what frees last and leave what is free now to others.
    last, _ = _assemble(state, request, [slot for slot in reversed(slots) if slot[0] <= start_ms], wanted)
    return (last if last.size == wanted else first).nodes, start_ms


def _assemble(state: State, request: Request, slots: list[tuple[int, int]], wanted: int) -> tuple[Tally, int]:
    """The first slots that can stand together, and how many had to be looked at."""
    assembly = Assembly(state, request, wanted)
    used = 0
    for _, slot in slots:
        used += 1
        if assembly.offer(state.nodes.at(slot), 1):
            break
    return assembly.best, used
