import pytest

from tests.projection.chronicle import node, release, request
from treadle.projection import Filter


def configure(**queues):
    return {"type": "configure", "config": {"queues": queues}, "by": "ann"}


async def last(store, type, **only):
    await store.catch_up()
    return (await store.history(Filter(types=(type,), **only)))[-1]


async def test_a_preempted_container_names_the_request_that_took_its_room(chronicle, store):
    await chronicle.write(configure(prod={"guarantee": {"cpu": 8}}), node("n1"), request("low", cpu=8))
    await chronicle.write(request("urgent", "etl", cpu=8, queue="prod"))
    await chronicle.write(release("c1"))
    assert (await last(store, "stopping")).cause == (await last(store, "released")).cause == "request etl/urgent"
    assert (await last(store, "allocated")).cause == "woken by released app/low c1 on n1"


LABEL = {"type": "label", "node": "n1", "set": {"ssd": ""}, "by": "ann"}


@pytest.mark.parametrize(
    ("before", "fields", "waking", "cause"),
    [
        ([], {"where": "ssd"}, [LABEL, LABEL | {"node": "n9"}], "label n1 (set ssd) by ann"),
        ([request("x")], {"where": "ssd"}, [LABEL, release("c1")], "label n1 (set ssd) by ann"),
        ([], {"cpu": 9}, [node("n2", cpu=9)], "joined n2"),
        ([], {"cpu": 9}, [node("n1", cpu=9)], "changed n1 (9 cores)"),
        ([{"type": "drain", "node": "n1"}], {}, [{"type": "undrain", "node": "n1"}], "undrain n1"),
        ([{"type": "pause"}], {}, [{"type": "resume", "by": "bob"}], "resume by bob"),
        ([configure(default={"max": {"cpu": 1}})], {"cpu": 2}, [configure()], "configure by ann"),
        ([request("x")], {"after": [{"id": "x"}]}, [release("c1")], "finished app/x"),
        ([], {"nodes": ["n7"], "relax": "any"}, [], "relaxed app/job"),
    ],
)
async def test_a_request_that_waited_names_what_woke_it(chronicle, store, before, fields, waking, cause):
    await chronicle.write(node("n1"), *before)
    await chronicle.write(request("job", **fields))
    await chronicle.write(*waking, after=1 if waking else 10)
    assert (await last(store, "allocated", app="app", request="job")).cause == f"woken by {cause}"


async def test_inputs_keep_their_authors_and_notes_and_their_effects_name_them(chronicle, store):
    await chronicle.write(node("n1"), request("job", count=2, by="bob", note="nightly"))
    await chronicle.write(release("c1", by="bob", note="done early"), {"type": "undrain", "node": "n1", "by": "ann"})
    await chronicle.write({"type": "cancel", "app": "app", "by": "ann", "note": "too slow"})
    await chronicle.write({"type": "drain", "node": "n7", "by": "ann", "note": "typo"}, {"type": "drain", "by": 7})
    await store.catch_up()
    assert [(e.type, e.note, e.cause) for e in await store.history(Filter(by="ann"))] == [
        ("undrain", None, None),
        ("cancel", "too slow", None),
        ("withdrawn", None, "cancel app by ann"),
        ("stopping", None, "cancel app by ann"),
        ("rejected", "typo", None),
    ]
    assert [(e.type, e.note) for e in await store.history(Filter(by="bob"))] == [
        *[("accepted", "nightly"), ("release", "done early"), ("released", None)]
    ]


async def test_a_queue_includes_its_children_and_no_namesake(chronicle, store):
    await chronicle.write(configure(**{"a.x": {}, "a.y": {}, "ab": {}}))
    await chronicle.write(*(request(queue, queue=queue) for queue in ("a.x", "ab", "a.y")))
    await store.catch_up()
    assert [e.request for e in await store.history(Filter(queue="a", types=("accepted",)))] == ["a.x", "a.y"]


async def test_an_app_is_found_across_many_blocks_of_other_work(chronicle, store):
    await chronicle.write(node("n1", cpu=100_000))
    for number in range(6):
        await chronicle.write(request(f"r{number}", "rare", by="ann"), request(f"r{number}", "busy", count=1500))
    await store.catch_up()
    events = await store.history(Filter(app="rare"), limit=9)
    assert [e.request for e in events] == ["r1", "r2", "r2", "r3", "r3", "r4", "r4", "r5", "r5"]
    assert [e.request for e in await store.history(Filter(app="rare", by="ann"), after=0, limit=2)] == ["r0", "r1"]
    assert (
        await store.history(Filter(app="busy", by="ann")) == await store.history(Filter(container="c" + "9" * 30)) == []
    )
