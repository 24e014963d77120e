"""Where containers go: locality, drivers, labels, lists, company and GPUs."""

import pytest

from tests.core.cluster import rejection


@pytest.fixture
def racks(cluster):
    """One core each: a1 and a2 in rack a, b1 and b2 in rack b."""
    for name in ("a1", "a2", "b1", "b2"):
        cluster.node(name, cpu=1, rack=name[0], labels={"spot": ""} if name[1] == "2" else {})
    return cluster


def starts(cluster, id):
    return [(each.time, each.node, each.locality) for each in cluster.of("allocated", id)]


def test_a_pinned_request_never_leaves_its_node(racks):
    racks.request("job", count=2, nodes=["a1"])
    racks.advance("1h")
    assert racks.placed("job") == ["a1"]
    assert racks.waiting("job").code == "capacity"


def test_named_nodes_come_before_named_racks(racks):
    racks.request("job", count=4, nodes=["b2"], racks=["a"])
    assert starts(racks, "job") == [(0, "b2", "node"), (0, "a1", "rack"), (0, "a2", "rack")]


def test_relax_rack_opens_the_rack_after_the_wait_and_no_more(racks):
    racks.request("job", count=4, nodes=["b2"], relax="rack")
    racks.advance("1h")
    assert starts(racks, "job") == [(0, "b2", "node"), (3, "b1", "rack")]
    assert [each.code for each in racks.of("waiting")] == ["locality", "capacity"]


def test_relax_any_opens_everything_after_twice_the_wait(racks):
    racks.configure(locality_wait=10)
    racks.advance(100)
    racks.request("job", count=3, nodes=["b2"], relax="any")
    racks.advance("1h")
    assert starts(racks, "job") == [(100, "b2", "node"), (110, "b1", "rack"), (120, "a1", "any")]


def test_named_racks_open_to_anywhere_after_twice_the_wait(racks):
    racks.request("job", count=3, racks=["b"], relax="any")
    racks.advance("1h")
    assert [(time, locality) for time, _, locality in starts(racks, "job")] == [(0, "rack"), (0, "rack"), (6, "any")]


def test_of_the_open_levels_the_closest_with_room_wins(racks):
    racks.request("filler", count=4)
    racks.request("job", count=2, nodes=["b2"], relax="any")
    racks.advance("1m")
    racks.finish("filler")
    assert starts(racks, "job") == [(60, "b2", "node"), (60, "b1", "rack")]


def test_the_wait_counts_from_acceptance(racks):
    racks.request("first", nodes=["b2"])
    racks.request("job", count=2, nodes=["a1"], relax="rack", after=[{"id": "first"}])
    racks.advance(10)
    racks.finish("first")
    assert starts(racks, "job") == [(10, "a1", "node"), (10, "a2", "rack")]


def test_relax_loosens_no_other_field(racks):
    racks.request("job", count=4, nodes=["a1"], relax="any", where="!spot", deny={"nodes": ["b1"]})
    racks.advance("1h")
    assert racks.placed("job") == ["a1"]


@pytest.mark.parametrize("lists", [{}, {"nodes": []}, {"nodes": [], "racks": []}])
def test_with_no_place_named_any_is_anywhere_at_once(racks, lists):
    racks.request("job", count=4, relax="any", **lists)
    assert len(racks.placed("job")) == 4


@pytest.mark.parametrize("fields", [{"relax": "rack"}, {"nodes": []}, {"racks": []}, {"nodes": [], "relax": "rack"}])
def test_an_illegal_locality_is_rejected(racks, fields):
    assert rejection(racks.request("job", **fields)).code == "invalid"


@pytest.mark.parametrize("excluded", [{"deny": {"nodes": ["a2"]}}, {"where": "!spot"}])
def test_a_named_node_that_is_excluded_still_opens_its_rack(racks, excluded):
    racks.request("job", nodes=["a2"], relax="rack", **excluded)
    assert racks.waiting("job").code == "locality"
    racks.advance(3)
    assert racks.placed("job") == ["a1"]


def test_a_named_node_that_is_lost_still_opens_its_rack(racks):
    racks.do("node_lost", node="a2")
    racks.request("job", nodes=["a2"], relax="rack")
    racks.advance(3)
    assert racks.placed("job") == ["a1"]


def test_a_request_waits_for_a_node_that_has_yet_to_come(racks):
    racks.request("job", nodes=["c1"])
    assert (racks.waiting("job").code, racks.waiting("job").field) == ("no_node", "nodes")
    racks.node("c1")
    assert racks.placed("job") == ["c1"]


def test_deny_beats_everything_else(racks):
    racks.do("restrict", app="app", allow={"nodes": ["a1"]})
    racks.request("job", nodes=["a1"], prefer="node = a1", deny={"racks": ["a"]})
    assert (racks.placed("job"), racks.waiting("job").field) == ([], "deny")


def test_every_field_and_driver_where_apply_to_a_driver(racks):
    racks.configure(driver_where="!spot")
    racks.request("driver", role="driver", count=2, racks=["b"])
    racks.request("task", racks=["b"])
    assert (racks.placed("driver"), racks.placed("task")) == (["b1"], ["b2"])
    racks.request("pinned", role="driver", nodes=["a2"])
    assert racks.waiting("pinned").field == "driver_where"
    racks.configure()
    assert racks.placed("pinned") == ["a2"]


def test_prefer_is_soft(racks):
    racks.request("job", count=3, prefer="spot")
    assert [each.node for each in racks.running("job")] == ["a2", "b2", "a1"]


def test_restrict_binds_present_and_future_requests_at_every_priority(racks):
    racks.request("running", nodes=["b1"])
    racks.do("pause")
    racks.request("present", count=4, priority=-5)
    racks.do("restrict", app="app", allow={"nodes": ["b2"], "racks": ["a"]}, deny={"nodes": ["a1"]})
    racks.request("future", role="driver", priority=5)
    racks.do("resume")
    assert racks.placed(app="app") == ["a2", "b1", "b2"]
    racks.request("job", app="other")
    assert racks.placed(app="other") == ["a1"]


def test_restrict_replaces_both_lists_and_outlives_the_requests(racks):
    racks.do("restrict", app="app", allow={"racks": ["a"]}, deny={"nodes": ["b1"]})
    racks.request("first")
    racks.finish("first")
    racks.request("job", count=4)
    assert racks.placed("job") == ["a1", "a2"]
    racks.do("restrict", app="app", deny={"nodes": ["b2"]})
    assert racks.placed("job") == ["a1", "a2", "b1"]


@pytest.mark.parametrize(
    ("fields", "admitted"),
    [
        *[({"where": where}, True) for where in ("team", "team = ml", "team in (ml, db)", "team & !spot")],
        *[({"where": where}, False) for where in ("!team | node = n1", "team != db", "team not in (db)", "node = n1")],
        ({"queue": "ml"}, True),
        ({"nodes": ["n1"]}, False),
        ({"prefer": "team"}, False),
        ({}, False),
    ],
    ids=str,
)
def test_an_exclusive_label_keeps_a_node_for_those_who_ask_for_it(cluster, fields, admitted):
    cluster.configure(exclusive=["team"], queues={"ml": {"where": "team = ml"}})
    cluster.node("n1", labels={"team": "ml"})
    cluster.request("job", **fields)
    assert bool(cluster.placed("job")) == admitted


def test_same_binds_all_containers_to_one_value(racks):
    racks.request("filler", nodes=["a1"])
    racks.request("job", count=3, same="rack")
    racks.finish("filler")
    assert racks.placed("job") == ["b1", "b2"]


def test_spread_counts_this_request_alone(cluster):
    for name in ("a1", "a2", "b1"):
        cluster.node(name, rack=name[0])
    for id in ("one", "two"):
        cluster.request(id, count=5, spread={"by": "rack", "max": 2})
        assert sorted(each.rack for each in cluster.running(id)) == ["a", "a", "b", "b"]
    [ended] = [each for each in cluster.running("two") if each.rack == "b"][:1]
    assert cluster.release(ended)[1].rack == "b"


@pytest.mark.parametrize("fields", [{"same": "zone"}, {"spread": {"by": "zone", "max": 9}}])
def test_a_node_without_the_key_takes_no_same_or_spread(racks, fields):
    racks.request("job", **fields)
    assert (racks.waiting("job").code, racks.waiting("job").field) == ("no_node", *fields)


def test_near_waits_for_its_company(racks):
    racks.request("job", count=2, near={"app": "db", "by": "rack"})
    assert racks.waiting("job").field == "near"
    racks.request("main", app="db", nodes=["b1"])
    assert racks.placed("job") == ["b2"]


def test_avoid_minds_one_request_or_the_whole_app(cluster):
    for name in ("n1", "n2"):
        cluster.node(name)
        cluster.request(name, app="db", nodes=[name])
    cluster.request("one", avoid={"app": "db", "id": "n1"})
    cluster.request("all", avoid={"app": "db"})
    assert (cluster.placed("one"), cluster.placed("all")) == (["n2"], [])
    cluster.finish("n1", app="db")
    assert cluster.placed("all") == ["n1"]


def test_a_fraction_of_a_gpu_must_fit_on_one_device(cluster):
    cluster.node("n1", gpu=2)
    cluster.request("job", count=3, gpu=0.6)
    assert sorted(each.gpus for each in cluster.running("job")) == [[0], [1]]
    cluster.request("rest", count=2, gpu=0.4)
    assert cluster.waiting("job").code == "capacity"


def test_whole_gpus_share_no_device(cluster):
    cluster.node("n1", gpu=4)
    cluster.request("part", gpu=0.1)
    cluster.request("whole", count=2, gpu=2)
    [part], [whole] = cluster.running("part"), cluster.running("whole")
    assert len({*part.gpus, *whole.gpus}) == 3


def test_work_without_gpus_goes_to_nodes_without_them_first(cluster):
    cluster.node("gpus", cpu=2, gpu=2)
    cluster.node("plain", cpu=64)
    cluster.request("job", cpu=2)
    assert cluster.placed("job") == ["plain"]
