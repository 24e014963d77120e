"""The store's life: crashes, rebuilds, trims, other writers, and files that are not what they should be."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from tests.projection.chronicle import Chronicle, node, query, random_story, release, request, tables
from tests.waiting import eventually
from treadle.bus import open_bus
from treadle.errors import TreadleError, Unreachable
from treadle.journal import take_snapshot
from treadle.journal.trim import trim
from treadle.projection import Among, Filter, open_store, project
from treadle.projection.database import store_path


def folded(path):
    try:
        return query(path, "SELECT coalesce(max(entry), 0) FROM entries")[0][0] if path.exists() else 0
    except sqlite3.OperationalError:
        return 0


async def test_after_kill_9_at_random_points_the_tables_equal_a_rebuild(bus, treadle, tmp_path):
    rng, chronicle, path = random.Random(1), Chronicle(bus), store_path(bus)
    story, number = random_story(3), 0
    chronicle.take(*next(story)[0], *(node(f"big{i}", cpu=1000) for i in range(10)))
    for _ in range(4):
        process = treadle.start("projection")
        await chronicle.flush()
        await eventually(lambda: folded(path) == chronicle.sequence, what="the projection to start")
        before = chronicle.sequence
        for _ in range(12):
            batch, after = next(story, ([], 1))
            old = [
                release(id, "load")
                for id, each in chronicle.state.containers.items()
                if each.request.app.name == "load"
            ]
            number += 1
            chronicle.take(
                *batch, *old[:400], request(f"r{number}", "load", count=500, env={"A": "hunter2"}), after=after
            )
        await chronicle.flush()
        if rng.random() < 0.5:
            await eventually(lambda before=before: folded(path) > before)
        else:
            await asyncio.sleep(rng.uniform(0.05, 0.3))  # Any point will do.
        process.kill()
        process.wait()
    assert treadle.run("projection", "--once").stdout.strip() == str(path)
    assert folded(path) == chronicle.sequence
    async with open_store(bus, tmp_path / "rebuilt.db") as rebuilt:
        await rebuilt.catch_up()
    assert tables(path) == tables(rebuilt.path)
    assert query(path, "SELECT count(*) FROM containers") == [(chronicle.state.allocated,)]


async def test_a_reader_waits_for_the_running_projection_and_takes_over_when_it_ends(bus):
    chronicle, ready = Chronicle(bus), asyncio.Event()
    service = asyncio.create_task(project(bus, ready))
    await ready.wait()
    async with open_store(bus) as store:
        for number in range(3):
            await chronicle.write(request(f"r{number}"))
            await asyncio.gather(store.catch_up(), store.catch_up())
            assert len(await store.requests(Among())) == number + 1
        with pytest.raises(Unreachable, match="stop it first"):
            await store.catch_up(rebuild=True)
        service.cancel()
        await asyncio.wait([service])
        await chronicle.write(request("last"))
        await store.catch_up()
        assert len(await store.requests(Among())) == 4


async def test_a_writer_that_stands_still_is_named(embedded, chronicle, store, monkeypatch):
    monkeypatch.setattr("treadle.projection.store.PATIENCE_SECONDS", 0.05)
    await chronicle.write(node("n1"))
    async with open_store(embedded) as stuck:
        assert stuck._database.try_lock()
        with pytest.raises(Unreachable, match="stood still"):
            await store.catch_up()


async def trim_all(chronicle):
    """Leaves only the snapshot of the present, and one entry after it."""
    await take_snapshot(chronicle.bus)
    await chronicle.write({"type": "label", "node": "n1", "set": {"trimmed": "yes"}})
    await take_snapshot(chronicle.bus)
    await trim(chronicle.bus)


async def test_after_a_trim_it_is_built_from_the_snapshot(bus):
    chronicle = Chronicle(bus)
    early = await chronicle.write(node("n1"), request("gone"), request("stays", count=2, env={"A": "hunter2"}))
    await chronicle.write(release("c1"), request("big", cpu=7))
    await trim_all(chronicle)
    await chronicle.write(release("c2"))
    async with open_store(bus) as store:
        await store.catch_up()
        assert [(row.request, row.running) for row in await store.requests(Among(ended=True))] == [
            ("stays", 1),
            ("big", 1),
        ]
        assert (await store.history(Filter(), after=0))[0].type == "gap"
        assert (await store.why("app", "stays"))[0].status == "running"
        assert (await store.why("app", "big"))[0].choices[0].node == "n1"
        with pytest.raises(TreadleError, match="trimmed"):
            await store.state(early)
    assert b"hunter2" not in store.path.read_bytes()


async def test_a_store_that_fell_behind_a_trim_keeps_what_it_had(embedded, chronicle, store):
    early = await chronicle.write(node("n1"), request("gone", by="ann"), request("stays"))
    async with open_store(embedded) as earlier:
        await earlier.catch_up()
    await chronicle.write(release("c1"), request("new"))
    await trim_all(chronicle)
    await store.catch_up()
    rows = await store.requests(Among(ended=True))
    assert [(row.request, row.status) for row in rows] == [
        ("gone", "unknown"),
        ("stays", "running"),
        ("new", "running"),
    ]
    assert [event.type for event in await store.history(Filter(app="app", request="gone"))] == [
        *("accepted", "allocated", "released", "finished")
    ]
    assert [event.request for event in await store.history(Filter(by="ann"))] == ["gone"]
    await chronicle.write(release("c2"))
    await store.catch_up()
    assert [row.container for row in await store.containers(Among())] == ["c3"]
    assert len(await store.containers(Among(), early)) == 2


async def test_a_current_store_answers_for_the_trimmed_past(embedded, chronicle):
    early = await chronicle.write(node("n1"), request("big", cpu=9))
    await chronicle.write(node("n1", cpu=16))
    async with open_store(embedded) as store:
        await store.catch_up()
    await trim_all(chronicle)
    async with open_store(embedded) as store:
        await store.catch_up()
        assert (await store.why("app", "big", early))[0].code == "too_big"
        assert not await store.history(Filter(types=("gap",)))


@pytest.mark.parametrize("entries", [0, 2, 5])
async def test_a_bus_that_was_made_anew_gets_a_new_store_and_the_old_is_kept(tmp_path, entries):
    url = f"sqlite:{tmp_path}/bus.db"
    async with open_bus(url) as bus, open_store(bus) as store:
        first = Chronicle(bus)
        await first.write(request("old"))
        await first.write(request("older"))
        await store.catch_up()
    (tmp_path / "bus.db").unlink()
    async with open_bus(url) as bus, open_store(bus) as store:
        second = Chronicle(bus)
        for number in range(entries):
            await second.write(request(f"new{number}"), after=2)
        await store.catch_up()
        assert [row.request for row in await store.requests(Among())] == [f"new{number}" for number in range(entries)]
    [kept] = store.path.parent.glob("*.until-*.db")
    assert query(kept, "SELECT id FROM requests ORDER BY number") == [("old",), ("older",)]


async def test_each_cluster_has_a_store_of_its_own(sqlite_url, chronicle, store):
    await chronicle.write(request("mine"))
    await store.catch_up()
    async with open_bus(sqlite_url, "other") as bus, open_store(bus) as other:
        await other.catch_up()
        assert await other.requests(Among()) == [] and await other.since_ms() is None


async def test_a_newer_or_a_damaged_file_is_refused_by_name(embedded, tmp_path):
    async with open_store(embedded, tmp_path / "newer.db"):
        pass
    with closing(sqlite3.connect(tmp_path / "newer.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    (tmp_path / "damaged.db").write_bytes(b"not a database" * 100)
    for name, words in (("newer.db", "has format 99.*upgrade"), ("damaged.db", "move it away")):
        with pytest.raises(TreadleError, match=f"{name}.*{words}"):
            async with open_store(embedded, tmp_path / name):
                pass


async def test_no_value_of_env_is_stored_even_in_packed_form(chronicle, store, many_checkpoints, monkeypatch):
    monkeypatch.setattr("zlib.compress", lambda data, level: data)
    secret = {"command": ["x"], "env": {"TOKEN": "hunter2"}}
    await chronicle.write(node("n1"), request("runs", **secret), request("waits", cpu=99, **secret))
    await chronicle.write(
        request("runs", **secret), request("runs", cpu=2, **secret), request("bad", cuont=1, **secret)
    )
    await store.catch_up()
    stored = b"".join(file.read_bytes() for file in store.path.parent.iterdir())
    assert b"TOKEN" in stored and b"hunter2" not in stored


async def test_queue_use_over_time(chronicle, store):
    start = await chronicle.write(node("n1"), request("a", cpu=6), request("b", cpu=4), after=0)
    await chronicle.write(release("c1"), after=10)
    await store.catch_up()
    [series] = await store.queue_use(start - 5000, start + 15_000, points=5)
    assert (series.queue, series.cpu, series.waiting) == ("default", [0, 6, 6, 4, 4], [0, 1, 1, 0, 0])
