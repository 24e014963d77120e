"""Workloads less kind than the peers' five. Each takes a number of nodes, and yields an event file's lines."""

import random
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.peers import workload

Event = dict[str, Any]
Workload = Callable[[int, random.Random], Iterator[Event]]
QUEUES = {f"q{i}": {} for i in range(10)}


def cluster(nodes: int, rng: random.Random, queues: dict[str, Any] = QUEUES, **resources: int) -> Iterator[Event]:
    yield {"type": "configure", "config": {"queues": queues}}
    for i, node in enumerate(workload.nodes(nodes, rng)):
        node["labels"] |= {"zone": f"z{i % 7}", "speed": str(i % 100)}
        node["resources"] |= resources
        yield node


def request(i: int, rng: random.Random, **fields: Any) -> Event:
    cpu, gib = rng.choice(workload.TASK_SHAPES)
    names = {"app": f"a{i // 100}", "id": f"t{i % 100}", "queue": f"q{i // 100 % 10}"}
    return {"type": "request", **names, "resources": {"cpu": cpu, "memory": gib << 30}, **fields}


def plain(nodes: int, rng: random.Random) -> Iterator[Event]:
    """One container a request, anywhere, with no ending."""
    yield from cluster(nodes, rng)
    yield from (request(i, rng) for i in range(nodes * 19))


def endings(nodes: int, rng: random.Random) -> Iterator[Event]:
    """The same, and each ends."""
    yield from cluster(nodes, rng)
    yield from (request(i, rng, runtime=rng.randint(1, 600)) for i in range(nodes * 19))


def sizes(nodes: int, rng: random.Random) -> Iterator[Event]:
    """Every request has another size."""
    yield from cluster(nodes, rng)
    for i in range(nodes * 16):
        size = {"cpu": rng.randint(100, 4000) / 1000, "memory": rng.randint(256, 16384) << 20}
        yield request(i, rng, resources=size, runtime=rng.randint(1, 600))


def expressions(nodes: int, rng: random.Random) -> Iterator[Event]:
    """Every request has another expression."""
    yield from cluster(nodes, rng)
    for i in range(nodes * 16):
        where = f"(zone != z{i % 7} | speed >= {rng.randrange(100)}) & node != n{rng.randrange(nodes)}"
        yield request(i, rng, where=where, runtime=rng.randint(1, 600))


def deny_lists(nodes: int, rng: random.Random) -> Iterator[Event]:
    """Every app denies 50 nodes and a rack, and every request three more nodes."""
    yield from cluster(nodes, rng)
    for i in range(nodes * 16):
        if i % 100 == 0:
            deny = {"nodes": [f"n{n}" for n in rng.sample(range(nodes), 50)], "racks": [f"r{i % 12}"]}
            yield {"type": "restrict", "app": f"a{i // 100}", "deny": deny}
        deny = {"nodes": [f"n{n}" for n in rng.sample(range(nodes), 3)]}
        yield request(i, rng, deny=deny, runtime=rng.randint(1, 600))


def churn(nodes: int, rng: random.Random) -> Iterator[Event]:
    """A full cluster with a backlog; containers end all the time, at instants 10 ms apart."""
    yield from cluster(nodes, rng)
    yield from (request(i, rng, runtime=rng.randint(100, 6000) / 100) for i in range(nodes * 50))


def many_queues(nodes: int, rng: random.Random) -> Iterator[Event]:
    """The same in 1,000 queues under 20 parents."""
    paths = [f"p{i % 20}.q{i}" for i in range(1000)]
    yield from cluster(nodes, rng, {path: {"weight": rng.randint(1, 4)} for path in paths})
    for i in range(nodes * 50):
        yield request(i, rng, queue=rng.choice(paths), runtime=rng.randint(100, 6000) / 100)


def gangs(nodes: int, rng: random.Random) -> Iterator[Event]:
    """Gangs of 2 to 64, a third of them within one rack, for half as much again as the cluster has."""
    yield from cluster(nodes, rng)
    for i in range(nodes * 2):
        runtime = rng.randint(10, 600)
        same = {"same": "rack"} if i % 3 == 0 else {}
        yield request(i, rng, count=2 << i % 6, gang=True, runtime=runtime, max_runtime=2 * runtime, **same)


def spread(nodes: int, rng: random.Random) -> Iterator[Event]:
    """Requests of ten containers, one to a rack or to a node."""
    yield from cluster(nodes, rng)
    for i in range(nodes * 3 // 2):
        yield request(i, rng, count=10, spread={"by": ("rack", "node")[i % 2], "max": 1}, runtime=rng.randint(1, 600))


def preemption(nodes: int, rng: random.Random) -> Iterator[Event]:
    """One queue fills the cluster; another then takes its guarantee of half, one request for each container."""
    yield from cluster(nodes, rng, {"low": {}, "high": {"guarantee": "50%"}})
    yield request(0, rng, queue="low", count=nodes * 22, resources={"cpu": 2, "memory": 4 << 30}, requeue=False)
    yield from (request(i, rng, queue="high", at=60) for i in range(100, nodes * 11))


def relabelling(nodes: int, rng: random.Random) -> Iterator[Event]:
    """Requests wait for a label, which a fifth of the nodes get one after another."""
    yield from cluster(nodes, rng)
    yield from (request(i, rng, where=f"fresh = v{i % 10}") for i in range(nodes * 4))
    for i in range(nodes // 5):
        yield {"type": "label", "node": f"n{i}", "set": {"fresh": f"v{i % 10}"}, "at": i + 1}


def racks_lost(nodes: int, rng: random.Random) -> Iterator[Event]:
    """A tenth of the racks are lost, one after another, under running work."""
    yield from plain(nodes, rng)
    yield from ({"type": "node_lost", "node": f"n{i}", "at": 1 + i // 40} for i in range(nodes // 10))


def gpu_fractions(nodes: int, rng: random.Random) -> Iterator[Event]:
    """Nodes with eight GPUs, and requests for a tenth of one up to two."""
    yield from cluster(nodes, rng, gpu=8)
    for i in range(nodes * 10):
        cpu, gpu = rng.choice([1, 2, 4]), rng.choice([0.1, 0.25, 0.33, 0.5, 0.75, 1, 2])
        yield request(i, rng, resources={"cpu": cpu, "memory": cpu << 31, "gpu": gpu}, runtime=rng.randint(1, 600))


def full_plan(nodes: int, rng: random.Random) -> Iterator[Event]:
    """A reservation for every five nodes, over a day, and work that borrows the room or is stopped for them."""
    yield from cluster(nodes, rng)
    for i in range(nodes // 5):
        stage = {"count": 16, "resources": {"cpu": 16}, "where": f"zone = z{i % 7}", "duration": "1h"}
        window = {"earliest": rng.randrange(86_400), "deadline": "+2d"}
        yield {"type": "reserve", "app": "plan", "id": f"r{i}", "stages": [stage], **window}
    yield from (request(i, rng, runtime=rng.randint(1, 600)) for i in range(nodes * 19))


WORKLOADS: dict[str, tuple[Workload, int]] = {
    each.__name__: (each, 20 if each in (gangs, preemption) else 5)
    for each in (
        *(plain, endings, sizes, expressions, deny_lists, churn, many_queues),
        *(gangs, spread, preemption, relabelling, racks_lost, gpu_fractions, full_plan),
    )
}
"""Each with how many plain placements a container's whole life may cost."""
