"""What the benchmarks of a bad day share: scheduler processes, a fleet, and containers to fill it."""

import asyncio
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from treadle.bus import Bus, Reader
from treadle_schemas import topics

CONTAINERS_A_NODE = 20


def command(bus: Bus, name: str) -> list[str]:
    return [sys.executable, "-m", "treadle", name, "--bus", bus.url, "--cluster", bus.cluster]


@contextmanager
def scheduler(bus: Bus) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command(bus, "scheduler"), stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


async def until_logged(process: subprocess.Popen[str], words: str) -> None:
    assert process.stderr
    while words not in (line := await asyncio.to_thread(process.stderr.readline)):
        assert line, "the scheduler has ended"


def peak_megabytes(process: subprocess.Popen[str]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


async def send(bus: Bus, topic: str, messages: Iterable[dict[str, Any]]) -> None:
    records = ((message.get("node"), msgspec.json.encode(message)) for message in messages)
    while batch := list(islice(records, 5000)):
        await bus.send(topic, batch)


def heartbeat(number: int) -> dict[str, Any]:
    where = {"node": f"n{number}", "rack": f"r{number // 40}", "labels": {"pool": f"p{number % 4}"}}
    return {"type": "heartbeat", **where, "resources": {"cpu": 32, "memory": 128 << 30}}


def request(app: str, id: str, count: int = 1) -> dict[str, Any]:
    return {"type": "request", "app": app, "id": id, "count": count, "resources": {"cpu": 1, "memory": 2 << 30}}


async def add_fleet(bus: Bus, nodes: int, **config: object) -> None:
    await send(bus, topics.CONFIG, [{"type": "configure", "config": {"node_timeout": "1h", **config}}])
    await send(bus, topics.HEARTBEATS, map(heartbeat, range(nodes)))


async def fill(bus: Bus, containers: int, per_request: int) -> Reader:
    """Have a running scheduler start so many containers. Returns a reader of the allocations after them."""
    await add_fleet(bus, containers // CONTAINERS_A_NODE)
    reader = await bus.reader(await bus.starts(topics.ALLOCATIONS))
    starts = range(0, containers, per_request)
    await send(bus, topics.REQUESTS, (request(f"a{start // 100}", f"r{start}", per_request) for start in starts))
    await take(reader, len(starts) * per_request)
    return reader


async def take(reader: Reader, count: int) -> None:
    while count > 0:
        async with asyncio.timeout(120):
            while not (records := await reader.read(1)):
                pass
        count -= len(records)
