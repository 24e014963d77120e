"""The roll-up on the embedded bus. Its table is in memory; after a restart the heartbeats are simply read again."""

import asyncio
import logging

from treadle.bus import Bus, PositionExpired
from treadle.projection.usage.windows import RollUp
from treadle_schemas import topics

log = logging.getLogger(__package__)


async def work(bus: Bus, ready: asyncio.Event) -> None:
    roll_up = RollUp(bus, {})
    log.info("rolling up usage")
    ready.set()
    tasks = [asyncio.create_task(job) for job in (_read(bus, roll_up), roll_up.keep_publishing())]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _read(bus: Bus, roll_up: RollUp) -> None:
    while True:
        reader = await bus.reader(await bus.starts(topics.HEARTBEATS))
        try:
            while True:
                for record in await reader.read(60):
                    await roll_up.take(record)
        except PositionExpired:
            log.warning("some heartbeats expired before their usage was counted")
        finally:
            await reader.close()
