"""Borrowing, drawing, lending and maintenance, as time passes."""

import pytest

from tests.core.cluster import rejection, types
from tests.core.plan.scenario import stage, times
from treadle.replay.simulator import simulate


@pytest.fixture
def reserved(cluster):
    """One node of 8 cores, all of it reserved from 100 to 400."""
    cluster.node("n1")
    cluster.reserve("r", stage(300, 4, cpu=2), earliest=100, users=["ann"])
    return cluster


def test_a_borrower_is_stopped_its_grace_before_the_start_and_the_reservation_starts_on_time(reserved):
    reserved.request("hog", cpu=8, grace=20)
    reserved.request("job", cpu=2, count=4, reservation="r")
    assert reserved.waiting("job").code == "window"
    reserved.until(100)
    [stop] = reserved.of("stopping")
    assert (stop.time, stop.deadline, stop.reason) == (80, 100, "preempted")
    assert [each.time for each in reserved.running("job")] == [100] * 4


def test_from_then_on_only_work_that_ends_in_time_starts(reserved):
    reserved.until(75)
    reserved.request("endless")
    reserved.request("long", max_runtime=26)
    reserved.request("short", max_runtime=25)
    assert [each.request for each in reserved.running()] == ["short"]
    assert reserved.waiting("long").code == "promised"
    reserved.until(100)
    assert [(each.reason, each.deadline) for each in reserved.of("stopping")] == [("timeout", 100)]


def test_no_more_is_stopped_than_the_promise_takes(cluster):
    cluster.node("n1", gpu=8)
    cluster.reserve("r", stage(10, gpu=3), earliest=100)
    cluster.request("each", gpu=1, count=8)
    cluster.release(*cluster.running()[:2])
    cluster.until(99)
    assert len(cluster.stopping()) == 1


def test_a_stop_with_a_long_grace_is_brought_forward(cluster):
    cluster.node("n1")
    cluster.request("slow", cpu=8, grace=500)
    cluster.do("cancel", app="app", id="slow")
    cluster.reserve("r", stage(10), earliest=100, deadline=110)
    assert [each.deadline for each in cluster.of("stopping")] == [500, 100]


def test_unused_room_is_lent_and_only_what_is_asked_for_is_taken_back(reserved):
    reserved.until(90)
    reserved.request("other", cpu=2, count=4)
    reserved.until(200)
    assert [each.time for each in reserved.running("other")] == [130] * 4
    reserved.request("job", cpu=2, reservation="r")
    assert [each.deadline for each in reserved.stopping()] == [230]
    reserved.confirm()
    assert len(reserved.running("job")) == 1 and len(reserved.running("other")) == 3
    reserved.finish("job")
    assert len(reserved.running("other")) == 4


def test_many_small_requests_take_their_room_back_at_once(reserved):
    reserved.until(200)
    reserved.request("other", count=8, grace="1d")
    for number in range(3):
        reserved.request(f"job{number}", cpu=2, reservation="r")
    assert [each.deadline for each in reserved.stopping()] == [260] * 6


def test_its_containers_are_safe_in_the_window_and_ordinary_after_it(cluster):
    cluster.configure(queues={"vip": {"guarantee": {"cpu": 8}}})
    cluster.node("n1")
    cluster.reserve("r", stage(100))
    cluster.request("job", cpu=8, reservation="r")
    cluster.request("vip", cpu=8, queue="vip")
    cluster.until(120)
    assert [(each.request, each.time) for each in cluster.of("stopping")] == [("job", 100)]
    cluster.confirm()
    cluster.finish("vip")
    assert cluster.placed("job") == ["n1"]


def test_it_starts_although_its_queue_is_at_its_max(cluster):
    cluster.configure(queues={"q": {"max": {"cpu": 8}}})
    cluster.node("n1", cpu=32)
    cluster.reserve("r", stage(100), earliest=50, queue="q")
    cluster.request("before", cpu=8, queue="q")
    cluster.request("job", cpu=8, count=3, queue="q", reservation="r")
    cluster.until(50)
    assert len(cluster.running("job")) == 1 and cluster.waiting("job").code == "quota"


@pytest.mark.parametrize("fields", [{"gpu": 2, "cpu": 8}, {"gpu": 4}, {"gpu": 1, "count": 3, "gang": True}])
def test_a_request_may_take_more_than_was_promised_where_there_is_room(cluster, fields):
    cluster.node("n1", cpu=8, gpu=4)
    cluster.reserve("r", stage(100, gpu=2))
    cluster.request("job", reservation="r", **fields)
    assert len(cluster.running("job")) == fields.get("count", 1) and not cluster.stopping()


def test_a_stage_keeps_its_whole_window_when_the_next_follows_at_once():
    draw = {"type": "request", "app": "a", "resources": {"cpu": 8}, "reservation": "r", "runtime": 50}
    outputs = simulate(
        [
            {"type": "heartbeat", "node": "n1", "resources": {"cpu": 8}},
            {"type": "reserve", "app": "a", "id": "r", "mode": "order_no_gap", "stages": [stage(50), stage(50)]},
            {**draw, "id": "first"},
            {**draw, "id": "second", "stage": 1},
        ]
    )
    assert [(o.request, o.time, o.reason) for o in outputs if hasattr(o, "reason")] == [
        ("first", 50, "finished"),
        ("second", 100, "finished"),
    ]


def test_a_recurring_window_opens_each_time_and_a_simulation_still_ends():
    draw = {"type": "request", "app": "a", "resources": {"cpu": 8}, "reservation": "r", "runtime": 10}
    outputs = simulate(
        [
            {"type": "heartbeat", "node": "n1", "resources": {"cpu": 8}},
            {"type": "reserve", "app": "a", "id": "r", "earliest": 100, "every": 1000, "stages": [stage(10)]},
            {**draw, "id": "job", "count": 3},
        ]
    )
    assert [o.time for o in outputs if type(o).__name__ == "Allocated"] == [100, 1100, 2100]


def test_who_may_draw(reserved):
    other = {"app": "other", "reservation": "r", "reservation_app": "app"}
    assert rejection(reserved.request("a", **other, user="bob")).field == "user"
    assert rejection(reserved.request("a", app="other", reservation="r")).code == "not_found"
    assert rejection(reserved.request("a", reservation="r", stage=1)).field == "stage"
    assert types(reserved.request("a", **other, user="ann")) == ["accepted", "waiting"]


def test_unreserve_cancels_what_waits_and_frees_the_room(reserved):
    reserved.request("job", reservation="r")
    reserved.until(90)
    reserved.request("other")
    reserved.do("unreserve", app="app", id="r")
    assert reserved.status("job") == "cancelled" and reserved.placed("other") == ["n1"]
    assert rejection(reserved.do("unreserve", app="app", id="r")).code == "not_found"


def test_a_pause_preempts_nothing(reserved):
    reserved.request("hog", cpu=8)
    reserved.request("job", cpu=2, reservation="r")
    reserved.do("pause")
    reserved.until(200)
    assert not reserved.of("stopping")
    reserved.do("resume")
    reserved.confirm()
    assert reserved.placed("job") == ["n1"]


def test_a_request_for_labels_that_no_node_has_waits_for_one(reserved):
    reserved.request("job", where="model = B")
    assert reserved.waiting("job").code == "no_node"
    reserved.until(110)
    reserved.do("label", node="n1", set={"model": "B"})
    assert reserved.waiting("job").code == "promised"
    reserved.node("n2", labels={"model": "B"})
    assert reserved.placed("job") == ["n2"]


def test_a_maintenance_window_clears_its_node_and_gives_it_back(cluster):
    cluster.node("n1")
    cluster.do("drain", node="n1", start=100, end=200)
    cluster.request("job")
    assert times(cluster.reserve("r", stage(60), earliest=50)) == [(200, 260)]
    cluster.until(300)
    assert [(each.time, each.deadline, each.reason) for each in cluster.of("stopping")] == [(70, 100, "drained")]
    assert [each.time for each in cluster.of("drained")] == [100]
    assert [each.time for each in cluster.of("allocated")] == [0, 215]


def test_a_window_that_starts_now_gives_grace_and_undrain_ends_it(cluster):
    cluster.node("n1")
    cluster.request("job")
    for _ in range(2):
        cluster.do("drain", node="n1", start="+0", end=1000)
    assert [each.deadline for each in cluster.stopping()] == [30]
    cluster.until(50)
    assert not cluster.running() and len(cluster.of("drained")) == 1
    cluster.do("undrain", node="n1")
    assert cluster.placed("job") == ["n1"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"start": 10}, "end"),
        ({"end": 10}, "start"),
        ({"start": 10, "end": 10}, "end"),
        ({"start": 10, "end": 20, "timeout": 5}, "timeout"),
        ({"start": 10, "end": "+2000d"}, "end"),
    ],
)
def test_a_bad_maintenance_window_is_rejected(cluster, fields, field):
    cluster.node("n1")
    assert rejection(cluster.do("drain", node="n1", **fields)).field == field
