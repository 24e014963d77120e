"""The two buses by themselves: small records in bulk, a commit's way to a reader, and the cost of waiting.

    python -m benchmarks.buses

No scheduler runs. Kafka is `TREADLE_TEST_KAFKA`, else one broker started by `tools/kafka`; without Java it is left out.
The clocks leave out connecting, and the CPU figure leaves out the broker.
"""

import asyncio
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import uvloop

from treadle.bus import Bus, open_bus, read_to
from treadle_schemas import topics

RECORDS = 500_000
KAFKA_PORT = 29_592


@contextmanager
def both_buses() -> Iterator[tuple[Path, dict[str, str]]]:
    """A scratch folder, which is also `TREADLE_HOME`, and the URL of each bus by its name."""
    with tempfile.TemporaryDirectory(prefix="treadle-benchmark-") as folder:
        os.environ["TREADLE_HOME"] = folder
        urls = {"embedded": f"sqlite:{folder}/bus.db"}
        tool = Path(__file__).parent.parent / "tools" / "kafka"
        try:
            if servers := os.environ.get("TREADLE_TEST_KAFKA"):
                urls["Kafka"] = f"kafka://{servers}"
            elif shutil.which("java"):
                start = [str(tool), "start", f"{folder}/kafka", "--port", str(KAFKA_PORT)]
                urls["Kafka"] = "kafka://" + subprocess.check_output(start, text=True).strip()
            else:
                print("Kafka is left out, as Java is not installed")
            yield Path(folder), urls
        finally:
            subprocess.run([tool, "stop", f"{folder}/kafka"], check=True)


def new_cluster() -> str:
    return f"benchmark-{uuid.uuid4().hex[:8]}"


def percentiles_ms(seconds: list[float]) -> tuple[float, float]:
    cuts = statistics.quantiles(seconds, n=100)
    return cuts[49] * 1000, cuts[98] * 1000


async def bulk(bus: Bus) -> tuple[float, float]:
    batch = [(None, b'{"type":"request","app":"a%d","id":"t","resources":{"cpu":1}}' % index) for index in range(5000)]
    await bus.send(topics.REQUESTS, batch)
    reader, began = await bus.reader(await bus.ends(topics.REQUESTS)), time.perf_counter()
    for _ in range(RECORDS // len(batch)):
        ends = await bus.send(topics.REQUESTS, batch)
    sent = time.perf_counter()
    assert sum([len(records) async for records in read_to(reader, ends)]) == RECORDS
    return RECORDS / (sent - began), RECORDS / (time.perf_counter() - sent)


async def commit_to_reader(bus: Bus) -> list[float]:
    writer, delays = await bus.fence(), []
    async with open_bus(bus.url, bus.cluster) as other:
        reader = await other.reader(await other.ends(topics.JOURNAL))
        for _ in range(600):
            began = time.perf_counter()
            await writer.commit({topics.JOURNAL: [(None, b"entry")], topics.OUTCOMES: [("app", b"accepted")]})
            while not await reader.read(1):
                pass
            delays.append(time.perf_counter() - began)
            await asyncio.sleep(0.002)
    return delays[100:]


async def idle_share(bus: Bus) -> float:
    """Of a core, with eight readers that wait, each on its own connection, and a beat every half second."""
    async with AsyncExitStack() as stack:
        for topic in topics.ALL[:8]:
            other = await stack.enter_async_context(open_bus(bus.url, bus.cluster))
            reader = await other.reader(await other.ends(topic))
            stack.callback(asyncio.create_task(reader.read(60)).cancel)
        writer = await bus.fence()
        await asyncio.sleep(0.5)
        began = time.process_time()
        for _ in range(10):
            await writer.commit({topics.LEASE: [(None, b"beat")]})
            await asyncio.sleep(0.5)
        return (time.process_time() - began) / 5


async def measure(name: str, url: str) -> None:
    goals = (" (goal 100,000)", " (goal 2%)") if name == "embedded" else ("", "")
    async with open_bus(url, new_cluster()) as bus:
        print("{}: sends {:,.0f} and reads {:,.0f} small records a second{}".format(name, *await bulk(bus), goals[0]))
        middle, tail = percentiles_ms(await commit_to_reader(bus))
        print(f"{name}: from the start of a commit to its reader, p50 {middle:.1f} ms, p99 {tail:.1f} ms")
        print(f"{name}: eight idle readers and a beat take {await idle_share(bus):.1%} of a core{goals[1]}")


if __name__ == "__main__":
    with both_buses() as (_, buses):
        for bus_name, bus_url in buses.items():
            uvloop.run(measure(bus_name, bus_url))
