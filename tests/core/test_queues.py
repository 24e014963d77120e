"""The configuration, the order within and among queues, and their limits."""

from collections import Counter

import pytest

from tests.core.cluster import rejection, types


def shares(cluster):
    return dict(Counter(each.request for each in cluster.running()))


def start_order(cluster):
    """Ends one container after the other, and returns their requests."""
    order = []
    while running := cluster.running():
        order.append(running[0].request)
        cluster.release(running[0])
    return order


def test_configure_replaces_the_whole_configuration(cluster):
    cluster.configure(queues={"a": {}})
    cluster.configure(queues={"b.c": {}})
    assert rejection(cluster.request("job", queue="a")).code == "not_found"
    assert types(cluster.request("job", queue="b.c"))[0] == "accepted"
    assert types(cluster.request("other"))[0] == "accepted"


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"locality_wait": "soon"}, "config.locality_wait"),
        ({"driver_where": "a &"}, "config.driver_where"),
        ({"exclusiv": []}, "config.exclusiv"),
        ({"queues": {"a..b": {}}}, "config.queues.a..b"),
        ({"queues": {"etl": {"weight": 0}}}, "config.queues.etl.weight"),
        ({"queues": {"etl": {"wieght": 2}}}, "config.queues.etl.wieght"),
        ({"queues": {"etl": {"order": "lifo"}}}, "config.queues.etl.order"),
        ({"queues": {"etl": {"max": "140%"}}}, "config.queues.etl.max"),
        ({"queues": {"etl": {"max": {"memory": 64}}}}, "config.queues.etl.max.memory"),
        ({"queues": {"etl": {"max": {"cpu": 1}, "guarantee": {"cpu": 2}}}}, "config.queues.etl.guarantee.cpu"),
    ],
    ids=str,
)
def test_nothing_is_replaced_if_any_of_it_is_wrong(cluster, wrong, field):
    cluster.configure(queues={"old": {}})
    assert rejection(cluster.configure(**wrong)).field == field
    assert types(cluster.request("job", queue="old"))[0] == "accepted"


def test_if_version_replaces_only_that_version(cluster):
    assert cluster.do("configure", config={}, if_version=0) == []
    assert rejection(cluster.do("configure", config={}, if_version=0)).code == "conflict"
    assert cluster.do("configure", config={}, if_version=1) == []


@pytest.mark.parametrize("queues", [{}, {"a.b": {}}], ids=["removed", "made a parent"])
def test_a_queue_that_has_work_stays(cluster, queues):
    cluster.configure(queues={"a": {}})
    cluster.request("job", queue="a")
    assert rejection(cluster.configure(queues=queues)).code == "conflict"
    cluster.do("cancel", app="app")
    assert cluster.configure(queues=queues) == []


def test_higher_priority_goes_first_then_the_earlier(cluster):
    for id, priority in (("low", -1), ("first", 0), ("high", 5), ("second", 0)):
        cluster.request(id, priority=priority)
    cluster.node("n1", cpu=1)
    assert start_order(cluster) == ["high", "first", "second", "low"]


def test_siblings_share_by_weight_whatever_the_priorities(cluster):
    cluster.configure(queues={"a": {"weight": 3}, "b": {}})
    cluster.request("b", queue="b", count=100, priority=9)
    cluster.request("a", queue="a", count=100)
    cluster.node("n1", cpu=40)
    assert shares(cluster) == {"a": 30, "b": 10}


def test_shares_hold_when_many_nodes_come_at_once(cluster):
    cluster.configure(queues={"a": {"weight": 3}, "b": {}})
    with cluster.together():
        for i in range(100):
            cluster.node(f"n{i}", cpu=4)
        for queue in "ba":
            cluster.request(queue, queue=queue, count=1000)
    assert shares(cluster) == {"a": 300, "b": 100}


def test_shares_go_by_the_dominant_resource(cluster):
    """The example of Ghodsi et al., "Dominant Resource Fairness"."""
    cluster.configure(queues={"a": {}, "b": {}})
    cluster.request("a", queue="a", count=9, cpu=1, memory="4Gi")
    cluster.request("b", queue="b", count=9, cpu=3, memory="1Gi")
    cluster.node("n1", cpu=9, memory="18Gi")
    assert shares(cluster) == {"a": 3, "b": 2}


def test_children_divide_the_share_of_their_parent(cluster):
    cluster.configure(queues={"prod.etl": {"weight": 2}, "prod.web": {}, "dev": {}})
    for queue in ("prod.etl", "prod.web", "dev"):
        cluster.request(queue, queue=queue, count=100)
    cluster.node("n1", cpu=12)
    assert shares(cluster) == {"prod.etl": 4, "prod.web": 2, "dev": 6}


def test_a_queue_borrows_idle_room_and_gives_it_up_as_it_frees(cluster):
    cluster.configure(queues={"a": {}, "b": {}})
    cluster.node("n1", cpu=4)
    cluster.request("a", queue="a", count=100)
    cluster.request("b", queue="b", count=100)
    assert (shares(cluster), cluster.stopping()) == ({"a": 4}, [])
    for container in cluster.running():
        cluster.release(container)
    assert shares(cluster) == {"a": 2, "b": 2}


def test_a_max_binds_all_the_children_and_can_be_raised_live(cluster):
    queues = {"lab": {"max": {"cpu": 3}}, "lab.a": {}, "lab.b": {}}
    cluster.configure(queues=queues)
    cluster.node("n1")
    cluster.request("a", queue="lab.a", count=2)
    cluster.request("b", queue="lab.b", count=5)
    assert shares(cluster) == {"a": 2, "b": 1}
    cluster.finish("a")
    assert shares(cluster) == {"b": 3}
    cluster.configure(queues=queues | {"lab": {"max": {"cpu": 4}}})
    assert shares(cluster) == {"b": 4}
    assert cluster.configure(queues=queues | {"lab": {"max": {"cpu": 1}}}) == []


def test_a_percentage_is_of_the_nodes_that_the_queue_may_use(cluster):
    cluster.configure(queues={"a": {"max": "40%", "where": "!spot"}})
    cluster.node("spot", cpu=100, labels={"spot": ""})
    cluster.node("n1", cpu=10)
    cluster.request("job", queue="a", count=100)
    assert cluster.placed("job") == ["n1"] * 4
    cluster.node("n2", cpu=10)
    assert len(cluster.placed("job")) == 8


def test_user_max_binds_each_user(cluster):
    cluster.configure(queues={"default": {"user_max": {"gpu": 2}}})
    cluster.node("n1", gpu=8)
    for user in ("ann", "bob"):
        cluster.request(user, user=user, count=3, gpu=1)
    assert (shares(cluster), cluster.waiting("ann").field) == ({"ann": 2, "bob": 2}, "user_max")
    assert cluster.release(cluster.running("bob")[0])[1].request == "bob"


def test_max_runtime_is_the_default_and_the_ceiling(cluster):
    cluster.configure(queues={"default": {"max_runtime": 100}})
    cluster.node("n1")
    cluster.request("short", max_runtime=10)
    cluster.request("unset")
    cluster.request("long", max_runtime=1000)
    cluster.advance("1h")
    assert {each.request: each.time for each in cluster.of("stopping")} == {"short": 10, "unset": 100, "long": 100}


def test_the_where_of_a_queue_and_of_its_parent_are_added(cluster):
    cluster.configure(queues={"prod": {"where": "!spot"}, "prod.etl": {"where": "ssd"}})
    for name, keys in (("n1", "spot ssd big"), ("n2", "big"), ("n3", "ssd"), ("n4", "ssd big")):
        cluster.node(name, cpu=1, labels=dict.fromkeys(keys.split(), ""))
    cluster.request("job", queue="prod.etl", count=4, where="big")
    assert cluster.placed("job") == ["n4"]


def test_shortest_favours_short_work_within_a_priority(cluster):
    cluster.configure(queues={"default": {"order": "shortest"}})
    cluster.request("unlimited")
    cluster.request("long", max_runtime="2h")
    cluster.request("short", max_runtime="1h")
    cluster.request("urgent", max_runtime="3h", priority=1)
    cluster.node("n1", cpu=1)
    assert start_order(cluster) == ["urgent", "short", "long", "unlimited"]


def test_a_request_is_promoted_when_it_has_waited_long(cluster):
    cluster.configure(queues={"default": {"order": "shortest", "promote_after": "1h"}})
    cluster.request("long", max_runtime="2d")
    cluster.advance("1h")
    cluster.request("short", max_runtime=1)
    cluster.node("n1", cpu=1)
    assert start_order(cluster) == ["long", "short"]


def _release(cluster, id):
    cluster.finish(id)


def _fail(cluster, id):
    cluster.finish(id, exit_code=1)


def _report_exit(cluster, id):
    cluster.node("n1", exited=[{"container": each.container} for each in cluster.running(id)])


def _cancel(cluster, id):
    cluster.do("cancel", app="app", id=id)
    cluster.confirm()


def _time_out(cluster, id):
    cluster.advance("1h")


def _lose(cluster, id):
    cluster.do("node_lost", node="n1")


def _vanish(cluster, id):
    cluster.node("n1", seen=cluster.outputs[-1].seq, running=[])


def _reboot(cluster, id):
    cluster.node("n1", boot=f"after {id}")


def _drain(cluster, id):
    cluster.do("drain", node="n1", timeout=0)
    cluster.confirm()
    cluster.do("undrain", node="n1")


def _preempt(cluster, id):
    cluster.request(f"urgent {id}", queue="owner", cpu=8)
    cluster.confirm()
    cluster.finish(f"urgent {id}")


def _break_gang(cluster, id):
    cluster.release(cluster.running(id)[0], exit_code=1)
    cluster.confirm()


def test_the_usage_of_a_queue_returns_to_zero_after_every_kind_of_ending(cluster):
    endings = [_release, _fail, _report_exit, _cancel, _time_out, _lose, _vanish, _reboot, _drain, _preempt]
    endings.append(_break_gang)
    cluster.configure(queues={"two": {"max": {"cpu": 2}, "user_max": {"cpu": 2}}, "owner": {"guarantee": "100%"}})
    queue, history = cluster.state.queues.by_path["two"], []
    for turn in range(1000):
        ending = endings[turn % len(endings)]
        cluster.node("n1", boot=turn)
        fields = {"queue": "two", "user": "ann", "max_runtime": 60, "requeue": False, "gang": ending is _break_gang}
        cluster.request(str(turn), count=2, **fields)
        assert len(cluster.placed(str(turn))) == 2
        ending(cluster, str(turn))
        assert (cluster.placed(), queue.used.amounts(), queue.users) == ([], (), {})
        history += cluster.outputs
        cluster.outputs = []
    cluster.outputs = history
    assert len({each.reason for each in cluster.of("released")}) == 8
