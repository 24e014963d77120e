"""Large work never starves, and small work never idles."""

import pytest


def test_a_large_request_starts_when_the_first_four_small_ones_have_ended(cluster):
    cluster.node("n1", cpu=4)
    cluster.request("first", count=4)
    cluster.request("large", cpu=4)
    for i, container in enumerate(cluster.running("first")):
        cluster.request(f"small {i}")
        cluster.advance("1h")
        cluster.release(container)
        assert i == 3 or cluster.waiting("small 0").code == "promised"
    assert [each.request for each in cluster.running()] == ["large"]


@pytest.mark.parametrize(("max_runtime", "passes"), [(99, True), (100, True), (101, False), (None, False)])
def test_later_work_passes_only_if_it_ends_in_time(cluster, max_runtime, passes):
    cluster.node("n1", cpu=4)
    cluster.request("first", cpu=2, max_runtime=100)
    cluster.request("large", cpu=4)
    cluster.request("small", max_runtime=max_runtime)
    assert bool(cluster.placed("small")) == passes


def test_later_work_takes_the_room_that_the_first_will_not_need(cluster):
    cluster.node("n1", cpu=8)
    cluster.request("first", cpu=5, max_runtime=100)
    cluster.request("large", cpu=6)
    cluster.request("small", count=3)
    assert len(cluster.placed("small")) == 2


def test_a_hold_stands_where_room_frees_soonest_and_leaves_other_nodes_alone(cluster):
    for name, max_runtime in (("late", 1000), ("soon", 100)):
        cluster.node(name, cpu=4)
        cluster.request(name, cpu=2, nodes=[name], max_runtime=max_runtime)
    cluster.request("large", cpu=4)
    cluster.request("small", count=4)
    assert cluster.placed("small") == ["late", "late"]


@pytest.mark.parametrize("hopeless", [{"cpu": 5}, {"where": "ssd"}, {"queue": "capped", "cpu": 4}], ids=str)
def test_a_request_that_could_not_run_holds_nothing(cluster, hopeless):
    cluster.configure(queues={"capped": {"max": {"cpu": 1}}})
    cluster.node("n1", cpu=4)
    cluster.request("first")
    cluster.request("hopeless", **hopeless)
    cluster.request("small", count=3)
    assert len(cluster.placed("small")) == 3


def test_held_room_is_given_out_when_its_request_is_cancelled(cluster):
    cluster.node("n1", cpu=4)
    cluster.request("first")
    cluster.request("large", cpu=4)
    cluster.request("small")
    cluster.do("cancel", app="app", id="large")
    assert cluster.placed("small") == ["n1"]


def test_a_higher_priority_takes_held_room(cluster):
    cluster.node("n1", cpu=4)
    cluster.request("first")
    cluster.request("large", cpu=4)
    cluster.request("small")
    cluster.request("urgent", priority=1)
    assert (cluster.placed("urgent"), cluster.placed("small")) == (["n1"], [])


def test_a_hold_binds_the_queues_that_come_later_in_the_fair_share_order(cluster):
    cluster.configure(queues={"busy": {}, "idle": {}})
    cluster.node("n1", cpu=4)
    cluster.request("small", queue="busy", count=100)
    cluster.request("large", queue="idle", cpu=4)
    for container in cluster.running("small"):
        cluster.release(container)
    assert [each.request for each in cluster.running()] == ["large"]


def test_a_gang_gathers_its_nodes(cluster):
    for i in range(4):
        cluster.node(f"n{i}", cpu=1)
    cluster.request("first", count=4)
    cluster.request("gang", count=4, gang=True)
    cluster.request("small", count=100)
    for container in cluster.running("first"):
        cluster.release(container)
    assert len(cluster.placed("gang")) == 4


def test_a_large_request_does_not_wait_for_ever_on_a_node_whose_container_never_ends(cluster):
    for name in ("stuck", "busy"):
        cluster.node(name, cpu=4)
    cluster.request("service", nodes=["stuck"])
    cluster.request("first", count=4, nodes=["busy"])
    cluster.request("large", cpu=4)
    cluster.request("small", count=1000)
    for _ in range(40):
        cluster.advance("5m")
        cluster.release(next(each for each in cluster.running() if each.node == "busy"))
    assert cluster.of("allocated", "large")
