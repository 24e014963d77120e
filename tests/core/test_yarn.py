"""The same answers as Hadoop YARN, wherever the two mean the same.

`yarn_eligible.jsonl` is our measurement of YARN 3.5.0's CapacityScheduler: a cluster, then 80 requests, each with
every node on which YARN would ever place it. The scenarios are named after tests in YARN's source.
"""

import json
from pathlib import Path

import pytest

SETUP, *CASES = map(json.loads, Path(__file__).with_name("yarn_eligible.jsonl").read_text().splitlines())


@pytest.mark.parametrize("case", CASES)
def test_the_eligible_nodes_are_the_same(cluster, case):
    cluster.send({"type": "configure", "config": SETUP["config"]}, *SETUP["cluster"])
    if case["restrict"]:
        cluster.do("restrict", app="app", **case["restrict"])
    cluster.request("job", count=len(SETUP["cluster"]), cpu=256, **case["request"])
    cluster.advance("1h")
    assert cluster.of("accepted")
    assert cluster.placed("job") == case["eligible"]


def test_locality_constraints(cluster):
    cluster.node("stranger", rack="r1")
    cluster.node("mate", rack="r0")
    cluster.request("job", nodes=["host"])
    cluster.advance("1h")
    cluster.node("host", rack="r0")
    assert [each.node for each in cluster.of("allocated")] == ["host"]


def test_locality_constraints_with_a_blacklist(cluster):
    cluster.node("host", rack="r0", healthy=False)
    cluster.node("mate", rack="r0")
    cluster.do("restrict", app="app", deny={"nodes": ["mate"]})
    cluster.request("job", nodes=["host"], relax="rack")
    cluster.advance("1h")
    cluster.do("restrict", app="app", deny={"racks": ["r0"]})
    assert cluster.placed("job") == []
    cluster.do("restrict", app="app")
    assert cluster.placed("job") == ["mate"]


@pytest.mark.parametrize("count", [3, 100])
def test_locality_scheduling(cluster, count):
    """YARN counts offers where Treadle counts seconds; in both, the delay does not grow with the request."""
    cluster.node("foreign", cpu=1, rack="r2")
    cluster.request("job", count=count, nodes=["h0", "h1"], relax="any")
    cluster.advance(10)
    cluster.node("h0", cpu=1, rack="r0")
    cluster.node("h1", cpu=1, rack="r1")
    assert [(each.time, each.locality) for each in cluster.running("job")] == [(6, "any"), (10, "node"), (10, "node")]


def test_rack_locality_delay_scheduling(cluster):
    for name, rack in (("host", "r0"), ("mate", "r0"), ("foreign", "r1")):
        cluster.node(name, cpu=1, rack=rack, healthy=name != "host")
    cluster.request("job", count=2, nodes=["host"], relax="any")
    cluster.advance("1m")
    assert [(each.time, each.node) for each in cluster.running("job")] == [(3, "mate"), (6, "foreign")]


def test_strict_locality_and_cancelling_it(cluster):
    for name in ("node1", "node2"):
        cluster.node(name, cpu=1)
    cluster.request("strict", count=2, nodes=["node1"])
    cluster.advance("1h")
    assert cluster.placed() == ["node1"]
    cluster.request("loose")
    assert cluster.placed("loose") == ["node2"], "the strict request holds nothing on node2"


def test_blacklist_nodes(cluster):
    cluster.node("host", memory="16Gi")
    cluster.do("restrict", app="app", deny={"nodes": ["host"]})
    cluster.request("job", memory="1Gi")
    assert cluster.placed("job") == []
    cluster.do("restrict", app="app")
    assert cluster.placed("job") == ["host"]


def test_container_allocate_with_labels(cluster):
    cluster.configure(exclusive=["pool"])
    for name, labels in (("h1", {"pool": "x"}), ("h2", {"pool": "y"}), ("h3", {})):
        cluster.node(name, labels=labels)
    for id, where in (("x", "pool = x"), ("y", "pool = y"), ("plain", None)):
        cluster.request(id, where=where)
    assert [each.node for each in cluster.running()] == ["h1", "h2", "h3"]


def test_preference_of_needy_apps_towards_node_partitions(cluster):
    """A partition that lends its idle room is, here, a label that the other requests prefer to be without."""
    cluster.node("shared", cpu=8, labels={"y": ""})
    cluster.node("plain", cpu=100)
    with cluster.together():
        cluster.request("older", count=8, prefer="!y")
        cluster.request("newer", count=8, where="y")
    assert (cluster.placed("older"), cluster.placed("newer")) == (["plain"] * 8, ["shared"] * 8)


def test_unlabelled_requests_borrow_only_when_nothing_else_has_room(cluster):
    cluster.node("shared", cpu=10, labels={"x": ""})
    cluster.request("borrower", count=10, prefer="!x")
    assert cluster.placed("borrower") == ["shared"] * 10


def test_am_container_allocation_will_always_be_exclusive(cluster):
    cluster.configure(driver_where="!x")
    cluster.node("shared", labels={"x": ""})
    cluster.request("master", role="driver")
    cluster.advance("1h")
    assert cluster.waiting("master").code == "no_node"


@pytest.fixture
def four(cluster):
    for i in range(4):
        cluster.node(f"n{i}", cpu=16)
    return cluster


def test_placement_rejection(four):
    """The fifth container waits, where YARN rejects it."""
    four.request("foo", count=5, avoid={"id": "foo"})
    assert (four.placed("foo"), four.waiting("foo").field) == (["n0", "n1", "n2", "n3"], "avoid")


def test_cardinality_placement(four):
    four.request("foo", count=8, spread={"by": "node", "max": 4})
    placed = four.placed("foo")
    assert (len(placed), max(map(placed.count, placed))) == (8, 4)


def test_affinity_placement(four):
    with four.together():
        four.request("foo", count=4, near={"id": "bar"})
        four.request("bar", nodes=["n2"])
    assert four.placed() == ["n2"] * 5


def test_intra_app_anti_affinity(four):
    four.request("mappers", count=10, avoid={"id": "mappers"})
    four.request("later", avoid={"id": "mappers"})
    assert (len(four.placed("mappers")), four.placed("later")) == (4, [])
