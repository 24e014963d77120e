"""Grows and shrinks a pool of nodes with demand, by REST alone. It needs only Python's standard library.

    TREADLE_TOKEN=... python examples/autoscaler.py http://127.0.0.1:7420

The machines are pretended: `Cloud` sends their heartbeats. For a real pool, make `launch` start a machine that runs
`treadle agent --run --label pool=auto`, make `terminate` end it, and delete `beat`.
"""

import argparse
import json
import math
import os
import time
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

MACHINE = {"cpu": 8, "memory": 32 * 2**30}
POOL = "pool = auto"
# With any other code, such as `quota` or `dependency`, more nodes would not help.
WANTS_NODES = {"capacity", "promised", "no_node", "too_big"}

Row = dict[str, Any]


class Gateway:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def rows(self, listing: str, **query: str) -> Iterator[Row]:
        while True:
            page = self._call(f"/v1/{listing}?{urlencode(query)}")
            yield from page["items"]
            if page["next"] is None:
                return
            query["after"] = page["next"]

    def send(self, *inputs: Row) -> None:
        self._call("/v1/events", json.dumps(inputs).encode())

    def _call(self, path: str, body: bytes | None = None) -> Any:
        with urlopen(Request(self.url + path, body, self.headers), timeout=60) as response:
            return json.load(response)


class Cloud:
    def __init__(self) -> None:
        self.machines: set[str] = set()

    def launch(self) -> str:
        self.machines.add(name := f"auto-{uuid.uuid4().hex[:6]}")
        return name

    def terminate(self, name: str) -> None:
        self.machines.discard(name)

    def beat(self, gateway: Gateway) -> None:
        beat = {"type": "heartbeat", "resources": MACHINE, "labels": {"pool": "auto"}}
        gateway.send(*[beat | {"node": name} for name in self.machines])


def machines_for(demand: Row) -> float:
    """How many of the pool's machines these waiting containers would fill; 0 if they could not run there."""
    if demand["code"] not in WANTS_NODES or demand["where"] not in (None, POOL) or demand["nodes"] or demand["racks"]:
        return 0
    fitting = min(MACHINE.get(name, 0) // amount for name, amount in demand["resources"].items())
    return demand["containers"] / fitting if fitting else 0


class Autoscaler:
    def __init__(self, gateway: Gateway, cloud: Cloud, most: int, idle_seconds: float) -> None:
        self.gateway, self.cloud, self.most, self.idle_seconds = gateway, cloud, most, idle_seconds
        self.idle_since: dict[str, float] = {}

    def step(self) -> None:
        nodes = list(self.gateway.rows("nodes", where=POOL))
        wanted = math.ceil(sum(map(machines_for, self.gateway.rows("demand"))))
        # Machines that are booting, or that are still empty, will soon take some of that demand.
        busy = {node["node"] for node in nodes if node["containers"] or node["status"] != "ready"}
        for _ in range(min(wanted - len(self.cloud.machines - busy), self.most - len(self.cloud.machines))):
            print("launched", self.cloud.launch(), flush=True)
        now = time.monotonic()
        idle = [node["node"] for node in nodes if node["node"] not in busy]
        self.idle_since = {name: self.idle_since.get(name, now) for name in idle}
        for name, since in self.idle_since.items():
            # Work may land on it at any moment, so it is drained first, and ended only once it is `drained`.
            if now - since > self.idle_seconds:
                self.gateway.send({"type": "drain", "node": name, "note": "scale in"})
                print("draining", name, flush=True)
        for node in nodes:
            if node["status"] in ("drained", "lost"):
                self.cloud.terminate(node["node"])
                self.gateway.send({"type": "forget", "node": node["node"]})
                print("forgot", node["node"], flush=True)
        self.cloud.beat(self.gateway)


def main() -> None:
    parser = argparse.ArgumentParser(description="Scale a pool of pretended nodes.")
    parser.add_argument("url", help="the gateway")
    parser.add_argument("--most", type=int, default=10, help="nodes in the pool")
    parser.add_argument("--idle", type=float, default=30, help="seconds for which a node may be empty")
    parser.add_argument("--every", type=float, default=2, help="seconds between looks")
    options = parser.parse_args()
    if not (token := os.environ.get("TREADLE_TOKEN")):
        parser.error("set TREADLE_TOKEN to the gateway's token")
    autoscaler = Autoscaler(Gateway(options.url.rstrip("/"), token), Cloud(), options.most, options.idle)
    while True:
        try:
            autoscaler.step()
        except HTTPError as error:
            print("refused:", error.read().decode(), flush=True)
        except OSError as error:
            print("no answer:", error, flush=True)
        time.sleep(options.every)


if __name__ == "__main__":
    main()
