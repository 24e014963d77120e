"""From `kill -9` of the leader to the standby's first allocation, with 100,000 containers running.

    python -m benchmarks.failover

A request is sent just after the signal, and the clock stops when this process has read its `allocated`. The clock
leaves out starting the standby, which is warm. Each figure is the range of three takeovers.
"""

import asyncio
import signal
import time
from contextlib import ExitStack

import uvloop

from benchmarks.buses import both_buses, new_cluster
from benchmarks.schedulers import fill, request, scheduler, send, take, until_logged
from treadle.bus import open_bus
from treadle_schemas import topics

CONTAINERS = 100_000


async def measure(name: str, url: str) -> None:
    async with open_bus(url, new_cluster()) as bus:
        with ExitStack() as stack:
            leader = stack.enter_context(scheduler(bus))
            allocations = await fill(bus, CONTAINERS, per_request=10)
            for way, goal in ((signal.SIGKILL, "goal 3 s"), (signal.SIGTERM, "a clean stop")):
                seconds = []
                for turn in range(3):
                    standby = stack.enter_context(scheduler(bus))
                    await until_logged(standby, "standing by")
                    await asyncio.sleep(turn * 0.2)  # The time since the last beat matters.
                    began = time.perf_counter()
                    leader.send_signal(way)
                    if way == signal.SIGTERM:
                        await until_logged(leader, "resigned")
                    await send(bus, topics.REQUESTS, [request("late", f"{way}-{turn}")])
                    await take(allocations, 1)
                    seconds.append(time.perf_counter() - began)
                    leader = standby
                print(
                    f"{name}: {way.name} to the first allocation: {min(seconds):.2f} to {max(seconds):.2f} s ({goal})"
                )


if __name__ == "__main__":
    with both_buses() as (_, buses):
        for bus_name, bus_url in buses.items():
            uvloop.run(measure(bus_name, bus_url))
