"""Sends `waiting` when placing is over, to each request whose reason has changed."""

from typing import Final

from treadle.core import explain
from treadle.core.model import Lane, Reason, Request
from treadle.core.queues import quota
from treadle.core.run import Run
from treadle_schemas import facts

FEW: Final = 8
"""In a long line, `capacity` and `promised` alternate with every release; only so many at its front hear of that."""
FEW_LANES: Final = 32


def _same(told: Reason | None, found: Reason) -> bool:
    return told is not None and told.code == found.code and told.field == found.field


def _alike(told: Reason | None, found: Reason) -> bool:
    return _same(told, found) or (told is not None and told.field == found.field == "resources" and _room(told, found))


def _room(told: Reason, found: Reason) -> bool:
    return told.code != "too_big" and found.code != "too_big"


def tell(run: Run, tried: list[Request], placed: bool) -> None:
    """`tried` are the requests that failed in this call. If any were `placed`, other reasons may have changed too."""
    state = run.state
    lanes: dict[Lane, list[Request]] = {}
    for request in tried:
        if request.lane is not None:
            lanes.setdefault(request.lane, []).append(request)
    if placed and len(state.waits.lanes) <= FEW_LANES:
        stale = [(lane.head.number, lane) for lane in state.waits.lanes.values() if _overtaken(run, lane)]
        for _, lane in sorted(stale):
            lanes.setdefault(lane, [])
    for lane, requests in lanes.items():
        found = explain.cause(state, lane.head)
        changed = {request: None for request in requests if not _same(request.reason, found)}
        for position, member in enumerate(lane.members.ascending()):
            if position >= FEW and member not in changed and _alike(member.reason, found):
                break
            if not _same(member.reason, found):
                changed[member] = None
        if changed:
            message = explain.words(state, lane.head, found)
            run.emit(facts.Waiting([(each.app.name, each.id) for each in changed], found.code, message, found.field))


def _overtaken(run: Run, lane: Lane) -> bool:
    head = lane.head
    told = head.reason
    if lane.awake or told is None or (told.code != "promised" and told.code != "capacity"):
        return False
    if (head.kind.queue.limited or head.kind.spec.max_running) and quota(head).count < head.needed():
        return True
    return head.kind.social or (told.code == "promised" and not explain.finds_free_room(run.state, head))
