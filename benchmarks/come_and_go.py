"""The leader's memory while 5,000,000 containers come and go, with an `id_memory` of 5 s.

    python -m benchmarks.come_and_go [--containers N]

About 20,000 run at a time on 1,000 nodes, 50 to a request, and each request has an app of its own. The nodes report
the exits. Memory is the resident size of the scheduler process, on the embedded bus; it leaves out the short-lived
process that writes a snapshot.
"""

import argparse
import statistics
import time
from collections import defaultdict
from tempfile import TemporaryDirectory

import msgspec
import psutil
import uvloop

from benchmarks.buses import new_cluster
from benchmarks.schedulers import add_fleet, heartbeat, request, scheduler, send
from treadle.bus import Bus, Reader, open_bus
from treadle_schemas import topics

NODES = 1000
WAVE = 10_000
PER_REQUEST = 50


class Allocation(msgspec.Struct, gc=False):
    type: str
    container: str
    node: str


async def submit(bus: Bus, wave: int) -> None:
    await send(bus, topics.REQUESTS, (request(f"a{wave}-{n}", "r", PER_REQUEST) for n in range(WAVE // PER_REQUEST)))


async def end_what_starts(bus: Bus, allocations: Reader) -> int:
    exited = defaultdict(list)
    for output in map(msgspec.json.Decoder(Allocation).decode, (r.value for r in await allocations.read(1, WAVE))):
        if output.type == "allocated":
            exited[int(output.node[1:])].append({"container": output.container})
    await send(bus, topics.HEARTBEATS, (heartbeat(node) | {"exited": exits} for node, exits in exited.items()))
    return sum(map(len, exited.values()))


async def measure(url: str, containers: int) -> None:
    async with open_bus(url, new_cluster()) as bus:
        await add_fleet(bus, NODES, id_memory="5s")
        allocations, sizes = await bus.reader(await bus.starts(topics.ALLOCATIONS)), []
        samples = []
        with scheduler(bus) as process:
            began, waves, ended = time.perf_counter(), 0, 0
            while ended < containers:
                assert process.poll() is None, "the scheduler has ended"
                while waves * WAVE < ended + 2 * WAVE:
                    await submit(bus, waves := waves + 1)
                ended += await end_what_starts(bus, allocations)
                samples.append(psutil.Process(process.pid).memory_info().rss / 2**20)
                if ended >= (len(sizes) + 1) * containers / 10:
                    sizes.append(statistics.median(samples))
                    samples.clear()
                    await bus.trim(allocations.positions)  # Or the file would take gigabytes.
    print(f"{containers:,} containers in {time.perf_counter() - began:.0f} s")
    print("median MB in each tenth:", ", ".join(f"{size:.0f}" for size in sizes))
    print(f"growth over the second half: {sizes[-1] - sizes[4]:+.1f} MB (goal: flat)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--containers", type=int, default=5_000_000)
    with TemporaryDirectory(prefix="treadle-benchmark-") as folder:
        uvloop.run(measure(f"sqlite:{folder}/bus.db", parser.parse_args().containers))
