"""Treadle's main job in a few lines: a real scheduler on the embedded bus, in a folder that is removed afterwards.

make demo
"""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from typing import TypeVar

from treadle.client import Client, connect
from treadle.client.records import OUTPUTS, known
from treadle.scheduler import serve
from treadle_schemas import topics
from treadle_schemas.inputs import Drain, Heartbeat, Label
from treadle_schemas.outputs import Allocated, Drained, Output, Stopping, Waiting

Event = TypeVar("Event")

NODES = [
    Heartbeat(node="steady-1", rack="r1", resources={"cpu": 8, "memory": "32Gi"}),
    Heartbeat(node="steady-2", rack="r2", resources={"cpu": 8, "memory": "32Gi"}),
    Heartbeat(node="spot-1", rack="r1", resources={"cpu": 64, "memory": "256Gi"}, labels={"spot": ""}),
    Heartbeat(node="gpu-1", rack="r2", resources={"cpu": 32, "gpu": 4}, labels={"spot": "", "gpu.model": "A100"}),
]


async def next_of(kind: type[Event], events: AsyncIterator[Output]) -> Event:
    return await anext(event async for event in events if isinstance(event, kind))


async def outcomes(client: Client) -> AsyncIterator[Output]:
    """What concerns no app, such as `drained`, is read from the topic."""
    reader = await client.bus.reader(await client.bus.starts(topics.OUTCOMES))
    while True:
        for output in known(OUTPUTS, await reader.read(60)):
            yield output


async def story(client: Client) -> None:
    await client.send_all(NODES)
    app = await client.app("etl")
    print("Four nodes report in: steady-1, steady-2, spot-1 (spot) and gpu-1 (spot, 4 A100s).")

    print("\n1. A driver is pinned to rack r1, and off spot nodes")
    driver = await app.request("driver", role="driver", racks=["r1"], where="!spot", resources={"cpu": 2})
    print(f"   etl/driver starts on {(await next_of(Allocated, driver.events())).node}")

    print("\n2. A change of labels wakes a request")
    events = (await app.request("index", where="disk = ssd", resources={"cpu": 4}, prefer="spot")).events()
    print(f"   etl/index waits: {(await next_of(Waiting, events)).message}")
    await client.send_all([Label(node=node, set={"disk": "ssd"}) for node in ("spot-1", "steady-2")])
    print("   an operator labels spot-1 and steady-2 with disk=ssd")
    first = await next_of(Allocated, events)
    print(f"   etl/index starts on {first.node}")

    print("\n3. A node is drained")
    await client.send(Drain(node=first.node, timeout="0.3s", note="scale in"))
    print(f"   an operator drains {first.node}, with a timeout")
    stopping = await next_of(Stopping, events)
    print(f"   etl/index is told to stop ({stopping.reason}), and confirms it")
    await app.release(stopping.container)
    print(f"   {(await next_of(Drained, outcomes(client))).node} is drained, and may be switched off")
    second = await next_of(Allocated, events)
    print(f"   etl/index starts again on {second.node}, as attempt {second.attempt}")

    print("\n4. What cannot start says why")
    train = await app.request("train", where="gpu.model = A100", resources={"gpu": 8})
    waiting = await next_of(Waiting, train.events())
    print(f"   etl/train waits ({waiting.code}): {waiting.message}")

    print("\nNext: `treadle dev` runs real commands on this machine, and `treadle dev --demo` shows a busy fleet.")


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with connect(f"sqlite:{folder}/bus.db", "demo", patience=60) as client, asyncio.TaskGroup() as tasks:
            scheduler = tasks.create_task(serve(client.bus))
            await story(client)
            scheduler.cancel()


if __name__ == "__main__":
    asyncio.run(main())
