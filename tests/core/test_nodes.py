"""Heartbeats, operators' labels, drains and loss."""

from tests.core.cluster import types


def test_the_first_heartbeat_registers_a_node_and_wakes_what_waits(cluster):
    cluster.request("job")
    assert cluster.waiting("job").code == "no_node"
    [allocated] = cluster.node("n1", address="10.0.0.1")
    assert (allocated.node, allocated.rack, allocated.address) == ("n1", "default", "10.0.0.1")


def test_a_heartbeat_is_the_whole_description(cluster):
    cluster.node("n1", rack="r1", labels={"ssd": ""})
    cluster.node("n1")
    cluster.request("job", where="ssd | rack = r1")
    assert cluster.placed("job") == []


def test_an_unhealthy_node_keeps_its_containers_and_takes_nothing_new(cluster):
    cluster.node("n1")
    cluster.request("old")
    assert cluster.node("n1", healthy=False) == []
    cluster.request("new")
    assert "unhealthy" in cluster.waiting("new").message
    cluster.node("n1")
    assert cluster.placed() == ["n1", "n1"]


def test_a_node_that_shrinks_keeps_its_containers_and_takes_no_more_until_it_has_room(cluster):
    cluster.node("n1", cpu=4)
    cluster.request("old", count=4)
    assert cluster.node("n1", cpu=2) == []
    cluster.request("new")
    cluster.release(*cluster.running("old")[:2])
    assert cluster.placed("new") == []
    cluster.release(cluster.running("old")[0])
    assert cluster.placed("new") == ["n1"]


def test_a_gpu_that_is_gone_is_not_given_out_again(cluster):
    cluster.node("n1", gpu=2)
    cluster.request("old", count=2, gpu=1)
    cluster.node("n1", gpu=1)
    cluster.request("new", count=2, gpu=1)
    cluster.finish("old")
    assert [each.gpus for each in cluster.running("new")] == [[0]]


def test_a_new_boot_loses_the_earlier_containers(cluster):
    cluster.node("n1", boot="a")
    cluster.request("job")
    assert cluster.node("n1") == cluster.node("n1", boot="a") == []
    released, again = cluster.node("n1", boot="b")
    assert (released.reason, released.requeued, again.attempt) == ("node_lost", True, 2)


def test_an_allocation_up_to_seen_that_is_in_neither_list_is_lost(cluster):
    cluster.node("n1")
    cluster.request("job", count=4, requeue=False)
    runs, exited, missing, unseen = cluster.running("job")
    assert cluster.node("n1", seen=unseen.seq) == [], "without `running`, nothing is known"
    report = {"container": exited.container, "exit_code": 3}
    cluster.node("n1", seen=missing.seq, running=[runs.container], exited=[report])
    endings = {each.container: (each.reason, each.exit_code) for each in cluster.of("released")}
    assert endings == {exited.container: ("failed", 3), missing.container: ("node_lost", None)}


def test_an_exit_may_be_reported_again(cluster):
    cluster.node("n1")
    cluster.request("job")
    exited = [{"container": cluster.running("job")[0].container, "exit_code": 0}]
    assert types(cluster.node("n1", exited=exited)) == ["released", "finished"]
    assert cluster.node("n1", exited=exited) == []


def test_a_node_cannot_end_the_container_of_another(cluster):
    cluster.node("n1")
    cluster.request("job")
    assert cluster.node("n2", exited=[{"container": cluster.running("job")[0].container}]) == []


def test_a_node_takes_nothing_while_it_runs_a_released_container(cluster):
    cluster.node("n1")
    cluster.request("old")
    [old] = cluster.running("old")
    cluster.release(old)
    cluster.node("n1", running=[old.container])
    cluster.request("new")
    assert cluster.placed("new") == []
    cluster.node("n1", running=[])
    assert cluster.placed("new") == ["n1"]


def test_a_node_that_runs_nothing_takes_no_command(cluster):
    cluster.node("n1", runs=False)
    cluster.request("bare")
    cluster.request("job", command=["true"])
    assert (cluster.placed("bare"), cluster.waiting("job").field) == (["n1"], "command")


def test_set_overrides_and_remove_hides_until_reset(cluster):
    cluster.node("n1", labels={"team": "web", "spot": ""})
    cluster.do("label", node="n1", set={"team": "ml"}, remove=["spot"])
    cluster.node("n1", labels={"team": "db", "spot": ""})
    cluster.request("operator", where="team = ml & !spot")
    cluster.request("node", where="team = db & spot")
    assert (cluster.placed("operator"), cluster.placed("node")) == (["n1"], [])
    assert types(cluster.do("label", node="n1", reset=["team", "spot"])) == ["allocated"]
    assert (cluster.placed("operator"), cluster.placed("node")) == (["n1"], ["n1"])


def test_a_label_may_come_first_and_outlives_the_loss_of_its_node(cluster):
    cluster.do("label", node="n1", set={"team": "ml"})
    cluster.request("job", where="team = ml")
    cluster.node("n1")
    cluster.do("node_lost", node="n1")
    cluster.node("n1")
    assert [each.attempt for each in cluster.of("allocated")] == [1, 2]


def test_forget_drops_the_labels_and_the_drain_of_a_lost_node(cluster):
    cluster.node("n1")
    cluster.do("label", node="n1", set={"team": "ml"})
    cluster.do("node_lost", node="n1")
    cluster.do("drain", node="n1")
    cluster.do("forget", node="n1")
    cluster.node("n1")
    cluster.request("job", where="!team")
    assert cluster.placed("job") == ["n1"]


def test_a_drain_ends_placement_at_once_and_drained_follows_when_the_node_is_empty(cluster):
    cluster.node("n1")
    cluster.request("old", count=2)
    assert cluster.do("drain", node="n1") == []
    cluster.request("new")
    assert "draining" in cluster.waiting("new").message
    assert cluster.advance("1d") == []
    assert types(cluster.finish("old"))[-1] == "drained"
    assert [each.node for each in cluster.of("drained")] == ["n1"]


def test_an_empty_node_is_drained_at_once(cluster):
    cluster.node("n1")
    assert types(cluster.do("drain", node="n1", timeout="1h")) == ["drained"]
    assert cluster.advance("2h") == []


def test_drained_comes_only_after_the_last_stop_is_confirmed_or_forced(cluster):
    cluster.node("n1")
    cluster.request("job", count=2, grace=10)
    cluster.node("n2")
    cluster.do("drain", node="n1", timeout="1m")
    first, second = cluster.advance("1m")
    assert (first.reason, first.time, second.deadline) == ("drained", 60, 70)
    released, again = cluster.release(first)
    assert (released.reason, released.requeued, again.node, again.attempt) == ("drained", True, "n2", 2)
    assert types(cluster.advance("1m")) == ["released", "drained", "allocated"]
    assert cluster.of("drained")[0].time == 70


def test_a_drain_lasts_through_restarts_until_undrain(cluster):
    cluster.node("n1", boot="a")
    cluster.do("drain", node="n1")
    cluster.request("job")
    cluster.do("node_lost", node="n1")
    cluster.node("n1", boot="b")
    assert cluster.placed("job") == []
    cluster.do("undrain", node="n1")
    assert cluster.placed("job") == ["n1"]


def test_undrain_calls_off_the_timeout(cluster):
    cluster.node("n1")
    cluster.request("job")
    cluster.do("drain", node="n1", timeout="1m")
    cluster.do("undrain", node="n1")
    assert cluster.advance("1h") == []


def test_a_repeated_drain_or_undrain_and_one_for_a_lost_node_are_no_errors(cluster):
    cluster.node("n1")
    for lost in (False, True):
        if lost:
            cluster.do("node_lost", node="n1")
        for type in ("undrain", "drain", "drain", "undrain", "undrain"):
            assert types(cluster.do(type, node="n1", ref="r", by="me", note="why"))[-1] == "applied"


def test_a_draining_node_that_is_lost_is_drained(cluster):
    cluster.node("n1")
    cluster.request("job", requeue=False)
    cluster.do("drain", node="n1")
    assert types(cluster.do("node_lost", node="n1")) == ["released", "finished", "drained"]


def test_a_lost_container_is_placed_again_as_a_new_attempt(cluster):
    cluster.node("n1")
    cluster.request("job")
    cluster.request("once", requeue=False)
    cluster.node("n2")
    cluster.do("node_lost", node="n1")
    first, second = cluster.of("allocated", "job")
    assert (second.node, second.index, second.attempt) == ("n2", 0, 2)
    assert second.container != first.container
    assert [(each.reason, each.requeued) for each in cluster.of("released")] == [
        ("node_lost", True),
        ("node_lost", False),
    ]
    assert cluster.status("once") == "failed"


def test_a_pause_ends_placement_and_verdicts_and_all_else_goes_on(cluster):
    cluster.node("n1")
    cluster.request("kept")
    cluster.request("brief", max_runtime=5, grace=0)
    cluster.do("pause")
    assert types(cluster.request("new")) == ["accepted", "waiting"]
    assert cluster.waiting("new").code == "paused"
    assert cluster.do("node_lost", node="n1") == []
    cluster.advance(5)
    assert cluster.status("brief") == "failed"
    cluster.node("n1")
    assert types(cluster.do("resume")) == ["allocated"]


def test_a_node_that_stayed_silent_through_a_pause_is_lost_at_its_end(cluster):
    cluster.node("n1")
    cluster.request("job")
    cluster.do("pause")
    cluster.do("node_lost", node="n1")
    assert cluster.do("resume")[0].reason == "node_lost"
