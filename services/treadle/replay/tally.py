"""Counts what a run's facts add up to. It reads facts alone, so a simulation and a journal are measured alike."""

from collections.abc import Iterable
from typing import Any, Final

from treadle.core.decide import Decision
from treadle.core.state import State
from treadle.replay.curves import Curves
from treadle_schemas import facts
from treadle_schemas.facts import Accepted, Ended, Placed
from treadle_schemas.terms import Amounts, Spec

SHORT_MS: Final = 10_000
"""Bounded slowdown takes a shorter runtime to be this long."""
REJECTIONS_KEPT: Final = 10


class QueueTally:
    """One queue's containers. In `waits` and the slowdown, a gang counts once."""

    def __init__(self) -> None:
        self.preempted = 0
        self.waits: dict[int, int] = {}
        self.slowdown_sum = 0.0
        self.slowdown_count = 0


class Shape:
    """All the containers that have one `Spec`."""

    def __init__(self, spec: Spec, queue: QueueTally) -> None:
        self.resources: Amounts = spec.resources
        self.queue_name: str = spec.queue
        self.gang: bool = spec.gang
        self.queue = queue
        self.placed = 0
        self.running = 0
        self.drawn = 0
        """How many of those that run the curves know of."""
        self.ends_less_starts_ms = 0


class Job:
    """A request that has not finished."""

    def __init__(self, shape: Shape, count: int, now_ms: int) -> None:
        self.shape = shape
        self.count = count
        self.waiting = count
        self.accepted_ms = now_ms
        self.growth: list[tuple[int, int]] | None = None
        """For each resize upwards, the first new index and the time."""
        self.reason: facts.Waiting | None = None

    def asked_ms(self, index: int) -> int:
        if self.growth is not None:
            for first, time_ms in reversed(self.growth):
                if index >= first:
                    return time_ms
        return self.accepted_ms


class Tally:
    """Give it every entry's facts, in order."""

    def __init__(self, start_ms: int = 0) -> None:
        self.start_ms = start_ms
        self.now_ms = start_ms
        self.curves = Curves(start_ms)
        self.nodes: dict[str, Amounts] = {}
        self.queues: dict[str, QueueTally] = {}
        self.shapes: dict[Spec, Shape] = {}
        self.jobs: dict[str, dict[str, Job]] = {}
        self.accepted = 0
        self.placed = 0
        self.restarted = 0
        self.backlog = 0
        self.finished: dict[str, int] = {}
        self.ended: dict[str, int] = {}
        self.locality: dict[str, int] = {}
        self.rejected = 0
        self.rejections: list[facts.Rejected] = []
        self._runs: dict[str, tuple[Job, int, int]] = {}
        self._changed: list[Shape] = []

    def watch(self, now_ms: int, decision: Decision) -> None:
        """As a simulator's `watch`."""
        self.add(now_ms, decision.facts)

    def add(self, now_ms: int, entry: Iterable[Any]) -> None:
        for fact in entry:
            kind = type(fact)
            if kind is Placed:
                self._place(fact, now_ms)
            elif kind is Accepted:
                self._accept(fact.app, fact.id, fact.spec, fact.count, now_ms)
            elif kind is Ended:
                self._end(fact, now_ms)
            else:
                self._other(fact, now_ms)

    def advance(self, now_ms: int) -> None:
        """Close the instant that was open. The run lasts at least until `now_ms`."""
        for shape in self._changed:
            self.curves.use(shape.resources, shape.running - shape.drawn)
            shape.drawn = shape.running
        self._changed.clear()
        self.now_ms = max(self.now_ms, now_ms)
        self.curves.advance(self.now_ms, self.backlog)

    def _accept(self, app: str, request: str, spec: Spec, count: int, now_ms: int) -> Job:
        self._reach(now_ms)
        shape = self.shapes.get(spec)
        if shape is None:
            shape = self.shapes[spec] = Shape(spec, self.queues.setdefault(spec.queue, QueueTally()))
        jobs = self.jobs.get(app)
        if jobs is None:
            jobs = self.jobs[app] = {}
        job = jobs[request] = Job(shape, count, now_ms)
        self.accepted += 1
        self.backlog += count
        return job

    def _describe(self, node: str, resources: Amounts) -> None:
        """A node has these resources now; none, if it is lost."""
        self.curves.offer(self.nodes.pop(node, ()), -1)
        self.curves.offer(resources, 1)
        if resources:
            self.nodes[node] = resources

    def adopt(self, state: State) -> None:
        """Begin with the nodes, requests and containers that a state has."""
        for node in state.nodes.by_name.values():
            if node.live and node.described is not None:
                self._describe(node.name, node.described.resources)
        for app in state.apps.values():
            for request in app.requests.values():
                job = self._accept(app.name, request.id, request.kind.spec, request.count, request.accepted_ms)
                self._set_waiting(job, request.pending)
                if reason := request.reason:
                    job.reason = facts.Waiting([], reason.code, reason.message, reason.field)
                for container in request.containers.values():
                    self._runs[container.id] = (job, container.spot.index, container.start_ms)
                    self._run(job.shape, 1, self.now_ms)

    def _set_waiting(self, job: Job, waiting: int) -> None:
        self.backlog += waiting - job.waiting
        job.waiting = waiting

    def _reach(self, now_ms: int) -> None:
        if now_ms > self.now_ms:
            self.advance(now_ms)

    def _run(self, shape: Shape, change: int, now_ms: int) -> None:
        if shape.running == shape.drawn:
            self._changed.append(shape)
        shape.running += change
        shape.ends_less_starts_ms -= change * now_ms

    def _place(self, fact: Any, now_ms: int) -> None:
        self._reach(now_ms)
        job = self.jobs[fact.app][fact.id]
        shape = job.shape
        waits = shape.queue.waits
        spots = fact.spots
        for spot in spots:
            index: int = spot.index
            self._runs[spot.container] = (job, index, now_ms)
            if spot.attempt > 1:
                self.restarted += 1
            elif index == 0 or not shape.gang:
                wait_ms = now_ms - job.asked_ms(index)
                waits[wait_ms] = waits.get(wait_ms, 0) + 1
            locality = spot.locality
            if locality is not None:
                self.locality[locality] = self.locality.get(locality, 0) + 1
        count = len(spots)
        self.placed += count
        shape.placed += count
        self._set_waiting(job, job.waiting - count)
        self._run(shape, count, now_ms)

    def _end(self, fact: Any, now_ms: int) -> None:
        self._reach(now_ms)
        job, index, start_ms = self._runs.pop(fact.container)
        reason: str = fact.reason
        shape = job.shape
        self.ended[reason] = self.ended.get(reason, 0) + 1
        self._run(shape, -1, now_ms)
        if reason == "preempted":
            shape.queue.preempted += 1
        if fact.requeued:
            self._set_waiting(job, job.count if shape.gang else job.waiting + 1)
        elif (index == 0 or not shape.gang) and reason in ("finished", "failed", "timeout"):
            shape.queue.slowdown_sum += max(1.0, (now_ms - job.asked_ms(index)) / max(SHORT_MS, now_ms - start_ms))
            shape.queue.slowdown_count += 1

    def _other(self, fact: Any, now_ms: int) -> None:
        kind = type(fact)
        if kind is facts.Finished:
            self._reach(now_ms)
            self.finished[fact.status] = self.finished.get(fact.status, 0) + 1
            jobs = self.jobs[fact.app]
            self._set_waiting(jobs.pop(fact.id), 0)
            if not jobs:
                del self.jobs[fact.app]
        elif kind is facts.Waiting:
            self._reach(now_ms)
            for app, request in fact.requests:
                self.jobs[app][request].reason = fact
        elif kind is facts.Withdrawn:
            self._reach(now_ms)
            self._set_waiting(self.jobs[fact.app][fact.id], 0)
        elif kind is facts.Resized:
            self._reach(now_ms)
            self._resize(self.jobs[fact.app][fact.id], fact.count, now_ms)
        elif kind is facts.Described or kind is facts.Lost:
            self._reach(now_ms)
            self._describe(fact.node, fact.resources if kind is facts.Described else ())
        elif kind is facts.Rejected:
            self.rejected += 1
            if len(self.rejections) < REJECTIONS_KEPT:
                self.rejections.append(fact)

    def _resize(self, job: Job, count: int, now_ms: int) -> None:
        if count > job.count:
            job.growth = [*(job.growth or ()), (job.count, now_ms)]
        self._set_waiting(job, max(0, job.waiting + count - job.count))
        job.count = count
