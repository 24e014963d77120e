"""On random journals, the store's partial states and answers are those of the whole state."""

import os
import random

import msgspec
import pytest

from tests.core.cluster import restored
from tests.projection.chronicle import Chronicle, query, random_story, tables
from treadle import views
from treadle.core.snapshot import dump
from treadle.core.why.answer import waiting_requests, why
from treadle.projection import Among, Filter, open_store
from treadle.projection.wording import TYPES

SEEDS = range(int(os.environ.get("TREADLE_TEST_SEEDS", "12")))


def picture(state):
    """The order of containers is left out, as only a state that decides needs it."""
    records = [msgspec.json.encode(record).replace(b"hunter2", b"") for record in dump(state)]
    kept = sorted(record for record in records if not record.startswith((b'["done"', b'["footer"')))
    return kept, views.nodes(state), views.queues(state), views.summary(state), views.demand(state)


@pytest.mark.parametrize("seed", SEEDS)
async def test_any_past_state_and_answer_equals_that_of_the_whole_state(seed, embedded, store, many_checkpoints):
    rng, chronicle, moments = random.Random(seed), Chronicle(embedded, budget=[10_000, 3][seed % 2]), {}
    for batch, after in random_story(seed):
        chronicle.take(*batch, after=after)
        if rng.random() < 0.12:
            moments[chronicle.now_ms] = restored(chronicle.state)
            chronicle.now_ms += 1
        if rng.random() < 0.1:
            await chronicle.flush()
            async with open_store(embedded) as another:
                await rng.choice([store, another]).catch_up()
    await chronicle.flush()
    await store.catch_up()

    for time_ms, whole in moments.items():
        small = await store.state(time_ms)
        assert (views.nodes(small), views.queues(small)) == (views.nodes(whole), views.queues(whole))
        assert picture(await store.state(time_ms, nodes=True)) == picture(whole)
        live = sorted(views.requests(whole, limit=1000).items, key=lambda r: whole.request(r.app, r.request).number)
        assert await store.requests(Among(), time_ms, None) == live
        assert await store.containers(Among(), time_ms, None) == views.containers(whole, limit=1000).items
        for request in waiting_requests(whole)[:2]:
            before = picture(whole)
            assert (await store.why(request.app.name, request.id, time_ms))[0].wait == why(whole, request)
            assert picture(whole) == before, "why has changed the state"
    for row in rng.sample(every := await store.containers(Among(ended=True), limit=None), min(3, len(every))):
        [choice] = (await store.why(row.app, container=row.container))[0].choices
        assert (choice.node, choice.time) == (row.node, row.started) and choice.candidates > 0


@pytest.mark.parametrize("seed", SEEDS[::2])
async def test_the_history_has_every_output_and_each_filter_pages_through_its_own(seed, embedded, store):
    chronicle = Chronicle(embedded)
    for batch, after in random_story(seed):
        chronicle.take(*batch, after=after)
    await chronicle.flush()
    await store.catch_up()
    events = await store.history(Filter(), limit=100_000)

    assert [event.step for event in events] == list(range(1, len(events) + 1))
    assert [step for (step,) in query(store.path, "SELECT step FROM history ORDER BY 1")] == [e.step for e in events]
    assert all(event.type in TYPES and event.message for event in events)
    shared = ("allocated", "released", "stopping", "waiting", "rejected")
    outputs = [each for each in msgspec.json.decode(msgspec.json.encode(chronicle.outputs)) if each["type"] in shared]
    names = ("type", "time", "app", "request", "container", "node")
    assert [[getattr(e, name) for name in names] for e in events if e.type in shared] == [
        [output.get(name) for name in names] for output in outputs
    ]
    assert b"hunter2" not in msgspec.json.encode([events, repr(tables(store.path))])

    rng = random.Random(seed)
    for _ in range(12):
        like, fields = rng.choice(events), rng.sample(["app", "request", "container", "node", "queue", "by"], 2)
        only = {name: getattr(like, name) for name in fields + ["app"] * ("request" in fields) if getattr(like, name)}
        from_ms, to_ms = (round(rng.choice(part).time * 1000) for part in (events[:20], events[like.step - 1 :]))
        wanted = Filter(**only, from_ms=from_ms, to_ms=to_ms)
        expected = [e for e in events if from_ms / 1000 <= e.time <= to_ms / 1000]
        expected = [e for e in expected if all(getattr(e, name) == value for name, value in only.items())]
        backwards, forwards = [], []
        while page := await store.history(wanted, before=backwards[0].step if backwards else None, limit=25):
            backwards[:0] = page
        while page := await store.history(wanted, after=forwards[-1].step if forwards else 0, limit=25):
            forwards += page
        assert backwards == forwards == expected, wanted


@pytest.mark.parametrize("seed", SEEDS[::3])
async def test_the_tables_do_not_depend_on_when_the_store_was_written(seed, embedded, store, tmp_path):
    chronicle = Chronicle(embedded, budget=2)
    for batch, after in random_story(seed):
        chronicle.take(*batch, after=after)
    records, chronicle.unsent = chronicle.unsent, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("treadle.projection.writer.LEAST_WORK_AT_REST", 1)
        for start in range(0, len(records), 7):
            await embedded.send("journal", records[start : start + 7])
            async with open_store(embedded) as another:
                await another.catch_up()
    async with open_store(embedded, tmp_path / "rebuilt.db") as rebuilt:
        await rebuilt.catch_up()
    assert query(store.path, "SELECT count(*) FROM checkpoints") != [(0,)]
    assert tables(store.path) == tables(rebuilt.path)
