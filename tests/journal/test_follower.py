import random

import msgspec
import pytest

from tests.journal.writing import NODE, Scribe, picture, request
from tests.scheduler.sim.memory_bus import Broker, MemoryBus
from treadle.errors import Refused
from treadle.journal import Follower, Trimmed, records, state_at, take_snapshot
from treadle.journal.trim import trim


async def history(scribe, entries=9, snapshots=(3, 6, 8)):
    for sequence in range(1, entries + 1):
        await scribe.write(request(f"r{sequence}", count=3) if sequence > 1 else NODE)
        if sequence in snapshots:
            await take_snapshot(scribe.bus)


async def test_the_state_at_any_time_comes_from_the_nearest_earlier_snapshot(embedded, scribe):
    assert await take_snapshot(embedded) is None
    await history(scribe)
    for sequence, nearest in enumerate([None, None, None, 3, 3, 3, 6, 6, 8, 8]):
        for place in ({"sequence": sequence}, {"time_ms": sequence * 1000 + 999}):
            async with await Follower.at(embedded, **place) as follower:
                assert picture(follower.state) == scribe.pictures[sequence]
                assert (follower.snapshot and follower.snapshot.sequence) == nearest
                await follower.catch_up()
                assert (picture(follower.state), follower.positions) == (scribe.pictures[9], [("requests", 0, 9)])


async def test_following_gives_the_outputs_that_deciding_gave(embedded, scribe):
    await history(scribe)
    async with await Follower.oldest(embedded) as follower:
        assert [output async for _, outputs in follower.entries(outputs=True) for output in outputs] == scribe.outputs


async def test_trim_keeps_two_good_snapshots_and_all_after_the_older(bus):
    scribe = Scribe(bus)
    await history(scribe)
    assert (await trim(bus, dry_run=True)).sequence == 6
    assert (await trim(bus, before_ms=5000)).sequence == 3
    assert picture(await state_at(bus, 4000)) == scribe.pictures[4]
    assert (await trim(bus)).sequence == 6
    async with await Follower.oldest(bus) as follower:
        assert [entry.sequence async for entry, _ in follower.entries()] == [7, 8, 9]
    with pytest.raises(Trimmed):
        await state_at(bus, 5000)


async def test_trim_does_not_count_a_damaged_or_unfinished_snapshot(monkeypatch):
    monkeypatch.setattr(records, "PIECE_BYTES", 100)
    bus = MemoryBus(broker := Broker())
    await history(Scribe(bus))
    stored = broker.logs["snapshots", 0].records
    stored.pop()
    stored[0] = msgspec.structs.replace(stored[0], value=stored[0].value[:-1] + b"\xc1")
    with pytest.raises(Refused, match="two good snapshots, and there is one"):
        await trim(bus)
    assert set((await bus.starts("journal", "snapshots")).values()) == {0}


async def test_no_damage_to_a_snapshot_changes_the_state(monkeypatch):
    monkeypatch.setattr(records, "PIECE_BYTES", 300)
    scribe, rng = Scribe(MemoryBus(broker := Broker())), random.Random(1)
    scribe.bus.link.delay = lambda: 0
    await history(scribe, snapshots=[7])
    stored = broker.logs["snapshots", 0].records
    for _ in range(200):
        whole = stored[index := rng.choice([-1, rng.randrange(len(stored))])]
        value = bytearray(whole.value)
        value[rng.randrange(len(value))] ^= 1 << rng.randrange(8)
        stored[index] = msgspec.structs.replace(whole, value=bytes(value))
        assert picture(await state_at(scribe.bus)) == scribe.pictures[9]
        stored[index] = whole


async def test_a_snapshot_of_a_newer_format_is_passed_over_by_name(embedded, scribe, caplog):
    await history(scribe)
    await embedded.send("snapshots", [(None, msgspec.msgpack.encode([2, {"new": "layout"}]))] * 3)
    assert picture(await state_at(embedded)) == scribe.pictures[9]
    assert caplog.text.count("has format 2") == 1
