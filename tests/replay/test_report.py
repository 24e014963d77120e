import random
from itertools import pairwise

import pytest

from tests.replay.journals import node, request
from treadle.replay.curves import MARKS, Curves
from treadle.replay.report import summarise
from treadle.replay.simulator import Simulator
from treadle.replay.tally import Tally


def report_of(*events):
    tally = Tally()
    simulator = Simulator(tally.watch)
    simulator.send(*events)
    simulator.run()
    return summarise(tally)


def test_waits_slowdown_and_utilisation_count_a_gang_once():
    report = report_of(
        node("n", 4), request("a", 2, runtime=100), request("gang", count=4, gang=True, runtime=5, at=10)
    )
    assert (report.duration, report.containers.placed, report.containers.ended) == (105, 5, {"finished": 5})
    assert (report.waits.count, report.waits.mean, report.waits.median, report.waits.longest) == (2, 45, 0, 90)
    assert report.slowdown == (1 + 95 / 10) / 2
    cpu = report.resources["cpu"]
    assert (cpu.capacity, cpu.mean, cpu.peak, cpu.final) == (4, pytest.approx(220 / 420), 1, 0)


def test_shares_follow_weights_and_what_waits_has_its_reason():
    configure = {"type": "configure", "config": {"queues": {"a": {"weight": 3}, "b": {}}}}
    asks = [request(queue, queue=queue, count=10) for queue in "ab"]
    report = report_of(configure, node("n", 8), *asks, request("big", 9))
    assert {name: queue.share for name, queue in report.queues.items()} == {"a": 0.75, "b": 0.25, "default": 0}
    assert [(group.code, group.requests, group.containers) for group in report.waiting] == [
        ("capacity", 2, 12),
        ("too_big", 1, 1),
    ]
    assert report.containers.waiting == 13


def test_added_containers_wait_from_the_resize_and_withdrawn_ones_leave_the_backlog():
    resize = {"type": "resize", "at": 50, "app": "app", "id": "job", "count": 9}
    cancel = {"type": "cancel", "at": 60, "app": "app", "keep_running": True}
    report = report_of(node("n", 2), request("job"), resize, cancel)
    assert (report.waits.longest, report.containers.running, report.containers.waiting) == (0, 2, 0)


def test_locality_and_restarts_are_counted():
    lines = [node("a"), node("b"), node("c", rack="far"), request("maps", count=3, nodes=["a"], relax="any")]
    assert report_of(*lines).locality == pytest.approx({"node": 1 / 3, "rack": 1 / 3, "any": 1 / 3})
    lost = {"type": "node_lost", "at": 1, "node": "a"}
    report = report_of(node("a"), node("b"), request("gang", count=2, gang=True), lost, node("c", at=2))
    assert (report.nodes, report.containers.restarted, report.containers.waiting) == (2, 2, 0)


def test_curves_stay_small_and_keep_a_burst_apart_from_the_calm_after_it():
    rng, curves, now = random.Random(1), Curves(0), 0
    for _ in range(20_000):
        curves.advance(now := now + rng.randint(1, 9), 7)
    curves.advance(now * 10, 0)
    assert len(curves.marks) <= 3 * MARKS
    assert {(b.backlog_area - a.backlog_area) / (b.time_ms - a.time_ms) for a, b in pairwise(curves.marks)} == {7, 0}
