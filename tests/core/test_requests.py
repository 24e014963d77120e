"""A request's life: repeats, resize, release, cancel, limits on time, retries, ties, sync and ref."""

import pytest

from tests.core.cluster import Cluster, rejection, types
from treadle.core.decide import decide


@pytest.fixture
def cluster(cluster):
    cluster.node("n1", cpu=4, memory="16Gi")
    return cluster


def test_what_an_allocation_says(cluster):
    launch = {"command": ["echo", "$HOME"], "cwd": "/srv", "env": {"A": "1"}, "user": "ann"}
    cluster.advance(1.5)
    accepted, first, second = cluster.request("job", count=2, **launch)
    assert vars(accepted) == {"type": "accepted", "time": 1.5, "seq": 1, "app": "app", "request": "job"}
    expected = {"app": "app", "request": "job", "index": 0, "attempt": 1, "node": "n1", "rack": "default", **launch}
    assert vars(first).items() >= expected.items()
    assert (first.address, first.gpus, first.locality, first.peers) == (None, None, None, None)
    assert (second.index, second.container != first.container) == (1, True)


def test_a_request_sent_again_with_the_same_meaning_starts_nothing(cluster):
    cluster.request("job", cpu=0.5, memory="1Gi", where="!a&&!b", nodes=["n1", "n2"], max_runtime="1m", by="ann")
    same = {"memory": "1024m", "cpu": "500m", "where": "not a and not b", "nodes": ["n2", "n1"], "max_runtime": 60}
    assert types(cluster.request("job", **same, count=1, queue="default", note="again")) == ["accepted"]
    cluster.finish("job")
    [finished] = cluster.request("job", **same)
    assert (finished.type, finished.status) == ("finished", "succeeded")


@pytest.mark.parametrize("change", [{"count": 2}, {"cpu": 2}, {"priority": 1}, {"nodes": ["n1"]}, {"env": {"A": ""}}])
def test_the_same_id_with_other_content_is_a_conflict(cluster, change):
    cluster.request("job")
    assert rejection(cluster.request("job", **change)).code == "conflict"
    assert types(cluster.request("job", app="other", **change))[0] == "accepted"


def test_a_repeat_does_not_undo_a_resize(cluster):
    cluster.request("job")
    cluster.do("resize", app="app", id="job", count=2)
    assert types(cluster.request("job")) == ["accepted"]
    assert len(cluster.placed("job")) == 2


def test_an_id_is_remembered_for_id_memory_after_it_finishes(cluster):
    cluster.request("job")
    cluster.advance("2d")
    cluster.finish("job")
    cluster.advance("23h59m")
    assert types(cluster.request("job")) == ["finished"]
    cluster.advance("2m")
    assert types(cluster.request("job", count=2)) == ["accepted", "allocated", "allocated"]


def test_a_billion_containers_wait_as_a_number(cluster):
    cluster.request("job", count=1_000_000_000)
    assert len(cluster.placed("job")) == 4
    assert cluster.do("sync", app="app")[0].requests[0]["waiting"] == 999_999_996


def test_a_large_request_is_placed_over_several_calls():
    cluster = Cluster(budget=10)
    cluster.node("n1", cpu=100)
    cluster.request("job", count=100)
    assert [each.index for each in cluster.running("job")] == list(range(100))
    assert len(cluster.journal) > 10
    assert not decide(cluster.state, [], 0).facts


def test_shrinking_withdraws_only_containers_that_wait(cluster):
    cluster.request("job", count=10)
    assert cluster.do("resize", app="app", id="job", count=1) == []
    assert types(cluster.finish("job")) == ["released"] * 4 + ["finished"]
    assert cluster.status("job") == "succeeded"


def test_growing_goes_on_with_the_next_index(cluster):
    cluster.request("job", count=2)
    cluster.release(cluster.running("job")[0])
    assert [each.index for each in cluster.do("resize", app="app", id="job", count=4)] == [2, 3]


def test_a_release_frees_the_room_at_once_and_the_first_ending_wins(cluster):
    cluster.request("job", cpu=4)
    cluster.request("next", cpu=4)
    [container] = cluster.running("job")
    released, finished, allocated = cluster.release(container)
    assert (released.reason, released.exit_code, released.requeued) == ("finished", 0, False)
    assert (finished.status, allocated.request) == ("succeeded", "next")
    assert cluster.release(container, exit_code=1) == []


def test_an_app_cannot_release_the_container_of_another(cluster):
    cluster.request("job")
    container = cluster.running("job")[0].container
    assert rejection(cluster.do("release", app="other", container=container)).code == "not_found"


def test_one_failure_fails_the_request_when_all_have_ended(cluster):
    cluster.request("job", count=2)
    [released] = cluster.release(cluster.running("job")[0], exit_code=7)
    assert (released.reason, released.exit_code) == ("failed", 7)
    cluster.finish("job")
    assert cluster.status("job") == "failed"


def test_retries_are_further_attempts_for_each_container(cluster):
    cluster.request("job", count=2, retries=2)
    for _ in range(3):
        assert cluster.status("job") is None
        cluster.finish("job", exit_code=1)
    attempts = sorted((each.index, each.attempt) for each in cluster.of("allocated"))
    assert attempts == [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3)]
    assert cluster.status("job") == "failed"


def test_a_loss_uses_up_no_retry_and_a_later_success_counts(cluster):
    cluster.request("job", retries=1)
    cluster.do("node_lost", node="n1")
    cluster.node("n1")
    cluster.finish("job", exit_code=1)
    cluster.finish("job")
    assert (cluster.of("released")[-1].attempt, cluster.status("job")) == (3, "succeeded")


def test_max_runtime_stops_a_container_whose_room_stays_taken_through_the_grace(cluster):
    cluster.request("job", cpu=4, max_runtime="1m")
    cluster.request("next", cpu=4)
    [stopping] = cluster.advance(89)
    assert (stopping.time, stopping.reason, stopping.deadline) == (60, "timeout", 90)
    released, finished, allocated = cluster.advance(1)
    assert (released.reason, released.exit_code, finished.status, allocated.time) == ("timeout", None, "failed", 90)


def test_max_runtime_counts_from_the_start_of_each_container(cluster):
    cluster.request("job", cpu=4, count=2, max_runtime=10, grace=0)
    cluster.advance("1m")
    assert [each.time for each in cluster.of("stopping")] == [10, 20]


def test_a_release_confirms_a_stop_whose_reason_stands(cluster):
    cluster.request("job", max_runtime=10)
    cluster.advance(10)
    released, finished = cluster.finish("job", exit_code=0)
    assert (released.reason, released.exit_code, finished.status) == ("timeout", 0, "failed")


def test_cancel_withdraws_what_waits_and_stops_what_runs(cluster):
    cluster.request("job", count=10, retries=3)
    assert [each.reason for each in cluster.do("cancel", app="app", id="job")] == ["cancelled"] * 4
    assert cluster.do("cancel", app="app", id="job") == []
    assert types(cluster.confirm()) == ["released"] * 4 + ["finished"]
    assert cluster.status("job") == "cancelled"
    assert cluster.do("cancel", app="app", id="job") == []


def test_cancel_without_an_id_takes_all_of_one_app(cluster):
    for app, id in (("a", "x"), ("a", "y"), ("b", "x")):
        cluster.request(id, app=app, cpu=100)
    assert [(each.app, each.status) for each in cluster.do("cancel", app="a")] == [("a", "cancelled")] * 2


def test_cancel_may_keep_what_runs(cluster):
    cluster.request("job", count=10)
    assert cluster.do("cancel", app="app", id="job", keep_running=True) == []
    assert types(cluster.finish("job")) == ["released"] * 4 + ["finished"]
    assert cluster.status("job") == "cancelled"


def test_cancel_with_containers_stops_only_those(cluster):
    cluster.request("job", count=5)
    chosen = cluster.running("job")[1].container
    assert [each.container for each in cluster.do("cancel", app="app", containers=[chosen])] == [chosen]
    released, allocated = cluster.confirm()
    assert (released.reason, released.requeued, allocated.index) == ("cancelled", False, 4)


def test_a_container_that_is_cancelled_while_it_is_being_stopped_does_not_come_back(cluster):
    cluster.request("job")
    cluster.node("n2")
    [stopping] = cluster.do("drain", node="n1", timeout=0)
    cluster.do("cancel", app="app", containers=[stopping.container])
    cluster.confirm()
    assert cluster.placed("job") == []


def test_max_running(cluster):
    cluster.request("job", count=3, max_running=2)
    waiting = cluster.waiting("job")
    assert (len(cluster.placed("job")), waiting.code, waiting.field) == (2, "quota", "max_running")
    assert types(cluster.release(cluster.running("job")[0])) == ["released", "allocated"]


def test_after_waits_for_all_that_it_names(cluster):
    cluster.request("a")
    cluster.request("b", app="other")
    cluster.request("job", after=[{"id": "a"}, {"app": "other", "id": "b", "on": "any"}])
    assert cluster.waiting("job").code == "dependency"
    cluster.finish("a")
    assert cluster.placed("job") == []
    cluster.finish("b", app="other", exit_code=1)
    assert cluster.placed("job") == ["n1"]


def test_a_failure_cancels_the_whole_chain_after_it(cluster):
    with cluster.together():
        cluster.request("0")
        for step in range(1, 1500):
            cluster.request(str(step), after=[{"id": str(step - 1)}])
    cluster.finish("0", exit_code=1)
    assert [each.status for each in cluster.of("finished")] == ["failed"] + ["cancelled"] * 1499


@pytest.mark.parametrize(("exit_code", "then"), [(0, "allocated"), (1, "finished")])
def test_after_a_request_that_has_finished(cluster, exit_code, then):
    cluster.request("a")
    cluster.finish("a", exit_code=exit_code)
    assert types(cluster.request("job", after=[{"id": "a"}])) == ["accepted", then]


def test_a_request_is_cancelled_when_its_owner_finishes_but_not_when_that_starts_again(cluster):
    cluster.request("driver", role="driver", retries=1)
    cluster.request("tasks", count=9, owner="driver")
    cluster.finish("driver", exit_code=1)
    assert cluster.stopping() == []
    cluster.finish("driver")
    cluster.confirm()
    assert (cluster.status("tasks"), cluster.placed()) == ("cancelled", [])


def test_sync_is_answered_by_state(cluster):
    cluster.request("job", count=3, cpu=2)
    cluster.request("job", app="other", memory="1Gi")
    state, applied = cluster.do("sync", app="app", ref="s1")
    assert (state.ref, state.last, applied.ref) == ("s1", True, "s1")
    assert state.containers == [vars(each) for each in cluster.running(app="app")]
    assert [(each["request"], each["waiting"], each["code"]) for each in state.requests] == [("job", 1, "capacity")]
    assert len(cluster.do("sync", node="n1")[0].containers) == 3


@pytest.mark.parametrize("whose", [{"app": "nobody"}, {"node": "nowhere"}])
def test_the_state_of_a_stranger_is_empty(cluster, whose):
    [state] = cluster.do("sync", **whose)
    assert (state.requests, state.containers, state.last) == ([], [], True)


def test_a_large_state_comes_in_parts(cluster):
    cluster.request("job", count=40, cpu=0.1, command=["x" * 50_000])
    parts = cluster.do("sync", app="app")
    assert [each.last for each in parts] == [False] * (len(parts) - 1) + [True]
    assert sum(len(each.containers) for each in parts) == 40
    assert max(len(str(each)) for each in parts) < 900_000


@pytest.mark.parametrize(
    "message",
    [
        {"type": "request", "app": "app", "id": "job", "resources": {"cpu": 1}},
        {"type": "resize", "app": "app", "id": "job", "count": 1},
        {"type": "cancel", "app": "nobody"},
        {"type": "restrict", "app": "app"},
        {"type": "label", "node": "n1"},
        {"type": "configure", "config": {}},
        {"type": "pause"},
        {"type": "resume"},
    ],
    ids=lambda message: message["type"],
)
def test_a_ref_is_answered_even_if_nothing_changes(cluster, message):
    cluster.request("job")
    cluster.send(message | {"ref": "r1", "by": "ann", "note": "why"})
    assert [each.ref for each in cluster.of("applied")] == ["r1"]
