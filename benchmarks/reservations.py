"""Admission, repair and ordinary placement under a plan of 1,000 reservations over a day, on 5,000 nodes.

    python -m benchmarks.reservations

The clock is the CPU time of `decide` in this process. It leaves out decoding, the bus and the journal. Each node
carries the binary digits of its partition's number as labels, and each stage asks for up to three of them, so
expressions overlap. A "full" plan asks for about 80% of the day's room, an "overfull" one for twice that.
"""

import argparse
import gc
import random
import statistics
import time
from typing import Any

import msgspec

from benchmarks.peers import workload
from treadle.core.decide import decide
from treadle.core.plan.view import view
from treadle.core.snapshot import dump, restore
from treadle.core.state import State
from treadle_schemas.decode import decode
from treadle_schemas.inputs import FILE, Received
from treadle_schemas.outputs import Output, ReservationDropped, ReservationMoved, Reserved

Event = dict[str, Any]

HOUR = 3600
RESERVATIONS = 1000
BATCH = 5000


class Clock:
    def __init__(self, state: State) -> None:
        self.state = state
        self.longest = 0.0
        self.outputs: list[Output] = []

    def take(self, events: list[Event], now_ms: int) -> float:
        """Seconds until the core is at rest again."""
        received = [Received(FILE, 0, 0, decode(FILE, msgspec.json.encode(event))) for event in events]
        total, more = 0.0, True
        self.outputs = []
        while more or received:
            start = time.process_time()
            decision = decide(self.state, received[:BATCH], now_ms)
            seconds = time.process_time() - start
            total, self.longest = total + seconds, max(self.longest, seconds)
            more, received = decision.more, received[BATCH:]
            self.outputs += decision.outputs
        return total

    def count(self, kind: type) -> int:
        return sum(isinstance(output, kind) for output in self.outputs)


def fleet(nodes: int, partitions: int) -> list[Event]:
    beats = workload.nodes(nodes, random.Random(1))
    for number, beat in enumerate(beats):
        digits = range(partitions.bit_length())
        beat["labels"] |= {f"b{digit}": "" for digit in digits if number % partitions >> digit & 1}
    return beats


def reservation(number: int, nodes: int, partitions: int, load: float, rng: random.Random) -> Event:
    digits = rng.sample(range((partitions - 1).bit_length()), rng.randint(1, 3))
    where = rng.choice([" & ", " & ", " | "]).join(rng.choice(["", "!"]) + f"b{digit}" for digit in digits)
    cpu, duration = rng.choice([4, 8, 16, 16, 32]), rng.randint(HOUR // 2, 7 * HOUR // 2)
    cores = load * nodes * 44 * 12 / RESERVATIONS * rng.uniform(0.1, 1.9)  # 44 cores a node; 12 stages' time a day
    stage = {"count": max(1, round(cores / cpu)), "resources": {"cpu": cpu, "memory": f"{2 * cpu}Gi"}}
    earliest = rng.randint(60, 24 * HOUR - duration)
    deadline = min(24 * HOUR, earliest + duration + rng.randint(0, 6 * HOUR))
    stages = [{**stage, "where": where, "duration": duration}]
    return {
        "type": "reserve",
        "app": "a",
        "id": f"r{number}",
        "earliest": earliest,
        "deadline": deadline,
        "stages": stages,
    }


def admit(name: str, nodes: int, partitions: int, load: float) -> tuple[State, float]:
    clock, rng = Clock(State()), random.Random(2)
    clock.take(fleet(nodes, partitions), 0)
    clock.longest, costs, granted = 0.0, [], 0
    for number in range(RESERVATIONS):
        costs.append(clock.take([reservation(number, nodes, partitions, load, rng)], 0) * 1000)
        granted += clock.count(Reserved)
    [whole] = view(clock.state).groups
    promised = sum((span.end - span.start) * span.promised["cpu"] for span in whole.spans)
    active = len(view(clock.state, partitions=True).groups)
    print(
        f"{name} plan, {active:,} active partitions: admission {statistics.mean(costs):.1f} ms on average (goal 10), "
        f"median {statistics.median(costs):.1f}, longest {clock.longest * 1000:.0f} (goal 500); {granted:,} granted, "
        f"{promised / whole.capacity['cpu'] / 24 / HOUR:.0%} of the day's cores",
        flush=True,
    )
    return clock.state, statistics.mean(costs)


def lose_a_rack(planned: State, nodes: int) -> None:
    clock = Clock(restore(dump(planned)))
    rack = max(clock.state.nodes.values("rack"), key=lambda name: claims_in(clock.state, name))
    members = clock.state.nodes.each(clock.state.nodes.labelled("rack", rack))
    seconds = clock.take([{"type": "node_lost", "node": node.name} for node in members], 0)
    print(
        f"losing the most promised rack ({len(members)} of {nodes:,} nodes): repaired in {seconds:.2f} s (goal 1), "
        f"longest call {clock.longest:.2f} s; {clock.count(ReservationMoved)} moved, "
        f"{clock.count(ReservationDropped)} dropped",
        flush=True,
    )


def claims_in(state: State, rack: str) -> int:
    members = state.nodes.each(state.nodes.labelled("rack", rack))
    return sum(len(state.timeline.claims.on.get(node, ())) for node in members)


def place(planned: State, nodes: int, partitions: int) -> None:
    """Just after a window opens around noon: most nodes are in open windows, and some are being kept clear."""
    starts = [booking.when.start_ms for booking in planned.timeline.stages.values()]
    now_ms = min(start for start in starts if start >= 12 * HOUR * 1000) + 1000
    beats = fleet(nodes, partitions)
    config = {"type": "configure", "config": {"queues": {f"q{i}": {} for i in range(workload.QUEUES)}}}
    empty, full = Clock(State()), Clock(restore(dump(planned)))
    empty.take([config, *beats], now_ms)
    full.take([config], now_ms)
    for kind in ("bulk", "singles"):
        requests = list(workload.requests(kind, beats, random.Random(1)))
        best = []
        for clock in (empty, full):
            rates = []
            for _ in range(2):
                trial = Clock(restore(dump(clock.state)))
                seconds = trial.take(requests, now_ms)
                rates.append(trial.state.allocated / seconds)
                gc.collect()
            best.append(max(rates))
        print(
            f"`{kind}` under the full plan: {best[1]:,.0f} containers a second against {best[0]:,.0f} without, "
            f"{best[1] / best[0]:.0%} (goal 80%)",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    nodes = parser.parse_args().nodes
    gc.disable()  # as the scheduler does without full collections
    _, few = admit("full", nodes, 50, 0.8)
    admit("full", nodes, 250, 0.8)
    planned, many = admit("full", nodes, nodes, 0.8)
    print(f"admission at {nodes:,} partitions costs {many / few:.2f} times that at 50 (goal 3)")
    admit("overfull", nodes, nodes, 1.6)
    lose_a_rack(planned, nodes)
    place(planned, nodes, nodes)


if __name__ == "__main__":
    main()
