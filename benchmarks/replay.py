"""`replay --verify` against `simulate`, on journals of 100,000 and 1,000,000 containers.

    python -m benchmarks.replay [--containers N ...]

A real scheduler writes each journal to the embedded bus, from an event file that `simulate` then runs too. A tenth of
the containers are requests of their own, and the rest come a hundred to a request. Each clock covers a whole command,
start-up included; writing the journal is left out. The what-if, which has no goal, is timed on the first journal.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from treadle.bus import open_bus
from treadle.journal import EntryReader
from treadle_schemas import facts

TREADLE = [sys.executable, "-m", "treadle"]


def events(containers: int) -> Iterator[dict[str, object]]:
    yield {"type": "configure", "config": {"node_timeout": "1h"}}
    for i in range(containers // 100):
        yield {"type": "heartbeat", "node": f"n{i}", "rack": f"r{i // 40}", "resources": {"cpu": 256, "memory": "1Ti"}}
    for app in range(containers // 1000):
        for i, count in enumerate([100] * 9 + [1] * 100):
            resources = {"cpu": 1 + i % 2, "memory": f"{1 + i % 3}Gi"}
            yield {"type": "request", "app": f"a{app}", "id": f"t{i}", "count": count, "resources": resources}


async def wait_until_placed(url: str, containers: int) -> None:
    async with asyncio.timeout(600), open_bus(url, "treadle") as bus, EntryReader(bus) as reader:
        async for entry in reader.entries(forever=True):
            containers -= sum(len(fact.spots) for fact in entry.facts if isinstance(fact, facts.Placed))
            if containers <= 0:
                return


def seconds(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([*TREADLE, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def measure(containers: int, folder: Path, with_what_if: bool) -> None:
    os.environ |= {"TREADLE_HOME": str(folder), "TREADLE_BUS": f"sqlite:{folder}/bus.db", "TREADLE_CLUSTER": "treadle"}
    file = folder / "events.jsonl"
    file.write_text("".join(json.dumps(event) + "\n" for event in events(containers)))
    with subprocess.Popen([*TREADLE, "scheduler"], stderr=subprocess.DEVNULL) as scheduler:
        try:
            seconds("publish", file)
            asyncio.run(wait_until_placed(os.environ["TREADLE_BUS"], containers))
        finally:
            scheduler.terminate()
    simulate, verify = seconds("simulate", file), seconds("replay", "--verify")
    speed = f"{simulate / verify:.2f} of its speed (goal 0.5 or more)"
    print(f"{containers:,} containers: simulate {simulate:.2f} s; replay --verify {verify:.2f} s, {speed}")
    if with_what_if:
        (folder / "config.toml").write_text('locality_wait = "1s"\n')
        print(f"  replay --config {seconds('replay', '--config', folder / 'config.toml'):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--containers", type=int, nargs="+", default=[100_000, 1_000_000])
    for position, containers in enumerate(parser.parse_args().containers):
        with tempfile.TemporaryDirectory() as folder:
            measure(containers // 1000 * 1000, Path(folder), position == 0)


if __name__ == "__main__":
    main()
