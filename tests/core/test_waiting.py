"""The reason for waiting: its code, its field and its words."""

from tests.core.cluster import types


def reason(cluster, id):
    waiting = cluster.waiting(id)
    return waiting.code, waiting.field, waiting.message


def test_even_when_empty_is_said_only_of_resources(cluster):
    cluster.node("n1", cpu=4, labels={"colour": "white"})
    cluster.request("job", cpu=1, where="colour = black")
    assert reason(cluster, "job") == ("no_node", "where", "0 of 1 node: 1 fails `colour = black`")


def test_the_message_counts_the_nodes_that_each_constraint_removes(cluster):
    with cluster.together():
        for i in range(1213):
            cluster.node(f"n{i}", gpu=4, labels={"gpu.model": "T4" if i < 904 else "A100"})
    cluster.request("job", gpu=8, where="gpu.model=A100")
    message = "0 of 1,213 nodes: 904 fail `gpu.model = A100`, 309 lack 8 GPUs, even when empty"
    assert reason(cluster, "job") == ("too_big", "resources", message)


def test_no_node_names_the_constraint_that_removed_the_last(cluster):
    cluster.node("n1", labels={"spot": ""})
    cluster.node("n2")
    cluster.request("job", where="!spot", deny={"nodes": ["n2"]})
    assert reason(cluster, "job") == ("no_node", "deny", "0 of 2 nodes: 1 fails `!spot`, 1 is denied")


def test_it_is_sent_when_the_reason_changes_and_only_then(cluster):
    cluster.request("job", cpu=4, count=3)
    cluster.node("n1", cpu=2)
    cluster.node("n2", cpu=2)
    cluster.node("n1", cpu=4)
    cluster.finish("job")
    cluster.advance("1h")
    cluster.do("pause")
    cluster.do("resume")
    codes = ["no_node", "too_big", "capacity", "paused", "capacity"]
    assert [each.code for each in cluster.of("waiting")] == codes


def test_it_is_sent_after_placing(cluster):
    with cluster.together():
        cluster.request("job")
        cluster.node("n1")
    assert types(cluster.outputs) == ["accepted", "allocated"]


def test_every_request_of_a_long_line_is_told(cluster):
    cluster.node("n1", cpu=1)
    with cluster.together():
        for i in range(100):
            cluster.request(str(i))
    assert [each.code for each in cluster.of("waiting")] == ["capacity"] * 99
    assert [each.code for each in cluster.do("drain", node="n1")] == ["no_node"] * 99


def test_a_gang_that_the_empty_cluster_could_not_hold_is_too_big(cluster):
    cluster.node("n1", cpu=2)
    cluster.request("gang", count=3, gang=True)
    assert cluster.waiting("gang").code == "too_big"
    assert "3 containers at once" in cluster.waiting("gang").message


def test_a_quota_is_named_with_its_size(cluster):
    cluster.configure(queues={"lab": {"max": {"cpu": 2}}, "lab.ml": {}})
    cluster.node("n1")
    cluster.request("job", count=3, queue="lab.ml")
    code, field, message = reason(cluster, "job")
    assert (code, field) == ("quota", "max")
    assert message.startswith("queue lab may use 2 cores")
