"""Why a request waits: a code, the words for it, and the events that could change it."""

from typing import Final

from treadle.core.books import waits
from treadle.core.books.nodes import lowest
from treadle.core.books.queues import quota
from treadle.core.folding.fold_requests import relax_due_ms
from treadle.core.search.eligible import constraints, eligible
from treadle.core.search.place import Search
from treadle.core.search.tally import Assembly
from treadle.core.state import State
from treadle.core.values.model import Node, Reason, Request
from treadle.core.values.quantities import duration_in_words, in_words
from treadle.core.values.vectors import NEVER
from treadle_schemas.decode import suggest
from treadle_schemas.values import Affinity

FEW_NODES: Final = 16

_FAULTS: Final = {
    "nodes": "{is} not among its nodes",
    "racks": "{is} not in its racks",
    "exclusive": "{is} kept by an exclusive label",
    "command": "run{s} no commands",
    "allow": "{is} not on the app's allow list",
    "deny": "{is} denied",
    "healthy": "{is} unhealthy",
    "heartbeat": "{is} silent",
    "running": "still run{s} a released container",
    "drain": "{is} draining",
}


def removals(state: State, request: Request) -> list[tuple[str, int]]:
    """The field of each constraint that removes live nodes, in turn, and how many; with all levels of locality open."""
    left = state.nodes.live
    found = []
    for field, passing in constraints(state, request, request.kind.last_level):
        removed = left.bit_count() - (left & passing).bit_count()
        left &= passing
        if removed:
            found.append((field, removed))
    return found


class Diagnosis:
    """A reason without its words. `capacity` stands for `promised` too; telling them apart takes a search."""

    def __init__(self, reason: Reason, on: list[str]) -> None:
        self.reason = reason
        self.on = tuple(dict.fromkeys(on))


def diagnose(state: State, request: Request) -> Diagnosis:
    kind = request.kind
    if state.paused:
        return Diagnosis(Reason("paused"), [])
    if request.blockers:
        return Diagnosis(Reason("dependency", "after"), [])
    if kind.draws and state.timeline.shut(request, state.now_ms) is not None:
        return Diagnosis(Reason("window", "reservation"), [waits.PLAN + kind.draws_on])
    on = [waits.PLAN + kind.draws_on] if kind.draws else []
    if kind.social:
        on += sorted({waits.APP + (other.app or "") for other in (kind.spec.near, kind.spec.avoid) if other})
    widest = eligible(state, request, kind.last_level)
    witness = state.ledger.empty.tightest(kind.shape, state.ledger.empty.candidates(kind.shape, widest))
    if witness is None or (request.needed() > 1 and _most_when_empty(state, request, widest) < request.needed()):
        pinned = _pinned(request, kind.last_level) and not kind.social
        on += [waits.NODE + name for name in request.nodes] if pinned else [waits.NODES]
        if widest:
            return Diagnosis(Reason("too_big", "resources" if witness is None else "count"), on)
        removed = removals(state, request)
        return Diagnosis(Reason("no_node", removed[-1][0] if removed else None), on)
    # While the witness stays as it is, the request could run; other changes matter only through the room they bring.
    on.append(waits.NODES if request.needed() > 1 or kind.social or kind.queue.relative else waits.NODE + witness.name)
    if kind.last_level and request.nodes:  # a named node may turn up in another rack
        on += [waits.NODE + name for name in request.nodes] if len(request.nodes) <= FEW_NODES else [waits.NODES]
    state.queues.refresh()
    limit = quota(request)
    served = request.firm_size() >= request.pending
    if limit.count < request.needed():
        if limit.field == "max":
            on.append(waits.QUOTA)
            if not served and (kind.queue.rules.preempt or kind.queue.guaranteed):
                on.append(waits.FIRST)
        elif limit.field == "user_max":
            on.append(waits.USER)
        return Diagnosis(Reason("quota", limit.field), on)
    pinned = _pinned(request, request.level) and not served
    on += [waits.ROOM_ON + name for name in request.nodes] if pinned else [waits.ROOM]
    if not served:
        on.append(waits.FIRST)
    relaxing = relax_due_ms(state, request) != NEVER and widest != eligible(state, request, request.level)
    return Diagnosis(Reason("locality", "relax") if relaxing else Reason("capacity", "resources"), on)


def _pinned(request: Request, level: int) -> bool:
    return not level and not request.racks and 0 < len(request.nodes) <= FEW_NODES


def _most_when_empty(state: State, request: Request, nodes: int) -> int:
    shape = request.kind.shape
    nodes = state.ledger.empty.candidates(shape, nodes)
    if not request.kind.social:
        sure = nodes
        for name, exact in shape.needs:
            sure = state.ledger.empty.having(name, exact, sure)
        if sure.bit_count() >= request.pending:
            return request.pending
    assembly = Assembly(state, request, request.pending)
    while nodes:
        node: Node = state.nodes.at(lowest(nodes))
        nodes ^= 1 << node.slot
        if assembly.offer(node, node.total.slots(shape, request.pending)):
            break
    return assembly.best.size


def cause(state: State, request: Request) -> Reason:
    """The reason, without its words."""
    found = diagnose(state, request).reason
    if found.code == "capacity" and finds_free_room(state, request):
        found.code = "promised"
    return found


def finds_free_room(state: State, request: Request) -> bool:
    """Whether the request could start if nothing were held or reserved."""
    if not state.ledger.spare.holds(request.kind.shape, request.needed()):
        return False
    return bool(Search(state, promises=False).find(request, request.needed()))


def reason(state: State, request: Request) -> Reason:
    """Why a waiting request cannot start now."""
    found = cause(state, request)
    found.message = words(state, request, found)
    return found


def words(state: State, request: Request, found: Reason) -> str:
    code = found.code
    if code == "paused":
        return "the scheduler is paused; it starts after resume"
    if code == "window":
        return state.timeline.shut(request, state.now_ms) or ""
    if code == "dependency":
        ties = request.accepted.ties
        names = [f"{o.app}/{o.id}" for o in (ties.after if ties else ()) if state.request(o.app or "", o.id)]
        return "waits for " + ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
    if code == "quota":
        return _quota_words(request)
    if code == "locality":
        wait = duration_in_words(state.settings.locality_wait_ms)
        widens = "their racks open" if request.kind.last_level == 1 else "the search widens, one step at a time,"
        return f"no room at the places that it names; {widens} after locality_wait ({wait})"
    if code == "promised":
        return "the free room is held for an earlier request, or reserved"
    return _count_words(state, request, code == "capacity")


def _quota_words(request: Request) -> str:
    limit = quota(request)
    if limit.field == "max_running":
        return f"its max_running is {request.kind.max_running:,}, and {len(request.containers):,} run"
    queue, name = limit.queue, limit.resource
    cap = queue.max[name] if limit.field == "max" else queue.user_max[name]
    who = f"queue {queue.path}" if limit.field == "max" else f"user {request.kind.user} in queue {queue.path}"
    needs = request.kind.shape.get(name) * request.needed()
    ending = "more than that" if needs > cap else "more than is left"
    return f"{who} may use {in_words(name, cap)}, and it needs {in_words(name, needs)}, {ending}"


def _count_words(state: State, request: Request, now: bool) -> str:
    """As in "0 of 1,213 nodes: 904 fail `gpu.model = A100`, 309 lack 8 GPUs"."""
    live = state.nodes.live.bit_count()
    if not live:
        return "no node is live; start an agent, or publish a heartbeat"
    parts = [f"{count:,} {fault(state, request, field, count)}" for field, count in removals(state, request)]
    lacking, left = shortfalls(state, request, empty=not now)
    parts += [f"{count:,} {lack}" for _, count, lack in lacking]
    text = (
        f"{left.bit_count():,} of {live:,} node{'' if live == 1 else 's'}" + (": " if parts else "") + ", ".join(parts)
    )
    if left and request.kind.gang:
        text += f"; the gang needs room for {request.pending:,} containers at once"
    if not now and (lacking or left):
        text += ", even when empty"
    return text


def shortfalls(state: State, request: Request, empty: bool) -> tuple[list[tuple[str, int, str]], int]:
    """Each resource that eligible nodes lack, in turn, with how many do and the words; and the nodes that are left.

    It goes by their free room or, if `empty`, by all of it.
    """
    index = state.ledger.empty if empty else state.ledger.free
    left = eligible(state, request, request.kind.last_level)
    found = []
    for name, exact in sorted(request.kind.shape.needs, key=_scarce_first):
        before = left.bit_count()
        left = index.having(name, exact, left)
        if count := before - left.bit_count():
            found.append((name, count, f"lack{'s' if count == 1 else ''} {in_words(name, exact)}"))
    return found, left


def _scarce_first(need: tuple[str, int]) -> bool:
    return need[0] == "cpu" or need[0] == "memory"


def fault(state: State, request: Request, field: str, count: int) -> str:
    verb = {"is": "is" if count == 1 else "are", "s": "s" if count == 1 else ""}
    spec = request.kind.spec
    if field in _FAULTS:
        return _FAULTS[field].format(**verb)
    if field == "near" and spec.near is not None:
        return f"{verb['is']} not near {_company(spec.near)}"
    if field == "avoid" and spec.avoid is not None:
        return f"{verb['is']} too near {_company(spec.avoid)}"
    if field == "same":
        return f"lack{verb['s']} the same {spec.same}"
    if field == "spread" and spec.spread is not None:
        return f"would break its spread of {spec.spread.max:,} for each {spec.spread.by}"
    wheres = {"where": [request.kind.where], "driver_where": [state.settings.driver_where]}
    exprs = [where for where in wheres.get(field) or request.kind.queue.rules.where if where is not None]
    text = " & ".join([where.text(int(len(exprs) > 1)) for where in exprs])
    whose = {"where": "", "driver_where": "driver_where ", "queue": "the queue's "}[field]
    hint = ""
    if count == state.nodes.live.bit_count():
        unknown = sorted([key for where in exprs for key in where.asks_for() if not state.nodes.having(key)])
        if unknown:
            hint = f" (no node has the label {unknown[0]}; {suggest(unknown[0], state.nodes.keys())})"
    return f"fail{verb['s']} {whose}`{text if len(text) <= 200 else text[:200] + '…'}`{hint}"


def _company(affinity: Affinity) -> str:
    return f"{affinity.app}{'' if affinity.id is None else '/' + affinity.id} by {affinity.by}"
