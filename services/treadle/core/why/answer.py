"""The whole answer to "why does it wait?", from the code that places. It changes nothing."""

from heapq import nsmallest
from typing import Final

from treadle.core.books.nodes import lowest
from treadle.core.folding.fold_requests import relax_due_ms
from treadle.core.policy import backfill, explain
from treadle.core.search.eligible import eligible
from treadle.core.search.place import Search
from treadle.core.state import State
from treadle.core.values.model import Node, Request
from treadle.core.values.vectors import NEVER
from treadle.core.why import remedy
from treadle_schemas.values import WaitCode
from treadle_schemas.why import Ahead, Removal, StartSource, Wait

AHEAD_SHOWN: Final = 5


def why(state: State, request: Request) -> Wait:
    """For a request with containers that wait."""
    reason = explain.reason(state, request)
    usable = _usable(state, request)
    holders = _holders(state, request, usable)
    queue = request.kind.queue
    earlier = [other for other in waiting_requests(state) if other.kind.queue is queue and other.rank < request.rank]
    earlier = [other for other in earlier if other.reason is None or other.reason.code not in ("no_node", "too_big")]
    ahead = list(dict.fromkeys(holders + nsmallest(AHEAD_SHOWN, earlier, key=_rank)))
    start_ms, source = _expected_start(state, request, reason.code, bool(holders) or _contested(state, request, usable))
    changes = remedy.changes(state, request)
    return Wait(
        code=reason.code,
        field=reason.field,
        message=reason.message,
        waiting=request.pending,
        nodes=state.nodes.live.bit_count(),
        removed=removed(state, request, empty=reason.code == "too_big"),
        ahead_count=len(set(holders + earlier)),
        ahead=[_ahead(other, other in holders) for other in ahead[:AHEAD_SHOWN]],
        expected_start=None if start_ms >= NEVER else max(start_ms, state.now_ms) / 1000,
        expected_from=None if start_ms >= NEVER else source,
        change=changes[0] if changes else None,
        other_changes=changes[1:],
    )


def _rank(request: Request) -> int:
    return request.rank


def _ahead(other: Request, holds: bool) -> Ahead:
    return Ahead(other.app.name, other.id, other.kind.queue.path, other.kind.priority, other.pending, holds)


def waiting_requests(state: State) -> list[Request]:
    """In no order."""
    found = [request for lane in state.waits.lanes.values() for request in lane.members.items.values()]
    return found + [each for queue in state.waits.queues for each in queue.ready.items.values() if each.lane is None]


def removed(state: State, request: Request, empty: bool = False) -> list[Removal]:
    """What each constraint removes, and then each resource: from the free room or, if `empty`, from all of it."""
    found = [
        Removal(field, count, explain.fault(state, request, field, count))
        for field, count in explain.removals(state, request)
    ]
    lacking, _ = explain.shortfalls(state, request, empty)
    return found + [Removal(f"resources.{name}", count, lack) for name, count, lack in lacking]


def _usable(state: State, request: Request) -> int:
    return state.ledger.empty.candidates(request.kind.shape, eligible(state, request, request.level))


def _holders(state: State, request: Request, usable: int) -> list[Request]:
    search = remedy.cautious_search(state, request)
    held = [node for node in state.nodes.by_name.values() if node.holds and usable >> node.slot & 1]
    return sorted({hold.request for node in held for hold in search.binding(node, request)}, key=_rank)


def _contested(state: State, request: Request, usable: int) -> bool:
    return remedy.rival(state, request, usable) is not None


def nodes_to_watch(state: State, request: Request) -> list[Node]:
    """The nodes whose containers bear on when the request starts."""
    usable = _usable(state, request)
    return backfill.sample(state, request, usable, state.nodes.at(lowest(usable))) if usable else []


def _expected_start(state: State, request: Request, code: WaitCode, behind: bool) -> tuple[int, StartSource]:
    hold, kind = request.hold, request.kind
    if code == "window":
        return state.timeline.opens_ms(request, state.now_ms), "reservation"
    if hold is not None and hold.firm:
        return hold.start_ms, "preemption"
    if code == "locality":
        for level in range(request.level + 1, kind.last_level + 1):
            if remedy.Trial(state, request).seats(eligible(state, request, level), kind.shape):
                later = (level - request.level - 1) * state.settings.locality_wait_ms
                return relax_due_ms(state, request) + later, "locality_wait"
    if code == "quota" and len(request.containers) >= kind.max_running:
        return min([container.gone_ms() for container in request.containers.values()]), "max_runtime"
    if code not in ("capacity", "promised", "locality"):
        return NEVER, "hold"
    # Behind another request, the room that frees first is that one's, and nobody knows for how long.
    if behind and hold is None:
        return NEVER, "hold"
    # A hold's own time is renewed only when somebody is about to pass it, so it is worked out afresh.
    nodes = nodes_to_watch(state, request)
    _, start_ms = backfill.soonest(state, Search(state), request, nodes, request.needed())
    return start_ms or NEVER, "max_runtime" if hold is None else "hold"
