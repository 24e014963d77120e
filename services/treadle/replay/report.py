"""A run's figures. `--json` prints these structs: times are in seconds, and shares run from 0 to 1."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from msgspec import Struct

from treadle.core.values.quantities import outward
from treadle.replay.curves import Level
from treadle.replay.tally import QueueTally, Shape, Tally
from treadle_schemas.values import Source


class Waits(Struct):
    """From asking to the first start, for each container that started. A gang counts once."""

    count: int
    mean: float
    median: float
    p95: float
    longest: float


class Requests(Struct):
    accepted: int
    succeeded: int
    failed: int
    cancelled: int


class Containers(Struct):
    """`placed` counts every attempt, and `restarted` those after the first. `ended` is by reason."""

    placed: int
    restarted: int
    running: int
    waiting: int
    ended: dict[str, int]


class Resource(Struct):
    """The live nodes' capacity at the end, and the share of capacity that was allocated."""

    capacity: int | float
    mean: float
    peak: float
    final: float


class Queue(Struct):
    """`share` is of the whole cluster, in the queue's dominant resource: over the run, and at its end."""

    placed: int
    waiting: int
    preempted: int
    waits: Waits | None
    slowdown: float | None
    share: float
    final_share: float


class Waiting(Struct):
    """Requests that still wait for one reason. `app`, `request` and `message` are the oldest one's."""

    code: str | None
    field: str | None
    requests: int
    containers: int
    app: str
    request: str
    message: str | None
    longest: float


class Rejection(Struct):
    source: Source
    code: str
    message: str


class Report(Struct):
    """`slowdown` is the mean bounded slowdown. `rejections` are the first few of the `rejected`."""

    start: float
    duration: float
    nodes: int
    requests: Requests
    containers: Containers
    waits: Waits | None
    slowdown: float | None
    resources: dict[str, Resource]
    locality: dict[str, float]
    queues: dict[str, Queue]
    waiting: list[Waiting]
    rejected: int
    rejections: list[Rejection]


def summarise(tally: Tally, end_ms: int = 0) -> Report:
    """The figures of a run that lasted until its last change, or until `end_ms` if that is later."""
    tally.advance(end_ms)
    located = sum(tally.locality.values())
    running = sum(shape.running for shape in tally.shapes.values())
    waiting, waiting_by_queue = _still_waiting(tally)
    shapes: dict[str, list[Shape]] = {name: [] for name in sorted(tally.queues)}
    for shape in tally.shapes.values():
        shapes[shape.queue_name].append(shape)
    return Report(
        start=tally.start_ms / 1000,
        duration=(tally.now_ms - tally.start_ms) / 1000,
        nodes=len(tally.nodes),
        requests=Requests(tally.accepted, *(tally.finished.get(s, 0) for s in ("succeeded", "failed", "cancelled"))),
        containers=Containers(tally.placed, tally.restarted, running, tally.backlog, dict(sorted(tally.ended.items()))),
        waits=_waits(all_waits(tally)),
        slowdown=_slowdown(list(tally.queues.values())),
        resources={name: _resource(name, level) for name, level in sorted(tally.curves.levels.items())},
        locality={level: tally.locality.get(level, 0) / located for level in ("node", "rack", "any") if located},
        queues={name: _queue(tally, name, own, waiting_by_queue[name]) for name, own in shapes.items()},
        waiting=waiting,
        rejected=tally.rejected,
        rejections=[Rejection(fact.source, fact.code, fact.message) for fact in tally.rejections],
    )


def all_waits(tally: Tally) -> dict[int, int]:
    """How many containers waited for each length of time, in milliseconds."""
    waits: Counter[int] = Counter()
    for queue in tally.queues.values():
        waits.update(queue.waits)
    return waits


def quantiles_ms(waits: dict[int, int], shares: Iterable[float]) -> list[int]:
    """For each share, the shortest wait that at least this share of the containers kept within."""
    lengths = sorted(waits)
    reached = list(accumulate(waits[length] for length in lengths))
    return [lengths[bisect_left(reached, share * reached[-1])] for share in shares]


def _waits(waits: dict[int, int]) -> Waits | None:
    if not waits:
        return None
    count = sum(waits.values())
    mean_ms = sum(length * times for length, times in waits.items()) / count
    return Waits(count, round(mean_ms) / 1000, *(length / 1000 for length in quantiles_ms(waits, (0.5, 0.95, 1))))


def _slowdown(queues: list[QueueTally]) -> float | None:
    count = sum(queue.slowdown_count for queue in queues)
    return sum(queue.slowdown_sum for queue in queues) / count if count else None


def _resource(name: str, level: Level) -> Resource:
    final = level.used / level.capacity if level.capacity else 0.0
    mean = level.used_area / level.capacity_area if level.capacity_area else final
    return Resource(outward(name, level.capacity), mean, level.peak, final)


def _queue(tally: Tally, name: str, shapes: list[Shape], waiting: int) -> Queue:
    used: Counter[str] = Counter()
    areas: Counter[str] = Counter()
    for shape in shapes:
        for resource, amount in shape.resources:
            used[resource] += amount * shape.running
            areas[resource] += amount * (shape.ends_less_starts_ms + shape.running * tally.now_ms)
    levels = tally.curves.levels.items()
    final = max((used[key] / level.capacity for key, level in levels if level.capacity), default=0.0)
    share = max((areas[key] / level.capacity_area for key, level in levels if level.capacity_area), default=final)
    own = tally.queues[name]
    placed = sum(shape.placed for shape in shapes)
    return Queue(placed, waiting, own.preempted, _waits(own.waits), _slowdown([own]), share, final)


def _still_waiting(tally: Tally) -> tuple[list[Waiting], Counter[str]]:
    groups: dict[tuple[str | None, str | None], Waiting] = {}
    by_queue: Counter[str] = Counter()
    for app, jobs in tally.jobs.items() if tally.backlog else ():
        for request, job in jobs.items():
            if not job.waiting:
                continue
            by_queue[job.shape.queue_name] += job.waiting
            code, field, message = (job.reason.code, job.reason.field, job.reason.message) if job.reason else [None] * 3
            age = (tally.now_ms - job.accepted_ms) / 1000
            group = groups.setdefault((code, field), Waiting(code, field, 0, 0, app, request, message, age))
            if age > group.longest:
                group.app, group.request, group.message, group.longest = app, request, message, age
            group.requests += 1
            group.containers += job.waiting
    return sorted(groups.values(), key=lambda group: -group.containers), by_queue
