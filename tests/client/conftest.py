import asyncio

import pytest

from treadle.client import Client
from treadle.scheduler import serve
from treadle_schemas.inputs import Heartbeat


@pytest.fixture
async def client(bus):
    """A real scheduler on each bus, with the nodes n1 and n2 in rack r1, and n3 and n4 in r2."""
    scheduler = asyncio.create_task(serve(bus))
    async with Client(bus, by="tester", patience=60) as client:
        await client.send_all(
            Heartbeat(node=f"n{n}", rack=f"r{(n + 1) // 2}", resources={"cpu": 2}) for n in (1, 2, 3, 4)
        )
        yield client
    scheduler.cancel()
    await asyncio.gather(scheduler, return_exceptions=True)
