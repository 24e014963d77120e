"""When nodes, labels or rules change: repack, else move, else drop; the newest first."""

import pytest

from tests.core.plan.scenario import stage, times

CHANGES = {
    "lost": lambda node: {"type": "node_lost", "node": node},
    "drained": lambda node: {"type": "drain", "node": node},
    "relabelled": lambda node: {"type": "label", "node": node, "remove": ["ib"]},
    "shrunk": lambda node: {"type": "heartbeat", "node": node, "resources": {"cpu": 4}, "labels": {"ib": ""}},
    "denied": lambda node: {"type": "restrict", "app": "app", "deny": {"nodes": [node]}},
    "maintained": lambda node: {"type": "drain", "node": node, "start": 50, "end": 1000},
}


@pytest.fixture(params=CHANGES)
def spoil(request, cluster):
    """Two nodes, and a way to take away the one that a reservation stands on."""
    for name in ("n1", "n2"):
        cluster.node(name, labels={"ib": ""})
    return lambda id: cluster.send(CHANGES[request.param](*cluster.nodes_of(id)))


def news(cluster):
    return [(each.type, each.reservation) for each in cluster.outputs if each.type.startswith("reservation_")]


def test_it_is_repacked_in_place(cluster, spoil):
    cluster.reserve("r", stage(100, where="ib"), earliest=100)
    cluster.request("job", cpu=8, reservation="r")
    spoil("r")
    cluster.until(100)
    assert not news(cluster) and len(cluster.running("job")) == 1


@pytest.mark.parametrize("hit", ["old", "new"])
def test_the_newest_moves_whichever_was_hit(cluster, spoil, hit):
    for id in ("old", "new"):
        cluster.reserve(id, stage(100, where="ib"), earliest=100, deadline=400)
    cluster.request("job", cpu=8, reservation="new")
    spoil(hit)
    assert news(cluster) == [("reservation_moved", "new")]
    assert times(cluster.of("reservation_moved")[0]) == [(200, 300)]
    cluster.until(200)
    assert [each.time for each in cluster.running("job")] == [200]


@pytest.mark.parametrize("hit", ["old", "new"])
def test_the_newest_drops_and_what_waits_on_it_is_cancelled(cluster, spoil, hit):
    for id in ("old", "new"):
        cluster.reserve(id, stage(100, where="ib"), earliest=100, deadline=200)
        cluster.request(id, cpu=8, reservation=id)
    spoil(hit)
    assert news(cluster) == [("reservation_dropped", "new")]
    assert (cluster.status("old"), cluster.status("new")) == (None, "cancelled")


def test_of_several_newer_ones_only_the_newest_gives_way(cluster):
    for number in range(4):
        cluster.node(f"n{number}")
    for number in range(4):
        cluster.reserve(f"r{number}", stage(10), earliest=100, deadline=110)
    cluster.send(CHANGES["lost"](*cluster.nodes_of("r0")))
    assert news(cluster) == [("reservation_dropped", "r3")]


def test_running_containers_stay_on_a_relabelled_node(cluster):
    cluster.node("n1", labels={"ib": ""})
    cluster.reserve("r", stage(100, where="ib"), deadline=100)
    cluster.request("job", cpu=8, count=2, reservation="r")
    cluster.send(CHANGES["relabelled"]("n1"))
    assert not news(cluster) and not cluster.stopping()
    cluster.finish("job")
    assert "meets `ib`" in cluster.of("reservation_dropped")[0].message
    assert cluster.status("job") == "cancelled"


def test_an_open_window_that_loses_a_node_takes_another_from_a_borrower(cluster):
    cluster.node("n1")
    cluster.node("n2")
    cluster.reserve("r", stage(1000))
    cluster.request("job", cpu=8, reservation="r")
    cluster.request("hog", cpu=8)
    cluster.until(100)
    cluster.do("node_lost", node=cluster.placed("job")[0])
    cluster.confirm()
    assert not news(cluster) and [each.attempt for each in cluster.running("job")] == [2]


def test_later_stages_follow_one_that_moves(cluster):
    cluster.node("n1")
    cluster.reserve("r", stage(10), stage(10), stage(10), mode="order", earliest=100)
    cluster.until(105)
    cluster.do("drain", node="n1", start=112, end=150)
    assert times(cluster.of("reservation_moved")[0]) == [(100, 110), (150, 160), (160, 170)]


def test_any_falls_back_on_another_stage(cluster):
    cluster.node("n1", labels={"ib": ""})
    cluster.reserve("r", stage(10, where="ib"), stage(20), mode="any", earliest=100)
    cluster.request("job", reservation="r")
    cluster.send(CHANGES["relabelled"]("n1"))
    assert cluster.of("reservation_moved")[0].stages == [{"stage": 1, "start": 100, "end": 120}]
    assert cluster.status("job") == "cancelled"


def test_an_unhealthy_node_is_left_if_possible_but_costs_no_reservation(cluster):
    cluster.node("n1")
    cluster.reserve("r", stage(10), earliest=100)
    cluster.node("n1", healthy=False)
    assert not news(cluster) and cluster.nodes_of("r") == {"n1": 1}
    cluster.node("n2")
    cluster.until(100)
    assert cluster.nodes_of("r") == {"n2": 1}


def test_a_forgotten_node_leaves_nothing_to_the_next_in_its_slot(cluster):
    cluster.node("n1")
    cluster.reserve("r", stage(10, nodes=["n1"]), earliest=100)
    cluster.do("drain", node="n1", start=500, end=600)
    with cluster.together():
        cluster.do("node_lost", node="n1")
        cluster.do("forget", node="n1")
        cluster.node("n2")
    assert news(cluster) == [("reservation_dropped", "r")] and cluster.state.next_deadline() is None
