"""Sends `waiting` when placing is over, to each request whose reason has changed."""

from typing import Final

from treadle.core.books.waits import FEW_LANES
from treadle.core.policy import explain
from treadle.core.run import Run
from treadle.core.values.model import Lane, Reason, Request
from treadle_schemas import facts

FEW: Final = 8
"""In a long line, `capacity` and `promised` alternate with every release; only so many at its front hear of that."""
_FOR_ROOM: Final = ("capacity", "promised")


def _same(told: Reason | None, found: Reason) -> bool:
    return told is not None and told.code == found.code and told.field == found.field


def _alike(told: Reason | None, found: Reason) -> bool:
    return _same(told, found) or (told is not None and told.code in _FOR_ROOM and found.code in _FOR_ROOM)


def tell(run: Run, tried: list[Request]) -> None:
    """`tried` are the requests whose reason may have changed in this call."""
    state = run.state
    lanes: dict[Lane, list[Request]] = {}
    for request in tried:
        if request.lane is not None:
            lanes.setdefault(request.lane, []).append(request)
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


def overtaken(run: Run, tried: list[Request]) -> list[Request]:
    """The parked requests for which what has just been placed may have used up the quota, the company or the room.

    In a long backlog only those that were `tried` are looked at, and the others at their next try.
    """
    state = run.state
    lanes = list(state.waits.lanes.values()) if len(state.waits.lanes) <= FEW_LANES else [each.lane for each in tried]
    heads = {lane.head.number: lane.head for lane in lanes if lane is not None and not lane.awake}
    found = []
    for number in sorted(heads):
        head = heads[number]
        if head.kind.bounded():
            diagnosis = explain.diagnose(state, head)
            if diagnosis.reason.code not in ("capacity", "locality"):
                if head.lane is not None and head.lane.on != diagnosis.on:
                    run.emit(facts.Parked(head.app.name, head.id, diagnosis.on))
                found.append(head)
                continue
        if head.reason is not None and head.reason.code == "promised" and not explain.finds_free_room(state, head):
            found.append(head)
    return found
