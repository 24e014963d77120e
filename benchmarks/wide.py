"""The cost of a container's whole life on many kinds of workload, at one and at ten times the size.

    python -m benchmarks.wide [--nodes 5000] [WORKLOAD ...]

The clock is the CPU time of the simulator in this process: reading the lines, deciding, and encoding every output. It
leaves out the registration of nodes, and the report. "Longest" is the longest time between two decisions, which is at
least the longest call of `decide`.
"""

import argparse
import gc
import random
import time

import msgspec

from benchmarks.shapes import WORKLOADS, Workload
from treadle.core.decide import Decision
from treadle.replay.eventfile import batches
from treadle.replay.simulator import Simulator


class Stopwatch:
    def __init__(self) -> None:
        self.encoder = msgspec.json.Encoder()
        self.last = time.process_time()
        self.longest = 0.0

    def watch(self, now_ms: int, decision: Decision) -> None:
        self.longest = max(self.longest, time.process_time() - self.last)
        self.encoder.encode_lines(decision.outputs)
        self.last = time.process_time()


def measure(workload: Workload, nodes: int) -> tuple[float, float]:
    """Microseconds a container, and the longest step in seconds."""
    lines = list(enumerate(map(msgspec.json.encode, workload(nodes, random.Random(1))), 1))
    stopwatch = Stopwatch()
    simulator = Simulator(stopwatch.watch)
    simulator.run(batches(lines[: nodes + 1]))
    gc.collect()
    gc.disable()  # as the scheduler and `treadle simulate` do without full collections
    stopwatch.last = start = time.process_time()
    stopwatch.longest = 0.0
    simulator.run(batches(lines[nodes + 1 :]))
    seconds = time.process_time() - start
    gc.enable()
    return seconds / simulator.state.allocated * 1e6, stopwatch.longest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--nodes", type=int, default=5000)
    args = parser.parse_args()
    sizes = f"µs at {args.nodes // 10:,} nodes | µs at {args.nodes:,}"
    print(f"| Workload | {sizes} | Growth (goal 2) | Times plain | Goal | Longest, s |")
    print("|---|---|---|---|---|---|---|")
    plain = 0.0
    for name in dict.fromkeys(["plain", *(args.names or WORKLOADS)]):
        workload, goal = WORKLOADS[name]
        (small, _), (large, longest) = measure(workload, args.nodes // 10), measure(workload, args.nodes)
        plain = plain or large
        figures = f"{small:.1f} | {large:.1f} | {large / small:.2f} | {large / plain:.1f} | {goal} | {longest:.2f}"
        print(f"| `{name}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
