"""Why a stage found no room: the constraint that was in its way, and when the reservation would fit."""

from typing import Final

from treadle.core.plan.claims import Reservation, Stage, StageBooking
from treadle.core.plan.planner import Planner
from treadle.core.plan.promises import length_ms
from treadle.core.plan.starts import over_max, size_when_empty
from treadle.core.plan.usable import constraints
from treadle.core.plan.when import When
from treadle.core.state import State
from treadle.core.values.quantities import Invalid, duration_in_words, in_words, instant_in_words
from treadle_schemas import limits
from treadle_schemas.decode import suggest

_REMOVED_BY: Final = {
    "nodes": "is among its nodes",
    "racks": "is in its racks",
    "queue": "meets the queue's where",
    "exclusive": "is free of exclusive labels that it does not ask for",
    "allow": "is on the app's allow list",
    "deny": "is outside the deny lists",
    "drain": "is in service; undrain one, or add one",
    "healthy": "is healthy and heard from",
}


def _nodes(count: int) -> str:
    return f"{count:,} node{'' if count == 1 else 's'}"


def never(state: State, reservation: Reservation, stage: Stage) -> Invalid | None:
    """What would stop the stage even if nothing were promised."""
    place, left = f"stages[{stage.index}]", state.nodes.live
    if not left:
        return Invalid(place, "no node is live; start an agent, or publish a heartbeat", "no_room")
    for field, passing in [*constraints(state, stage), ("healthy", state.nodes.ready)]:
        if not left & passing:
            among = f"none of {'the' if left == state.nodes.live else 'the remaining'} {_nodes(left.bit_count())}"
            return Invalid(f"{place}.{field}", f"{among} {_REMOVED_BY.get(field) or _meets(state, stage)}", "no_room")
        left &= passing
    _, count = size_when_empty(state, stage, left)
    if count < stage.count:
        where = "" if stage.kind.where is None else f" with `{stage.kind.where.text()[:200]}`"
        each = ", ".join([in_words(name, exact) for name, exact in stage.shape.needs])
        fault = f"even when empty, the {_nodes(left.bit_count())}{where} could hold {count:,} of {stage.count:,}"
        return Invalid(f"{place}.{'count' if count else 'resources'}", f"{fault} containers of {each}", "no_room")
    over = over_max(reservation, stage, When(0, 1), [])
    if over is None:
        return None
    queue, name = over
    fault = f"needs {in_words(name, stage.whole.get(name))}, but the max of queue {queue.path}"
    return Invalid(place, f"{fault} is {in_words(name, queue.max[name])}", "no_room")


def _meets(state: State, stage: Stage) -> str:
    where = stage.kind.where
    assert where is not None
    unknown = sorted([key for key in where.asks_for() if not state.nodes.having(key)])
    hint = f" (no node has the label {unknown[0]}; {suggest(unknown[0], state.nodes.keys())})" if unknown else ""
    return f"meets `{where.text()[:200]}`{hint}"


def _obstacle(state: State, reservation: Reservation, stage: Stage, earliest_ms: int, deadline_ms: int) -> str:
    needed_ms, left_ms = length_ms(reservation.promise), max(0, deadline_ms - earliest_ms)
    if left_ms < needed_ms:
        return (
            f"takes {duration_in_words(needed_ms)}, and only {duration_in_words(left_ms)} is left before the deadline"
        )
    window = When(earliest_ms, deadline_ms, reservation.promise.every_ms)
    over = over_max(reservation, stage, window, state.timeline.claims.meeting(window))
    if over is not None:
        queue, name = over
        return f"the max of queue {queue.path}, {in_words(name, queue.max[name])}, is promised already"
    where = "" if stage.kind.where is None else f" (`{stage.kind.where.text()[:200]}`)"
    return f"its nodes{where} are promised to other stages or reservations, or in maintenance"


def refusal(planner: Planner, earliest_ms: int, deadline_ms: int) -> Invalid:
    """For a planner that has failed in this window."""
    state, reservation, stage = planner.draft.state, planner.reservation, planner.failed
    assert stage is not None
    if reservation.promise.mode == "any":
        possible = (each for each in reservation.stages[:4] if never(state, reservation, each) is None)
        stage = next(possible, reservation.stages[0])
    hopeless = never(state, reservation, stage)
    if hopeless is not None and reservation.promise.mode != "any":
        return hopeless
    if planner.gave_up:
        return Invalid(
            "stages", "the search for room took too long; narrow the window, or split it into smaller ones", "limit"
        )
    every_ms = reservation.promise.every_ms
    horizon_ms = earliest_ms + every_ms if every_ms else state.now_ms + limits.PLAN_HORIZON_MS
    tried_ms = deadline_ms - stage.duration_ms if len(reservation.stages) == 1 else earliest_ms
    later = Planner(planner.draft, reservation, haste=4)
    found = later.plan(reservation.stages, max(earliest_ms, tried_ms), horizon_ms) if horizon_ms > deadline_ms else []
    planner.draft.undo()
    if hopeless is not None and not found:
        return hopeless
    fault = _obstacle(state, reservation, stage, earliest_ms, deadline_ms)
    return Invalid(f"stages[{stage.index}]", f"{fault}; {_advice(found)}", "no_room")


def _advice(found: list[StageBooking]) -> str:
    if not found:
        return "no later time was found either"
    start_ms = min([booking.when.start_ms for booking in found])
    end_ms = max([booking.when.end_ms for booking in found])
    deadline = instant_in_words(end_ms + 999)
    seconds = f"{start_ms / 1000:.3f}".rstrip("0").rstrip(".")
    return (
        f"the earliest that it fits is {instant_in_words(start_ms)} ({seconds}), with a deadline of {deadline} or later"
    )
