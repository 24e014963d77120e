"""From starting a scheduler to its first allocation, with 1,000,000 containers running on 50,000 nodes.

    python -m benchmarks.cold_start [--containers N] [--per-request N] [--bus embedded|Kafka]

Once from the journal alone, and once from a snapshot. The clock includes starting Python, and leaves out filling the
cluster; the bus's files are in the page cache. Memory is the scheduler's peak resident size, on Linux.
"""

import argparse
import asyncio
import subprocess
import time

import uvloop

from benchmarks.buses import both_buses, new_cluster
from benchmarks.schedulers import command, fill, peak_megabytes, request, scheduler, send, take
from treadle.bus import open_bus
from treadle_schemas import topics


async def measure(name: str, url: str, containers: int, per_request: int) -> None:
    async with open_bus(url, new_cluster()) as bus:
        with scheduler(bus) as process:
            allocations = await fill(bus, containers, per_request)
            print(f"{name}: {containers:,} containers, {per_request} a request: {peak_megabytes(process):,.0f} MB")
        await bus.trim(await bus.ends(topics.SNAPSHOTS))
        for source in ("the journal", "a snapshot"):
            if source == "a snapshot":
                await asyncio.to_thread(subprocess.run, command(bus, "snapshot"), check=True)
            await send(bus, topics.REQUESTS, [request("late", source)])
            began = time.perf_counter()
            with scheduler(bus) as process:
                await take(allocations, 1)
                seconds, peak = time.perf_counter() - began, peak_megabytes(process)
            print(f"{name}: cold start from {source}: {seconds:.1f} s (goal 15), {peak:,.0f} MB (goal 1,500)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--containers", type=int, default=1_000_000)
    parser.add_argument("--per-request", type=int, default=100)
    parser.add_argument("--bus", choices=["embedded", "Kafka"], help="default: both")
    options = parser.parse_args()
    with both_buses() as (_, buses):
        for bus_name, bus_url in buses.items():
            if options.bus in (None, bus_name):
                uvloop.run(measure(bus_name, bus_url, options.containers, options.per_request))
