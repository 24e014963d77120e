"""What 10,000 idle nodes cost the leader, each with a heartbeat every 5 s.

    python -m benchmarks.idle_nodes

The heartbeats come evenly, each sent by itself, and carry what an agent's do. The figure is the scheduler
process's CPU time. It leaves out registering the nodes, the broker, and the sender.
"""

import asyncio
import time

import psutil
import uvloop

from benchmarks.buses import both_buses, new_cluster
from benchmarks.schedulers import heartbeat, scheduler, send, until_logged
from treadle.bus import Bus, open_bus
from treadle_schemas import topics

NODES = 10_000
PERIOD_SECONDS = 5
NODES_A_TURN = 4
AGENT = {"address": "192.0.2.1", "boot": "0123456789abcdef", "seen": 0, "running": []}


async def beat(bus: Bus, periods: int) -> None:
    began = time.perf_counter()
    async with asyncio.TaskGroup() as tasks:
        for sent in range(0, periods * NODES, NODES_A_TURN):
            await asyncio.sleep(max(0, began + sent / NODES * PERIOD_SECONDS - time.perf_counter()))
            for number in range(sent, sent + NODES_A_TURN):
                tasks.create_task(send(bus, topics.HEARTBEATS, [heartbeat(number % NODES) | AGENT]))


async def measure(name: str, url: str) -> None:
    async with open_bus(url, new_cluster()) as bus:
        with scheduler(bus) as process:
            await until_logged(process, "leading")
            await beat(bus, periods=2)
            cpu_times = psutil.Process(process.pid).cpu_times
            journal, cpu, began = await bus.ends(topics.JOURNAL), sum(cpu_times()[:2]), time.perf_counter()
            await beat(bus, periods=3)
            share = (sum(cpu_times()[:2]) - cpu) / (time.perf_counter() - began)
            grown = sum((await bus.ends(topics.JOURNAL)).values()) - sum(journal.values())
    print(f"{name}: {share:.1%} of a core (goal under 10%); the journal grew by {grown} records (goal 0)")


if __name__ == "__main__":
    with both_buses() as (_, buses):
        for bus_name, bus_url in buses.items():
            uvloop.run(measure(bus_name, bus_url))
