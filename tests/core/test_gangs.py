"""Gangs start together, and start again together."""

import pytest

from tests.core.cluster import types


@pytest.fixture
def cluster(cluster):
    for name in ("a1", "a2", "b1", "b2"):
        cluster.node(name, cpu=1, rack=name[0], **({"address": f"{name}.example"} if name[0] == "a" else {}))
    return cluster


def test_all_start_together_or_none_does(cluster):
    cluster.request("filler")
    cluster.request("gang", count=4, gang=True)
    assert (cluster.placed("gang"), cluster.waiting("gang").code) == ([], "capacity")
    cluster.finish("filler")
    assert len(cluster.placed("gang")) == 4


def test_of_two_gangs_that_need_all_nodes_one_gets_all_and_the_other_nothing(cluster):
    cluster.configure(queues={"a": {}, "b": {}})
    with cluster.together():
        for queue in "ab":
            cluster.request(queue, queue=queue, count=4, gang=True)
    for member in cluster.running("a"):
        assert (bool(cluster.placed("a")), cluster.placed("b")) == (True, [])
        cluster.release(member)
    assert len(cluster.placed("b")) == 4


def test_peers_are_addresses_or_else_names_by_index(cluster):
    cluster.request("gang", count=4, gang=True)
    members = sorted(cluster.running("gang"), key=lambda member: member.index)
    assert [each.peers for each in members] == [[each.address or each.node for each in members]] * 4


def test_a_gang_finds_the_rack_that_holds_it(cluster):
    cluster.request("filler", nodes=["a1"])
    cluster.request("gang", count=2, gang=True, same="rack")
    assert cluster.placed("gang") == ["b1", "b2"]


def test_a_gang_is_spread(cluster):
    cluster.request("gang", count=2, gang=True, spread={"by": "rack", "max": 1})
    assert sorted(each.rack for each in cluster.running("gang")) == ["a", "b"]


def test_when_one_is_lost_all_stop_and_start_again_together(cluster):
    cluster.request("gang", count=3, gang=True)
    released, *stopping = cluster.do("node_lost", node=cluster.placed("gang")[0])
    assert (released.reason, [each.reason for each in stopping]) == ("node_lost", ["gang_broken"] * 2)
    assert "allocated" not in types(cluster.release(stopping[0]))
    cluster.release(stopping[1])
    assert all(each.requeued for each in cluster.of("released"))
    assert [(each.index, each.attempt) for each in cluster.running("gang")] == [(0, 2), (1, 2), (2, 2)]


def test_a_failure_starts_the_whole_gang_again_while_retries_last(cluster):
    cluster.request("gang", count=3, gang=True, retries=1)
    for attempt in (1, 2):
        done, failing, _ = cluster.running("gang")
        assert done.attempt == attempt
        cluster.release(done)
        assert cluster.stopping() == []
        cluster.release(failing, exit_code=1)
        cluster.confirm()
    assert (cluster.status("gang"), cluster.placed()) == ("failed", [])


def test_a_gang_that_is_not_requeued_fails(cluster):
    cluster.request("gang", count=2, gang=True, requeue=False)
    cluster.do("node_lost", node=cluster.placed("gang")[0])
    cluster.confirm()
    assert cluster.status("gang") == "failed"


def test_a_gang_waits_until_its_quota_holds_all_of_it(cluster):
    cluster.configure(queues={"default": {"max": {"cpu": 3}}})
    cluster.request("filler")
    cluster.request("gang", count=3, gang=True)
    assert (cluster.placed("gang"), cluster.waiting("gang").code) == ([], "quota")
    cluster.finish("filler")
    assert len(cluster.placed("gang")) == 3
