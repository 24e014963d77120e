"""A `reserve` message, checked and normalised, so that two with the same meaning are equal."""

from treadle.core.policy import specs
from treadle.core.values.expr import spelled
from treadle.core.values.quantities import (
    Invalid,
    container_amounts,
    duration_in_words,
    duration_ms,
    instant_in_words,
    instant_ms,
)
from treadle_schemas import inputs, limits
from treadle_schemas.plan import Promise, StageSpec
from treadle_schemas.values import Places


def _stage(written: inputs.Stage, field: str) -> StageSpec:
    length_ms = duration_ms(written.duration, f"{field}.duration")
    if not length_ms:
        raise Invalid(f"{field}.duration", "must be longer than 0")
    places = specs.places(Places(written.nodes or (), written.racks or ()))
    if places is None and (written.nodes is not None or written.racks is not None):
        raise Invalid(
            f"{field}.{'racks' if written.nodes is None else 'nodes'}", "is empty; name some, or leave it out"
        )
    resources = container_amounts(written.resources, f"{field}.resources")
    where = spelled(written.where, f"{field}.where")
    return StageSpec(resources, written.count, length_ms, where, places, specs.places(written.deny))


def normalised(message: inputs.Reserve, now_ms: int) -> Promise:
    """Raises `Invalid` for all that is wrong whatever the time and the cluster's state."""
    if len(message.stages) > limits.STAGES:
        raise Invalid("stages", f"a reservation has at most {limits.STAGES} stages; split it", "limit")
    if sum([stage.count for stage in message.stages]) > limits.RESERVED_CONTAINERS:
        fault = f"a reservation has at most {limits.RESERVED_CONTAINERS:,} containers; ask for fewer and larger ones"
        raise Invalid("stages", fault, "limit")
    stages = tuple([_stage(stage, f"stages[{index}]") for index, stage in enumerate(message.stages)])
    earliest_ms = now_ms if message.earliest is None else instant_ms(message.earliest, now_ms, "earliest")
    deadline_ms = None if message.deadline is None else instant_ms(message.deadline, now_ms, "deadline")
    every_ms = 0 if message.every is None else duration_ms(message.every, "every")
    if message.every is not None and every_ms < limits.SHORTEST_PERIOD_MS:
        shortest = duration_in_words(limits.SHORTEST_PERIOD_MS)
        raise Invalid("every", f"must be at least {shortest}; leave it out for a single window")
    users = specs.names(message.users)
    return Promise(stages, message.mode, earliest_ms, deadline_ms, every_ms, message.queue, users)


def length_ms(promise: Promise) -> int:
    """The shortest window that could hold the stages."""
    lengths = [stage.duration_ms for stage in promise.stages]
    return max(lengths) if promise.mode == "all" else min(lengths) if promise.mode == "any" else sum(lengths)


def check_horizon(end_ms: int, now_ms: int, field: str) -> None:
    if end_ms > now_ms + limits.PLAN_HORIZON_MS:
        horizon = (
            f"{limits.PLAN_HORIZON_MS // 86_400_000:,} days, to {instant_in_words(now_ms + limits.PLAN_HORIZON_MS)}"
        )
        raise Invalid(field, f"the plan looks ahead {horizon}, and this would end later; check its unit", "limit")


def check_times(promise: Promise, now_ms: int) -> None:
    earliest_ms, deadline_ms, every_ms = promise.earliest_ms, promise.deadline_ms, promise.every_ms
    if deadline_ms is not None and deadline_ms <= earliest_ms:
        raise Invalid("deadline", f"is not after earliest, {instant_in_words(earliest_ms)}; put it later")
    if deadline_ms is not None and deadline_ms <= now_ms and not every_ms:
        raise Invalid("deadline", f'{instant_in_words(deadline_ms)} has passed; write a later time, or one like "+3h"')
    if every_ms and max(length_ms(promise), (deadline_ms or 0) - earliest_ms) > every_ms:
        raise Invalid("every", "is shorter than the window or its stages, so repeats would overlap; make it longer")
    check_horizon(earliest_ms, now_ms, "earliest")
    check_horizon(max(now_ms, earliest_ms) + length_ms(promise), now_ms, "stages")


def windows(promise: Promise, made_ms: int, now_ms: int) -> list[tuple[int, int]]:
    """What is left of the window; if it recurs and has begun, the next one too."""
    start_ms, end_ms, every_ms = promise.earliest_ms, promise.deadline_ms, promise.every_ms
    if not every_ms:
        horizon_ms = made_ms + limits.PLAN_HORIZON_MS
        return [(max(start_ms, now_ms), horizon_ms if end_ms is None else min(end_ms, horizon_ms))]
    end_ms = start_ms + every_ms if end_ms is None else end_ms
    if end_ms <= now_ms:
        passed_ms = ((now_ms - end_ms) // every_ms + 1) * every_ms
        start_ms, end_ms = start_ms + passed_ms, end_ms + passed_ms
    return [(start_ms, end_ms)] if start_ms >= now_ms else [(now_ms, end_ms), (start_ms + every_ms, end_ms + every_ms)]
