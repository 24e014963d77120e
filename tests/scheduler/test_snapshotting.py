import asyncio

from tests.scheduler.scenario import place, scenario
from treadle.journal.snapshots import manifests


def size(world, topic):
    return sum(len(record.value) for record in world.broker.records(topic))


@scenario
async def test_snapshots_grow_no_faster_than_the_journal_and_rest_when_it_does(world):
    world.add_node("n1", cpu=1000)
    host = world.add_scheduler()
    for number in range(60):
        await place(world, f"r{number}", count=5)
        await asyncio.sleep(0.5)
        if number % 20 == 0:
            host.shut_down(restart_after=0.1)
    await asyncio.sleep(5)
    written = size(world, "snapshots")
    assert len([found async for found in manifests(world.bus)]) > 2
    assert written < size(world, "journal")
    await asyncio.sleep(60)
    assert size(world, "snapshots") == written
