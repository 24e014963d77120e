import msgspec
import pytest

from tests.core.cluster import Cluster
from treadle import views
from treadle.core.values.quantities import Invalid


@pytest.fixture
def state():
    cluster = Cluster()
    cluster.configure(exclusive=["team"], queues={"a": {"max": "50%", "where": "!spot"}, "a.x": {}, "a.y": {}})
    for number in range(5):
        cluster.node(f"n{number}", cpu=4, gpu=number % 2, labels={"zone": "ab"[number % 2]}, healthy=number != 4)
    cluster.do("label", node="soon", set={"team": "ml"})
    cluster.do("drain", node="n2")
    cluster.do("node_lost", node="n3")
    cluster.request("runs", cpu=1, gpu=0.5, queue="a.x", command=["x"], env={"TOKEN": "hunter2"})
    for id, count in (("one", 2), ("two", 3)):
        cluster.request(id, app="big", cpu=5, count=count, queue="a.y", where="zone = a | zone = b")
    return cluster.state


def test_nodes_labels_and_queues(state):
    rows = views.nodes(state).items
    assert [row.status for row in rows] == ["ready", "ready", "drained", "lost", "unhealthy", "expected"]
    assert (rows[1].free, rows[1].devices, rows[1].containers) == ({"cpu": 3, "gpu": 0.5}, [0.5], 1)
    assert [row.node for row in views.nodes(state, "zone = b").items] == ["n1", "n3"]
    assert [(row.value, row.nodes, row.free["cpu"]) for row in views.labels(state, "zone").items] == [
        *[("a", 3, 12), ("b", 1, 3)]
    ]
    parent = views.queues(state).items[0]
    assert (parent.queue, parent.leaf, parent.running, parent.waiting, parent.max["cpu"]) == ("a", False, 1, 2, 8)
    summary = views.summary(state)
    assert summary.nodes == {"ready": 2, "drained": 1, "lost": 1, "unhealthy": 1, "expected": 1}
    assert (summary.used, summary.running, summary.waiting) == ({"cpu": 1, "gpu": 0.5}, 1, 2)


def test_demand_groups_like_requests_and_joins_their_constraints(state):
    [row] = views.demand(state).items
    assert (row.resources, row.code, row.requests, row.containers) == ({"cpu": 5}, "too_big", 2, 5)
    assert row.where == "(zone = a | zone = b) & !spot"


def test_apps_requests_and_containers_show_no_value_of_env(state):
    assert [(row.app, row.running, row.waiting) for row in views.apps(state).items] == [("app", 1, 0), ("big", 0, 5)]
    assert [row.request for row in views.requests(state, waiting=True).items] == ["one", "two"]
    assert views.containers(state, node="n1") == views.containers(state, "app", "runs") == views.containers(state)
    assert views.requests(state, "app").items[0].env == ["TOKEN"]
    assert b"hunter2" not in msgspec.json.encode([views.requests(state), views.containers(state)])


@pytest.mark.parametrize("view", [views.nodes, views.labels, views.queues, views.apps, views.requests])
def test_pages_join_up_to_the_whole(state, view):
    page = view(state, limit=1)
    rows = list(page.items)
    while page.next is not None:
        page = view(state, after=page.next, limit=1)
        rows += page.items
    assert rows == view(state).items and len(rows) == page.total > 1


def test_a_foreign_cursor_is_refused(state):
    with pytest.raises(Invalid, match="after"):
        views.apps(state, after="n1")
