"""What a release costs on a full cluster of 5,000 nodes, with 1,000 and with 100,000 requests waiting.

    python -m benchmarks.backlog

Each release is one call of `decide`, with all that it starts; new requests keep the backlog at its length, off the
clock. The clock is CPU time, and leaves out decoding and encoding.
"""

import gc
import random
import time
from typing import Any

from benchmarks.shapes import cluster, request
from treadle.core.decide import decide
from treadle.replay.simulator import Simulator
from treadle_schemas.inputs import FILE, Received, Release

NODES = 5000
RELEASES = 2000


def fields(kind: str, rng: random.Random) -> dict[str, Any]:
    if kind == "all sizes differ":
        return {"resources": {"cpu": rng.randint(1000, 4000) / 1000, "memory": rng.randint(256, 4096) << 20}}
    if kind == "pinned":
        return {"nodes": [f"n{rng.randrange(NODES)}"]}
    return {"where": f"zone = z{rng.randrange(7)}"} if kind == "by label" else {}


def release_us(kind: str, waiting: int) -> float:
    rng = random.Random(1)
    simulator = Simulator()
    state = simulator.state
    simulator.send(*cluster(NODES, rng))
    filler = {"count": state.nodes.total.cpu // 40_000, "resources": {"cpu": 4}}
    simulator.send(*(request(100 * i, rng, **filler) for i in range(10)))
    simulator.settle()
    sent, seconds = 1000, 0.0
    for container in rng.sample(list(state.containers.values()), RELEASES):
        missing = waiting - sum(queue.waiting for queue in state.waits.queues)
        simulator.send(*(request(sent + i, rng, **fields(kind, rng)) for i in range(missing)))
        simulator.settle()
        sent += max(0, missing)
        release = [Received(FILE, 0, 0, Release(app=container.request.app.name, container=container.id))]
        start = time.process_time()
        decide(state, release, 0)
        seconds += time.process_time() - start
    return seconds / RELEASES * 1e6


def main() -> None:
    gc.disable()
    print("| Waiting requests | µs with 1,000 | µs with 100,000 | Ratio (goal 2) |\n|---|---|---|---|")
    for kind in ("six sizes", "by label", "all sizes differ", "pinned"):
        few, many = release_us(kind, 1000), release_us(kind, 100_000)
        print(f"| {kind} | {few:.0f} | {many:.0f} | {many / few:.2f} |", flush=True)
        gc.collect()


if __name__ == "__main__":
    main()
