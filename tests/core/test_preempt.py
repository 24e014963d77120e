"""Preemption, for a guarantee and by priority."""

import pytest

from tests.core.cluster import types


@pytest.fixture
def cluster(cluster):
    cluster.configure(queues={"owner": {"guarantee": {"cpu": 4}}, "other": {}, "ranked": {"preempt": True}})
    return cluster


def victims(cluster):
    return sorted(each.request for each in cluster.of("stopping"))


def test_a_queue_takes_back_its_guarantee_and_no_more(cluster):
    cluster.node("n1", cpu=8)
    cluster.request("borrower", count=100, grace=10)
    cluster.request("job", queue="owner", count=6)
    assert [(each.reason, each.deadline) for each in cluster.stopping()] == [("preempted", 10)] * 4
    assert cluster.placed("job") == []
    cluster.advance("1h")
    assert [each.time for each in cluster.running("job")] == [10] * 4
    assert [(each.reason, each.requeued) for each in cluster.of("released")] == [("preempted", True)] * 4


def test_it_stops_no_more_than_it_takes(cluster):
    cluster.node("n1", cpu=8)
    cluster.request("large", cpu=3)
    cluster.request("small", count=4)
    cluster.request("job", queue="owner", cpu=4)
    assert victims(cluster) == ["large"]


@pytest.mark.parametrize("fields", [{"cpu": 4}, {"where": "ssd"}, {"count": 3, "gang": True}], ids=str)
def test_it_stops_nothing_unless_the_request_then_starts(cluster, fields):
    cluster.node("n1", cpu=2)
    cluster.request("borrower", count=2)
    cluster.request("job", queue="owner", **fields)
    cluster.advance("1h")
    assert victims(cluster) == []


def test_it_stops_only_where_the_request_may_run(cluster):
    for name in ("n1", "n2"):
        cluster.node(name, cpu=1)
    cluster.request("borrower", count=2)
    cluster.request("job", queue="owner", nodes=["n1"])
    assert [each.node for each in cluster.stopping()] == ["n1"]


def test_the_request_gets_the_room_that_it_freed(cluster):
    cluster.node("n1", cpu=4)
    cluster.request("borrower", count=100)
    cluster.request("job", queue="owner", cpu=3)
    cluster.request("rival", queue="owner", priority=9, count=2, max_runtime=1)
    for stopping in cluster.stopping():
        cluster.release(stopping)
    assert cluster.placed("job") == ["n1"]


def test_drivers_are_stopped_last(cluster):
    cluster.node("n1", cpu=3)
    cluster.request("tasks", count=2)
    cluster.advance("1h")
    cluster.request("driver", role="driver")
    cluster.request("job", queue="owner", count=2)
    assert victims(cluster) == ["tasks", "tasks"]


def test_the_youngest_is_stopped_first(cluster):
    for name in ("old", "young"):
        cluster.node(name, cpu=1)
        cluster.request(name)
        cluster.advance("1h")
    cluster.request("job", queue="owner")
    assert victims(cluster) == ["young"]


def test_a_gang_is_stopped_last_and_as_a_whole(cluster):
    cluster.node("n1", cpu=4)
    cluster.request("single")
    cluster.request("gang", count=3, gang=True)
    cluster.request("first", queue="owner")
    assert victims(cluster) == ["single"]
    cluster.request("second", queue="owner")
    assert victims(cluster) == ["gang"] * 3 + ["single"]


def test_a_queue_within_its_guarantee_is_safe_and_nothing_flaps(cluster):
    cluster.configure(queues={"a": {"guarantee": {"cpu": 3}}, "b": {"guarantee": {"cpu": 3}}})
    cluster.node("n1", cpu=4)
    for queue in "ab":
        cluster.request(queue, queue=queue, count=10)
    cluster.advance("1d")
    assert (victims(cluster), len(cluster.placed("a")), len(cluster.placed("b"))) == (["a"], 3, 1)


def test_a_guarantee_may_be_a_percentage(cluster):
    cluster.configure(queues={"owner": {"guarantee": "40%"}})
    cluster.node("n1", cpu=10)
    cluster.request("borrower", count=10)
    cluster.request("job", queue="owner", count=10)
    assert len(victims(cluster)) == 4


def test_the_guarantee_of_a_parent_serves_its_children(cluster):
    cluster.configure(queues={"prod": {"guarantee": {"cpu": 2}}, "prod.etl": {}})
    cluster.node("n1", cpu=4)
    cluster.request("borrower", count=4)
    cluster.request("job", queue="prod.etl", count=4)
    assert len(victims(cluster)) == 2


def test_priority_preempts_only_lower_work_of_its_own_queue_and_only_where_allowed(cluster):
    cluster.node("n1", cpu=4)
    cluster.request("stranger", queue="other", priority=-9)
    for id, priority in (("low", 0), ("middle", 1), ("equal", 2)):
        cluster.request(id, queue="ranked", priority=priority)
    cluster.request("not allowed", queue="other", priority=9)
    assert victims(cluster) == []
    cluster.request("first", queue="ranked", priority=2)
    assert victims(cluster) == ["low"]
    cluster.request("second", queue="ranked", priority=2, count=3)
    assert victims(cluster) == ["low", "middle"]


def test_priority_preempts_under_a_full_quota(cluster):
    cluster.configure(queues={"ranked": {"preempt": True, "max": {"cpu": 2}}})
    cluster.node("n1")
    cluster.request("low", queue="ranked", count=2)
    cluster.request("high", queue="ranked", priority=1)
    cluster.confirm()
    assert (victims(cluster), cluster.placed("high")) == (["low"], ["n1"])


def test_a_pause_ends_preemption(cluster):
    cluster.node("n1", cpu=1)
    cluster.request("borrower")
    cluster.do("pause")
    cluster.request("job", queue="owner")
    cluster.advance("1h")
    assert victims(cluster) == []
    assert "stopping" in types(cluster.do("resume"))
