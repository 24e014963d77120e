"""Faults that were reported against other schedulers."""

import asyncio

import msgspec
import pytest

from tests.scheduler.scenario import about, pair, place, request, scenario
from tests.scheduler.sim.faults import DAY
from tests.scheduler.sim.loop import now
from treadle.core.snapshot import dump
from treadle.journal import JournalError, snapshots, state_at, take_snapshot
from treadle.scheduler import snapshotting


@scenario
async def test_a_standby_that_is_one_entry_behind_does_not_grant_the_last_slot_again(world):
    world.add_node("n1", cpu=1)
    leader, standby = await pair(world)
    await asyncio.sleep(2)
    standby.link.lags["journal"] = now() + 6
    await place(world, "first")
    leader.kill()
    await world.send(request("second"))
    await world.until(lambda: world.broker.epoch == 2, within=3)
    assert standby.link.lag("journal") > 0
    [waiting] = await world.until(lambda: about(world, "waiting", "second"))
    await asyncio.sleep(10)
    assert waiting["code"] == "capacity"
    assert [output["request"] for output in world.outputs("allocated")] == ["first"]


@scenario
async def test_steps_of_the_wall_clock_lose_no_node_and_time_nothing_out(world):
    world.add_node("n1", cpu=4)
    leader, standby = await pair(world)
    [first] = await place(world, "first", max_runtime="1h")
    for step in (DAY, -DAY, DAY):
        for machine in (leader.machine, standby.machine, world.machine):
            machine.wrong_by = step
        await asyncio.sleep(10)
    leader.kill()
    [second] = await place(world, "second")
    await asyncio.sleep(10)
    assert world.outputs("stopping") == world.outputs("released") == []
    assert 30 < second["time"] - first["time"] < 35


class FromTheFuture(msgspec.Struct, tag="from-the-future", array_like=True):
    pass


@scenario
async def test_a_snapshot_with_an_unknown_record_gives_the_full_fold_or_a_loud_failure(world, monkeypatch, caplog):
    monkeypatch.setattr(snapshotting, "LEAST_JOURNAL_BYTES", 10**9)
    world.add_node("n1", cpu=4)
    world.add_scheduler()
    for id in ("first", "second"):
        await place(world, id)
        await take_snapshot(world.bus)
    await place(world, "third")
    whole = list(dump(await state_at(world.bus)))
    monkeypatch.setattr(snapshots, "dump", lambda _: iter([*whole[:2], FromTheFuture(), *whole[2:]]))
    newest = await take_snapshot(world.bus)

    assert list(dump(await state_at(world.bus))) == whole
    assert "from-the-future" in caplog.text

    await world.bus.trim({("journal", 0): newest.journal_offset})
    with pytest.raises(JournalError, match=r"was trimmed.*no snapshot that this release can read"):
        await state_at(world.bus)
