"""Requests in, allocations out, through a real scheduler process and durable commits, on both buses.

    python -m benchmarks.end_to_end [--nodes N]

- `singles`: from the start of `treadle publish` until this process has read the last `allocated`, against the core's
  rate on the same file (`treadle simulate --events`, less the same without the requests).
- Latency at 1,000 requests a second: from the send until this process has read the `allocated`, against a loop on the
  same bus that commits an entry, an `allocated` and an `accepted` for each request and schedules nothing.
- `publish` and `tail` by themselves.

The clocks leave out starting the scheduler, registering the nodes, and the first seconds of each latency run. Those
that time a command leave out its start-up, measured on an empty input. Broker, scheduler, publisher and reader share
this machine. Kafka is `TREADLE_TEST_KAFKA`, else one broker started by `tools/kafka`.
"""

import argparse
import asyncio
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
import uvloop

from benchmarks.buses import both_buses, new_cluster, percentiles_ms
from treadle.bus import Bus, open_bus
from treadle_schemas import topics

TREADLE = [sys.executable, "-m", "treadle"]
RATE = 1000
WARM_UP_SECONDS = 3
LATENCY_SECONDS = 5


class Allocation(msgspec.Struct):
    request: str


class Workload:
    def __init__(self, folder: Path, nodes: int) -> None:
        script = Path(__file__).parent / "peers" / "workload.py"
        lines = subprocess.check_output([sys.executable, script, "singles", f"--nodes={nodes}"]).splitlines(True)
        self.count = len(lines) - nodes - 1
        self.whole, self.fleet, self.requests, self.empty = (folder / f"{name}.jsonl" for name in "wfre")
        self.whole.write_bytes(b"".join(lines))
        self.fleet.write_bytes(b"".join(lines[: nodes + 1]))
        self.requests.write_bytes(b"".join(lines[nodes + 1 :]))
        self.empty.touch()


async def timed(*arguments: object) -> float:
    began = time.perf_counter()
    command = [*TREADLE, *map(str, arguments)]
    await asyncio.to_thread(subprocess.run, command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - began


def on(bus: Bus) -> list[str]:
    return ["--bus", bus.url, "--cluster", bus.cluster]


@asynccontextmanager
async def running(url: str, command: list[str], workload: Workload) -> AsyncIterator[Bus]:
    """A new cluster, once `command` serves it and has the fleet."""
    async with open_bus(url, new_cluster()) as bus:
        with subprocess.Popen([*command, *on(bus)], stderr=subprocess.DEVNULL) as process:
            try:
                await timed("publish", workload.fleet, *on(bus))
                await bus.send(topics.REQUESTS, [(None, request("first"))])
                await await_allocations(bus, 1)
                yield bus
            finally:
                process.terminate()


def request(name: str) -> bytes:
    return b'{"type":"request","app":"app","id":"%s","resources":{"cpu":1,"memory":1073741824}}' % name.encode()


async def await_allocations(bus: Bus, count: int) -> None:
    reader = await bus.reader(await bus.starts(topics.ALLOCATIONS))
    async with asyncio.timeout(120):
        while count > 0:
            count -= len(await reader.read(1))
    await reader.close()


async def singles_rate(url: str, workload: Workload) -> float:
    async with running(url, [*TREADLE, "scheduler"], workload) as bus:
        start_up, began = await timed("publish", workload.empty, *on(bus)), time.perf_counter()
        await asyncio.gather(timed("publish", workload.requests, *on(bus)), await_allocations(bus, workload.count + 1))
        return workload.count / (time.perf_counter() - began - start_up)


async def latencies(url: str, command: list[str], workload: Workload) -> list[float]:
    count = RATE * (WARM_UP_SECONDS + LATENCY_SECONDS)
    sent: list[float] = []
    seen: dict[int, float] = {}
    async with running(url, command, workload) as bus, asyncio.TaskGroup() as tasks:
        reader = await bus.reader(await bus.ends(topics.ALLOCATIONS))

        async def send() -> None:
            began = time.perf_counter()
            for index in range(count):
                if (early := began + index / RATE - time.perf_counter()) > 0:
                    await asyncio.sleep(max(early, 0.001))
                sent.append(time.perf_counter())
                tasks.create_task(bus.send(topics.REQUESTS, [(None, request(str(index)))]))

        tasks.create_task(send())
        async with asyncio.timeout(120):
            while len(seen) < count:
                records, now = await reader.read(1), time.perf_counter()
                seen |= {int(msgspec.json.decode(record.value, type=Allocation).request): now for record in records}
    return [seen[index] - sent[index] for index in range(RATE * WARM_UP_SECONDS, count)]


async def echo(url: str, cluster: str) -> None:
    """The loop that does no scheduling."""
    async with open_bus(url, cluster) as bus:
        writer, reader = await bus.fence(), await bus.reader(await bus.starts(topics.REQUESTS))
        while True:
            if values := [record.value for record in await reader.read(1)]:
                names = [msgspec.json.decode(value)["id"] for value in values]
                outputs = [msgspec.json.encode({"type": "allocated", "request": name}) for name in names]
                await writer.commit(
                    {
                        topics.JOURNAL: [(None, b"".join(values))],
                        topics.ALLOCATIONS: list(zip(names, outputs, strict=True)),
                        topics.OUTCOMES: [("app", output) for output in outputs],
                    }
                )


async def command_rates(url: str, workload: Workload) -> tuple[float, float]:
    async with open_bus(url, new_cluster()) as bus:
        tail = ["tail", topics.REQUESTS, "--from-start", "--until-idle", 0, *on(bus)]
        start_ups = await timed("publish", workload.empty, *on(bus)), await timed(*tail)
        publishing = await timed("publish", workload.requests, *on(bus)) - start_ups[0]
        return workload.count / publishing, workload.count / (await timed(*tail) - start_ups[1])


async def measure(folder: Path, urls: dict[str, str], nodes: int) -> None:
    workload = Workload(folder, nodes)
    whole, fleet = [await timed("simulate", f, "--events", folder / "out") for f in (workload.whole, workload.fleet)]
    core = workload.count / (whole - fleet)
    print(f"core: {core:,.0f} singles a second ({workload.count:,} on {nodes:,} nodes)")
    for name, url in urls.items():
        print("{}: publish {:,.0f} and tail {:,.0f} lines a second".format(name, *await command_rates(url, workload)))
        rate = await singles_rate(url, workload)
        print(f"{name}: {rate:,.0f} singles a second, {rate / core:.2f} of the core's rate (goal 0.33 or more)")
        bare = percentiles_ms(await latencies(url, [sys.executable, "-m", "benchmarks.end_to_end"], workload))
        ours = percentiles_ms(await latencies(url, [*TREADLE, "scheduler"], workload))
        for label, got, floor in zip(("p50", "p99"), ours, bare, strict=True):
            print(
                f"{name}: latency at {RATE:,} a second, {label} {got:.1f} ms, against {floor:.1f} ms with no "
                f"scheduling: {got / floor:.2f} times (goal 2 or less)"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000, help="at least 200")
    parser.add_argument("--bus", help="with --cluster: be the loop that does no scheduling")
    parser.add_argument("--cluster")
    options = parser.parse_args()
    if options.bus:
        uvloop.run(echo(options.bus, options.cluster))
    else:
        with both_buses() as (scratch, buses):
            uvloop.run(measure(scratch, buses, options.nodes))
