"""`GET /metrics`. Nearly all is read off the state and the leader's last beat, at the time of the scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Final, get_args

from litestar import get
from litestar.di import NamedDependency
from prometheus_client import Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily

from treadle import views
from treadle.bus import BusDown
from treadle.core.state import State
from treadle.core.why.answer import waiting_requests
from treadle.gateway.mirror import Mirror, Pulse
from treadle.gateway.problems import problems
from treadle.views.rows import NodeStatus
from treadle_schemas import limits
from treadle_schemas.values import EndReason, WaitCode

_MEDIA_TYPE: Final = "text/plain; version=0.0.4"


class Metrics:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._pulse = Pulse(bus_up=True)
        self.answer_seconds = Histogram(
            "treadle_gateway_answer_seconds", "From sending a POST's inputs to their verdicts", registry=None
        )

    async def text(self) -> bytes:
        self._pulse = await self._mirror.pulse()
        with suppress(BusDown):  # Being behind is one of the things to report.
            await self._mirror.now()
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        mirror, state = self._mirror, self._mirror.follower.state
        yield from _scheduler(self._pulse, mirror.follower.bookmark.sequence)
        yield from _cluster(state)
        yield from _waiting(state, mirror.now_ms())
        yield from _queues(state)
        ended = CounterMetricFamily("treadle_released", "Containers ended, since the gateway began", labels=["reason"])
        for reason in get_args(EndReason):
            ended.add_metric([reason], mirror.endings[reason])
        yield ended
        yield _gauge("gateway_streams", "Open streams", mirror.feed.listeners)
        yield from self.answer_seconds.collect()


@get("/metrics", summary="Metrics for Prometheus", media_type=_MEDIA_TYPE, responses=problems())
async def scrape(metrics: NamedDependency[Metrics]) -> str:
    return (await metrics.text()).decode()


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"treadle_{name}", meaning, value)


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(f"treadle_{name}", meaning, value)


def _gauges(name: str, meaning: str, labels: list[str], samples: Iterable[tuple[*tuple[str, ...], float]]) -> Metric:
    family = GaugeMetricFamily(f"treadle_{name}", meaning, labels=labels)
    for *values, value in samples:
        family.add_metric(values, value)
    return family


def _scheduler(pulse: Pulse, folded: int) -> Iterator[Metric]:
    beat = pulse.beat
    yield _gauge("bus_up", "1 if the bus answers", pulse.bus_up)
    yield _gauge("leader", "1 if a scheduler leads", beat is not None)
    if beat is None:
        return
    yield _gauges("leader_since_seconds", "When it took the lead", ["leader"], [(beat.leader, beat.since_ms / 1000)])
    yield _gauge("leader_fault", "1 if placing is off after an internal error", beat.fault is not None)
    yield _gauge("lag_records", "Inputs that the leader has not yet taken", beat.lag)
    yield _gauge("gateway_lag_entries", "Entries that the gateway has not yet folded", max(0, beat.sequence - folded))
    yield _gauge("braked_nodes", "Silent nodes whose verdict is held back", beat.braked)
    yield _counter("inputs", "Inputs taken by this leader", beat.inputs)
    yield _counter("decisions", "Facts decided by this leader", beat.decisions)
    yield SummaryMetricFamily("treadle_commit_seconds", "This leader's commits", beat.commits, beat.commit_seconds)


def _cluster(state: State) -> Iterator[Metric]:
    summary = views.summary(state)
    statuses = [(status, summary.nodes.get(status, 0)) for status in get_args(NodeStatus)]
    used = [(name, summary.used.get(name, 0)) for name in summary.total]
    yield _gauge("paused", "1 if placement is paused", summary.paused)
    yield _gauges("nodes", "Nodes", ["status"], statuses)
    yield _gauges("capacity", "Of the live nodes, in cores, bytes or devices", ["resource"], summary.total.items())
    yield _gauges("allocated", "What containers hold", ["resource"], used)
    yield _gauge("running_containers", "Containers that hold room", summary.running)
    yield _counter("accepted", "Requests ever accepted", state.accepted)
    yield _counter("placed", "Containers ever placed", state.allocated)


def _waiting(state: State, now_ms: int) -> Iterator[Metric]:
    requests, containers, longest_ms = Counter[str](), Counter[str](), Counter[str]()
    for request in waiting_requests(state):
        if request.reason is not None:
            code = request.reason.code
            requests[code] += 1
            containers[code] += request.pending
            longest_ms[code] = max(longest_ms[code], now_ms - request.accepted_ms)

    def by_code(name: str, meaning: str, counts: Mapping[str, int], unit: int = 1) -> Metric:
        return _gauges(name, meaning, ["code"], [(code, counts[code] / unit) for code in get_args(WaitCode)])

    yield by_code("waiting_requests", "Requests with containers that wait", requests)
    yield by_code("waiting_containers", "Containers that wait", containers)
    yield by_code("waiting_oldest_seconds", "The age of the oldest request that waits", longest_ms, 1000)


def _queues(state: State) -> Iterator[Metric]:
    rows = views.queues(state, limit=2 * limits.QUEUES).items
    for field in ("used", "guarantee", "max"):
        samples = [(row.queue, name, amount) for row in rows for name, amount in getattr(row, field).items()]
        yield _gauges(f"queue_{field}", f"A queue's `{field}`, with its children", ["queue", "resource"], samples)
    yield _gauges(
        "queue_utilisation", "Its dominant share of the cluster", ["queue"], [(r.queue, r.share) for r in rows]
    )
    yield _gauges("queue_waiting_requests", "Its requests that wait", ["queue"], [(r.queue, r.waiting) for r in rows])
