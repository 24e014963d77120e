"""Admission on small random plans, against the exact solver."""

import os
import random
from collections import Counter

from tests.core.plan import solver
from tests.core.plan.scenario import PlanCluster

HORIZON = 60
SEEDS = range(int(os.environ.get("TREADLE_TEST_SEEDS", "150")))


def random_nodes(rng):
    return {
        f"n{number}": {
            "resources": {"cpu": rng.randint(3, 8), "disk": rng.randint(3, 8)},
            "labels": dict.fromkeys(rng.sample("abc", rng.randint(1, 2)), ""),
        }
        for number in range(rng.randint(2, 4))
    }


def random_reservation(rng):
    stages = [
        {
            "resources": {"cpu": rng.randint(1, 5), "disk": rng.randint(1, 4)},
            "count": rng.choice([1, 1, 2, 3]),
            "where": rng.choice([None, None, "a", "b", "c"]),
            "duration": rng.randint(1, 4),
        }
        for _ in range(rng.choice([1, 1, 2, 2, 3]))
    ]
    mode, earliest = rng.choice(["all", "all", "any", "order", "order_no_gap"]), rng.randint(1, 5)
    length = (sum if mode.startswith("order") else max)(stage["duration"] for stage in stages) + rng.randint(0, 3)
    every = rng.choice([None] * 6 + [8, 12])
    every = every if every and every >= length else None
    return {"stages": stages, "mode": mode, "earliest": earliest, "deadline": earliest + length, "every": every}


def test_it_never_grants_the_impossible_and_grants_98_percent_of_the_possible():
    tally = Counter()
    for seed in SEEDS:
        rng, cluster = random.Random(seed), PlanCluster()
        nodes, granted = random_nodes(rng), []
        for name, node in nodes.items():
            cluster.do("heartbeat", node=name, **node)
        for number in range(6):
            message = random_reservation(rng)
            answer = cluster.reserve(
                f"r{number}", *message["stages"], **{k: v for k, v in message.items() if k != "stages"}
            )
            if answer.type == "reserved":
                schedule = {each["stage"]: int(each["start"]) for each in answer.stages}
                assert schedule in solver.schedules(message), seed
                granted += solver.jobs_of(message, schedule, HORIZON)
                assert solver.packs(nodes, granted), seed
                tally["granted"] += 1
            else:
                assert answer.code == "no_room", answer.message
                tally["missed" if solver.possible(nodes, granted, message, HORIZON) else "impossible"] += 1
        cluster.verify()
    print(dict(tally))
    assert tally["impossible"] > len(SEEDS) and tally["granted"] > len(SEEDS)
    assert tally["granted"] >= 0.98 * (tally["granted"] + tally["missed"])
