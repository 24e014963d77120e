"""A made-up fleet at work, as an event file without end. Nothing runs: the player acts out nodes and applications."""

import itertools
import logging
import math
import random
from collections.abc import Iterator
from typing import Any, Final

import msgspec

from treadle.bus import Bus
from treadle.replay.eventfile import batches
from treadle.replay.play import play

Line = dict[str, Any]

_log: Final = logging.getLogger(__name__)
_ROUND_SECONDS: Final = 600

_CONFIG: Final = {
    "id_memory": "10m",
    "driver_where": "!spot",
    "queues": {
        "prod.web": {"guarantee": {"cpu": 600}, "max": {"cpu": 1000}, "where": "!spot & !gpu.model"},
        "prod.etl": {"weight": 2, "guarantee": {"cpu": 1400}, "max": {"cpu": 3600}, "where": "!gpu.model"},
        "research.vision": {"guarantee": {"gpu": 64}, "max": {"gpu": 128}},
        "research.language": {"weight": 2, "guarantee": {"gpu": 96}, "max": {"gpu": 160}},
        "ci": {"max": {"cpu": 400}, "max_runtime": "10m", "where": "!gpu.model"},
    },
}
_RACKS: Final = [
    *[(f"a{n}", 16, {"cpu": 64, "memory": "256Gi"}, {"disk": "ssd"}) for n in range(1, 5)],
    *[(f"b{n}", 16, {"cpu": 32, "memory": "128Gi"}, {"spot": ""}) for n in range(1, 5)],
    *[(f"g{n}", 8, {"cpu": 96, "memory": "768Gi", "gpu": 8}, {"gpu.model": "A100"}) for n in (1, 2)],
    ("g3", 8, {"cpu": 128, "memory": "1Ti", "gpu": 8}, {"gpu.model": "H100"}),
    ("g4", 8, {"cpu": 48, "memory": "192Gi", "gpu": 4}, {"gpu.model": "L4"}),
]


async def run_fleet(bus: Bus) -> None:
    """Until cancelled. It replaces the cluster's configuration."""
    numbered = enumerate(map(msgspec.json.encode, lines()), 1)
    await play(bus, batches(numbered), 1, lambda _, bad: _log.error("the demo has a bad line: %s", bad.message))


def lines(seed: int = 1) -> Iterator[Line]:
    chance = random.Random(seed)
    yield {"type": "configure", "config": _CONFIG, "by": "demo"}
    for rack, size, resources, labels in _RACKS:
        for number in range(1, size + 1):
            labelled = labels | {"zone": "east" if int(rack[1]) % 2 else "west", "simulated": ""}
            node = f"{rack}-{number:02}"
            yield {"type": "heartbeat", "node": node, "rack": rack, "resources": resources, "labels": labelled}
    yield from _standing_work()
    # It opens in the midst of things.
    for number in range(75):
        yield from _arrivals(chance, f"0.{number}", 1.0, chance.random())
    for second in itertools.count():
        for line in _operations(second):
            yield {"at": second, "by": "demo"} | line
        tide = 1 + 0.35 * math.sin(second / 45)
        for line in _arrivals(chance, str(second), tide, 1.0):
            yield {"at": second} | line


def _request(app: str, id: str, queue: str, count: int, resources: Line, **fields: Any) -> Line:
    return {"type": "request", "app": app, "id": id, "queue": queue, "count": count, "resources": resources, **fields}


def _standing_work() -> Iterator[Line]:
    apart = {"by": "node", "max": 2}
    yield _request("storefront", "web", "prod.web", 48, {"cpu": 8, "memory": "16Gi"}, spread=apart)
    yield _request("storefront", "cache", "prod.web", 8, {"cpu": 4, "memory": "96Gi"}, spread={"by": "rack", "max": 2})
    yield _request("search", "shards", "prod.web", 12, {"cpu": 16, "memory": "64Gi"}, where="disk = ssd", spread=apart)
    yield _request("warehouse", "driver", "prod.etl", 1, {"cpu": 4, "memory": "16Gi"}, role="driver")
    yield _request("protein-folding", "trial", "research.vision", 2, {"cpu": 8, "gpu": 4}, where="gpu.model = B200")


def _arrivals(chance: random.Random, stamp: str, tide: float, part: float) -> Iterator[Line]:
    """What may arrive in one second. `tide` scales the odds, and `part` the runtimes."""

    def lasting(least: int, most: int) -> Line:
        return {"runtime": max(3, round(chance.randint(least, most) * part)), "max_runtime": most}

    if chance.random() < 0.16 * tide:
        app, size = chance.choice(["warehouse", "billing", "clickstream"]), chance.choice([2, 4, 8])
        shape = {"cpu": size, "memory": f"{size * chance.choice([2, 3])}Gi"}
        fields = {"spread": {"by": "node", "max": chance.choice([1, 1, 3])}, **lasting(40, 110)}
        yield _request(app, f"stage-{stamp}", "prod.etl", chance.randint(10, 70), shape, **fields)
    if chance.random() < 0.24 * tide:
        shape = {"cpu": 4, "memory": "8Gi"}
        yield _request("builds", f"build-{stamp}", "ci", chance.randint(2, 12), shape, prefer="spot", **lasting(15, 60))
    if chance.random() < 0.18 * tide:
        shape = {"cpu": 6, "memory": "24Gi", "gpu": chance.choice([0.5, 1, 1, 2])}
        count = chance.randint(1, 8)
        yield _request("segmentation", f"sweep-{stamp}", "research.vision", count, shape, **lasting(40, 120))
    if chance.random() < 0.035 * tide:
        shape = {"cpu": 64, "memory": "512Gi", "gpu": 8}
        gang = {"gang": True, "same": "rack", "where": "gpu.model in (A100, H100)", **lasting(50, 120)}
        yield _request("translation", f"train-{stamp}", "research.language", chance.choice([2, 4]), shape, **gang)


def _operations(second: int) -> Iterator[Line]:
    """What operators do, round after round."""
    round_number, moment = divmod(second, _ROUND_SECONDS)
    node = f"a2-{1 + round_number % 16:02}"
    if moment == 0:
        yield from _promises(round_number)
    elif moment == 5:
        yield {"type": "drain", "node": node, "timeout": "45s", "note": "replace a disk"}
    elif moment == 400:
        yield {"type": "undrain", "node": node, "note": "the disk is replaced"}


def _promises(round_number: int) -> Iterator[Line]:
    name = f"pretrain-{round_number}"
    shape = {"cpu": 64, "memory": "512Gi", "gpu": 8}
    stage = {"count": 4, "resources": shape, "where": "gpu.model = H100", "duration": "4m"}
    window = {"type": "reserve", "earliest": "+5m", "deadline": "+20m"}
    yield window | {"app": "translation", "id": name, "queue": "research.language", "stages": [stage]}
    yield _request("translation", name, "research.language", 4, shape, gang=True, reservation=name, runtime=200)
    stages = [
        {"count": count, "resources": {"cpu": 8, "memory": "16Gi"}, "duration": minutes * 60}
        for count, minutes in ((40, 3), (16, 4), (4, 2))
    ]
    close = {"app": "billing", "id": f"close-{round_number}", "queue": "prod.etl", "mode": "order", "stages": stages}
    yield window | close | {"earliest": "+8m"}
    for number in (1, 2):
        times = {"start": f"+{9 + 3 * number}m", "end": f"+{14 + 3 * number}m", "note": "new firmware"}
        yield {"type": "drain", "node": f"b3-{(2 * round_number + number) % 16 + 1:02}", **times}
