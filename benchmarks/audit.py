"""The projection against the scheduler, and `history` and `why` as whole commands.

    python -m benchmarks.audit [--containers 1000000] [--only singles|bulk]

A real scheduler writes the journal to the embedded bus, on 5,000 nodes. Containers come in waves, one to a request
(`singles`) or a hundred (`bulk`), and all but the last wave are released; 1,000 more requests wait throughout. The
scheduler's clock runs from each wave's send to its last output, and leaves out its start and the nodes' joining. The
projection's clock covers all of `treadle projection --once` on an empty store, less the same command on a current one.
Each command is run three times with no projection running, and the median is shown.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import uvloop

from benchmarks.schedulers import add_fleet, command, request, scheduler
from treadle.bus import Bus, Reader, open_bus
from treadle_schemas import topics

NODES = 5000
LARGEST_WAVE = 100_000
WAITING = 1000


async def exchange(bus: Bus, reader: Reader, inputs: Iterable[dict[str, Any]], count: int) -> tuple[float, list[Any]]:
    """The seconds until so many outputs have come, and those."""
    messages = [(None, msgspec.json.encode(each)) for each in inputs]
    began, records = time.perf_counter(), []
    for start in range(0, len(messages), 5000):
        await bus.send(topics.REQUESTS, messages[start : start + 5000])
    async with asyncio.timeout(300):
        while len(records) < count:
            records += await reader.read(1)
    return time.perf_counter() - began, [msgspec.json.decode(record.value) for record in records]


async def write_journal(bus: Bus, containers: int, each: int) -> tuple[float, dict[str, Any], dict[str, Any]]:
    """The scheduler's seconds, and an `allocated` from the first wave and from the last."""
    wave, seconds, samples = min(LARGEST_WAVE, containers // 2), 0.0, []
    reader = await bus.reader(await bus.starts(topics.ALLOCATIONS))
    with scheduler(bus):
        await add_fleet(bus, NODES)
        stuck = [request("stuck", f"w{i}") | {"where": "pool = p1", "resources": {"cpu": 33}} for i in range(WAITING)]
        await exchange(bus, reader, [*stuck, request("first", "first") | {"by": "ann"}], 1)
        for first in range(0, containers, wave):
            numbers = range(first, first + wave, each)
            took, allocated = await exchange(
                bus, reader, (request(f"a{n // 100}", f"r{n}", each) for n in numbers), wave
            )
            seconds += took
            samples.append(allocated[wave // 2])
            if first + wave < containers:
                releases = ({"type": "release", "app": one["app"], "container": one["container"]} for one in allocated)
                seconds += (await exchange(bus, reader, releases, wave))[0]
    return seconds, samples[0], samples[-1]


def timed(bus: Bus, name: str, *arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([*command(bus, name), *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began


async def measure(folder: Path, workload: str, containers: int) -> None:
    os.environ["TREADLE_HOME"] = str(folder)
    async with open_bus(None) as bus:
        committing, old, new = await write_journal(bus, containers, {"singles": 1, "bulk": 100}[workload])
        folding = timed(bus, "projection", "--once") - timed(bus, "projection", "--once")
        size = sum(file.stat().st_size for file in (folder / "audit").iterdir())
        print(
            f"{workload}, {containers:,} containers: the scheduler commits {containers / committing:,.0f} a second and "
            f"the projection folds {containers / folding:,.0f}: {committing / folding:.2f} times (goal 1 or more); "
            f"the store takes {size / containers:.0f} bytes a container"
        )
        goals: dict[tuple[object, ...], float | None] = {
            ("history",): 0.5,
            ("history", "--app", old["app"]): 0.5,
            ("history", "--node", old["node"]): 0.5,
            ("history", "--by", "ann"): 0.5,
            ("history", "--queue", "default", "--to", old["time"]): 0.5,
            ("why", "stuck", "w500"): 0.5,
            ("why", old["app"], old["request"]): 0.5,
            ("why", new["app"], new["request"]): 0.5,
            ("why", "stuck", "w500", "--at", old["time"]): 5,
            ("ls",): None,
            ("nodes", "--at", old["time"]): None,
            ("accounting",): None,
        }
        for arguments, goal in goals.items():
            seconds = statistics.median(timed(bus, *arguments) for _ in range(3))  # type: ignore[arg-type]
            print(f"  {' '.join(map(str, arguments)):<48}{seconds:5.2f} s" + (f" (goal {goal:g})" if goal else ""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--containers", type=int, default=100_000, help="a multiple of 100,000")
    parser.add_argument("--only", choices=["singles", "bulk"])
    options = parser.parse_args()
    for name in [options.only] if options.only else ["singles", "bulk"]:
        with tempfile.TemporaryDirectory(prefix="treadle-benchmark-") as scratch:
            uvloop.run(measure(Path(scratch), name, options.containers))
