"""`why`, scenario by scenario. A change that it offers is made, and the request must then start."""

import pytest

from treadle.core.why.answer import why
from treadle.core.why.choice import choice
from treadle_schemas.terms import Spot


def ask(cluster, id):
    return why(cluster.state, cluster.state.request("app", id))


def starts_if(cluster, id, **fields):
    cluster.do("cancel", app="app", id=id)
    cluster.request(f"{id}-again", **fields)
    return len(cluster.placed(f"{id}-again")) == fields.get("count", 1)


def test_each_constraint_and_resource_counts_the_nodes_that_it_removed(cluster):
    for number in range(10):
        cluster.node(f"n{number}", cpu=8, gpu=number % 2, labels={"spot": ""} if number < 3 else {})
    cluster.do("drain", node="n9")
    cluster.request("fill", count=5, cpu=6, gpu=1)
    cluster.request("job", cpu=4, gpu=1, where="!spot", deny={"nodes": ["n4"]})
    wait = ask(cluster, "job")
    assert (wait.code, wait.nodes) == ("capacity", 10)
    assert [(each.field, each.nodes) for each in wait.removed] == [
        *[("where", 3), ("deny", 1), ("drain", 1), ("resources.gpu", 5)]
    ]
    assert wait.change.words == "undrain n9, and set priority = 1, to go before app/fill"


def test_the_expected_start_is_when_it_then_starts(cluster):
    cluster.node("n1", cpu=8)
    cluster.request("short", cpu=4, max_runtime="1h", grace=0)
    cluster.request("long", cpu=4, max_runtime="2h", grace=0)
    cluster.request("big", cpu=8)
    cluster.request("later", cpu=1)
    assert (ask(cluster, "big").expected_start, ask(cluster, "later").expected_start) == (7200, None)
    cluster.advance("90m")
    assert (ask(cluster, "big").expected_start, ask(cluster, "big").expected_from) == (7200, "hold")
    cluster.advance("1h")
    assert cluster.of("allocated", "big")[0].time == 7200


def test_what_can_never_run_is_not_ahead(cluster):
    cluster.node("n1", cpu=1)
    cluster.request("huge", cpu=100)
    cluster.request("small", cpu=1, count=2)
    assert ask(cluster, "small").ahead == []


def test_behind_a_hold_it_can_backfill_or_go_first(cluster):
    cluster.node("n1", cpu=8)
    cluster.request("running", cpu=4, max_runtime="1h")
    cluster.request("big", cpu=8)
    cluster.request("small", cpu=2)
    wait = ask(cluster, "small")
    assert (wait.code, wait.ahead_count, wait.ahead[0].request, wait.ahead[0].holds) == ("promised", 1, "big", True)
    assert wait.change.words == "set max_runtime under 1h, to backfill"
    assert wait.other_changes[0].words == "set priority = 1, to go before app/big"
    assert starts_if(cluster, "small", cpu=2, max_runtime="59m") and starts_if(
        cluster, "small-again", cpu=2, priority=1
    )


def test_the_start_after_locality_wait_preemption_and_a_reservation(cluster):
    cluster.configure(queues={"prod": {"guarantee": {"cpu": 8}}})
    cluster.node("n1", cpu=8, rack="r1")
    cluster.node("n2", cpu=1, rack="r2")
    cluster.request("fill", cpu=8, grace=20)
    cluster.request("local", nodes=["n1"], relax="any")
    cluster.request("urgent", cpu=8, queue="prod")
    cluster.do("reserve", app="app", id="v", earliest="+1h", stages=[{"resources": {"cpu": 1}, "duration": 60}])
    cluster.request("drawn", reservation="v")
    assert [
        (ask(cluster, id).expected_start, ask(cluster, id).expected_from) for id in ("local", "urgent", "drawn")
    ] == [*[(6, "locality_wait"), (20, "preemption"), (3600, "reservation")]]


@pytest.mark.parametrize(
    ("fields", "words", "changed"),
    [
        ({"cpu": 9}, "ask for 8 cores", {"cpu": 8}),
        ({"cpu": 1, "memory": "40Gi"}, "ask for 32 GiB of memory", {"memory": "32Gi"}),
        ({"gpu": 3}, "ask for 2 GPUs", {"gpu": 2}),
        ({"where": "ssd & zone = b"}, "take `ssd` out of where", {"where": "zone = b"}),
        ({"where": "tpu"}, "leave out where", {"where": None}),
        ({"nodes": ["n7"]}, 'set relax = "any"', {"nodes": None}),
        ({"cpu": 4, "count": 5, "gang": True}, "set count = 3", None),
        ({"cpu": 4, "count": 3, "gang": True, "same": "zone"}, "set count = 2", {"count": 2}),
        ({"cpu": 1, "deny": {"nodes": ["n1", "n2"]}}, "take n1 off the deny list", {"deny": {"nodes": ["n2"]}}),
    ],
)
def test_the_smallest_change_lets_it_start(cluster, fields, words, changed):
    cluster.node("n1", cpu=8, memory="32Gi", gpu=2, labels={"ssd": "", "zone": "a"})
    cluster.node("n2", cpu=4, memory="8Gi", labels={"zone": "b"})
    cluster.request("job", **fields)
    wait = ask(cluster, "job")
    assert words in [each.words for each in [wait.change, *wait.other_changes]]
    if changed is not None:
        assert wait.change.words == words
    assert starts_if(cluster, "job", **fields | (changed or {"count": 3}))


def test_every_limit_that_binds_is_named_with_the_amount_that_is_enough(cluster):
    cluster.configure(queues={"a": {"max": {"cpu": 4}}, "a.b": {"user_max": {"cpu": 3}}})
    cluster.node("n1", cpu=16)
    cluster.request("job", cpu=3, count=2, queue="a.b", user="ann")
    words = "raise user_max of queue a.b to 6 cores, and raise max of queue a to 6 cores"
    assert ask(cluster, "job").change.words == ask(cluster, "job").change.words == words
    cluster.configure(queues={"a": {"max": {"cpu": 6}}, "a.b": {"user_max": {"cpu": 6}}})
    assert len(cluster.placed("job")) == 2


def test_on_a_full_cluster_it_says_what_must_be_freed_or_added(cluster):
    cluster.node("n1", cpu=8)
    cluster.request("fill", cpu=8)
    cluster.request("job", cpu=2)
    assert ask(cluster, "job").change.words == "free 2 cores on n1"
    cluster.request("huge", cpu=16, priority=1)
    assert ask(cluster, "huge").change.words == "ask for 8 cores, and free 8 cores on n1"
    assert ask(cluster, "huge").other_changes[0].words == "add a node with 16 cores, within its constraints"


@pytest.mark.parametrize(
    ("fields", "spot", "rule", "candidates", "words"),
    [
        ({}, ("n2", None), "tightest", 2, "it had 4 cores free"),
        ({"cpu": 6}, ("n1", None), "only", 1, "no other node"),
        ({"prefer": "ssd"}, ("n1", None), "tightest", 2, "it meets prefer `ssd`"),
        ({"nodes": ["n1"], "relax": "any"}, ("n1", "node"), "named", 2, "it names that node"),
    ],
)
def test_why_that_node(cluster, fields, spot, rule, candidates, words):
    cluster.node("n1", cpu=8, labels={"ssd": ""})
    cluster.node("n2", cpu=4)
    cluster.do("pause")
    cluster.request("job", **fields)
    found = choice(cluster.state, cluster.state.request("app", "job"), Spot("c1", spot[0], 0, 1, spot[1]))
    assert (found.rule, found.candidates) == (rule, candidates) and words in found.message
    cluster.do("resume")
    assert cluster.placed("job") == [spot[0]]
