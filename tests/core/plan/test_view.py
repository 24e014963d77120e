"""The plan as it is shown."""

from tests.core.plan.scenario import stage
from treadle.core.plan.view import view


def spans(group):
    return [
        (each.start, each.end, each.promised["cpu"], each.maintenance["cpu"], each.free["cpu"]) for each in group.spans
    ]


def partitions(cluster):
    return {group.name: group.nodes for group in view(cluster.state, partitions=True).groups}


def test_promises_and_maintenance_over_time(cluster):
    cluster.node("n1", labels={"model": "A"})
    cluster.node("n2")
    cluster.reserve("r", stage(10, cpu=2, where="model = A"), earliest=10, every=50)
    cluster.do("drain", node="n2", start=15, end=30)
    cluster.do("drain", node="n2", start=25, end=40)
    plan = view(cluster.state, until_ms=65_000)
    assert spans(plan.groups[0]) == [
        (0, 10, 0, 0, 16),
        (10, 15, 2, 0, 14),
        (15, 20, 2, 8, 6),
        (20, 40, 0, 8, 8),
        (40, 60, 0, 0, 16),
        (60, 65, 2, 0, 14),
    ]
    assert [group.name for group in view(cluster.state, by="model").groups] == ["!model", "model = A"]
    narrowed = view(cluster.state, where="!model")
    assert not narrowed.reservations and len(narrowed.maintenance) == 2 and narrowed.groups[0].capacity == {"cpu": 8}


def test_partitions_split_and_merge_with_expressions_and_labels(cluster):
    for name, labels in {"n1": {"ib": ""}, "n2": {"ib": "", "model": "B"}, "n3": {"unused": ""}, "n4": {}}.items():
        cluster.node(name, labels=labels)
    assert partitions(cluster) == {"all nodes": 4}
    cluster.reserve("a", stage(10, where="ib"), earliest=100)
    cluster.reserve("b", stage(10, where="model = B"), earliest=200)
    assert partitions(cluster) == {"ib": 1, "ib & model = B": 1, "other nodes": 2}
    cluster.do("label", node="n4", set={"ib": ""})
    assert partitions(cluster) == {"ib": 2, "ib & model = B": 1, "other nodes": 1}
    cluster.until(150)
    assert partitions(cluster) == {"model = B": 1, "other nodes": 3}


def test_a_short_period_shortens_the_view(cluster):
    cluster.node("n1")
    cluster.reserve("r", stage(0.5), every=1)
    plan = view(cluster.state, until_ms=10**12)
    assert plan.until == plan.groups[0].spans[-1].end <= 20_000
