"""The gateway at 5,000 nodes and 100,000 containers, with a scheduler and a projection, each in its own process.

    python -m benchmarks.gateway [--bus kafka://HOST:PORT]

A listing's figure is the median of five calls for its first or its last page, whichever is worse. The first view is
timed from the start of navigation in a new Chromium profile to the frame after the one that holds every node. The
clocks leave out starting the services and the browser, and filling the cluster. All share this machine, on loopback.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx
import msgspec

from benchmarks.buses import new_cluster
from tests.gateway.browser import chromium

NODES = 5000
REQUESTS = 10_000
"""Of ten containers each. A tenth as many more wait."""
TOKEN = "benchmark"
LISTINGS = "nodes labels queues apps apps/app-7 requests requests?waiting=true containers demand plan history"

_DRAWN = """count => new Promise(done => {
    const look = () => document.querySelectorAll("[data-node]").length === count
        ? requestAnimationFrame(() => done(performance.now())) : requestAnimationFrame(look);
    look();
})"""


@contextmanager
def services(bus: str | None) -> Iterator[httpx.Client]:
    with tempfile.TemporaryDirectory(prefix="treadle-benchmark-") as folder, ExitStack() as stack:
        env = os.environ | {"TREADLE_HOME": folder, "TREADLE_TOKEN": TOKEN, "TREADLE_CLUSTER": new_cluster()}
        env["TREADLE_BUS"] = bus or f"sqlite:{folder}/bus.db"
        for words in ("scheduler", "projection", "gateway --listen 127.0.0.1:0"):
            command = [sys.executable, "-m", "treadle", *words.split()]
            process = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
        assert process.stdout
        url, headers = process.stdout.readline().split()[-1], {"Authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
            while not client.get("/healthz").json().get("scheduler"):
                time.sleep(0.2)
            yield client


def post(client: httpx.Client, inputs: object) -> None:
    client.post("/v1/events", content=msgspec.json.encode(inputs)).raise_for_status()


def request(number: int, **fields: Any) -> dict[str, Any]:
    resources = {"cpu": 1 + number % 4, "memory": f"{2 + number % 7}Gi"}
    own = {"type": "request", "app": f"app-{number % 500}", "id": f"r{number}", "queue": f"team-{number % 20}"}
    return own | {"resources": resources} | fields


def fill(client: httpx.Client, nodes: int, requests: int) -> None:
    queues = {f"team-{n}": {"guarantee": "3%", "max": "40%"} for n in range(20)}
    post(client, {"type": "configure", "config": {"node_timeout": "1d", "queues": queues}})
    beat = {"type": "heartbeat", "resources": {"cpu": 96, "memory": "256Gi"}}
    post(client, [beat | {"node": f"n{n}", "rack": f"r{n // 40}", "labels": {"zone": n % 3}} for n in range(nodes)])
    post(client, [request(n, count=10) for n in range(requests)])
    post(client, [request(n, where=f"zone = x{n % 200}") for n in range(requests, requests * 11 // 10)])
    await_running(client, 10 * requests)


def await_running(client: httpx.Client, containers: int) -> None:
    while client.get("/v1/cluster").json()["summary"]["running"] < containers:
        time.sleep(0.02)


def elapsed_ms(call: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    call(*arguments)
    return (time.perf_counter() - began) * 1000


def get_ms(client: httpx.Client, url: httpx.URL, times: int = 5) -> float:
    return statistics.median(elapsed_ms(lambda: client.get(url).raise_for_status()) for _ in range(times))


def last_page(client: httpx.Client, url: httpx.URL) -> httpx.URL:
    page = client.get(url).json()
    if page.get("next") is None:
        return url
    total = page["total"] or int(page["next"])
    after = "n98" if url.path == "/v1/nodes" else 200 if url.path == "/v1/history" else total - 100
    return url.copy_add_param("after", after)


def first_view_ms(client: httpx.Client, browser_path: str) -> float:
    with chromium(browser_path) as browser:
        times = []
        for _ in range(3):
            with browser.new_context(viewport={"width": 1920, "height": 1080}) as context:
                page = context.new_page()
                page.goto(f"{client.base_url}#token={TOKEN}", wait_until="commit")
                times.append(page.evaluate(_DRAWN, NODES))
        return float(statistics.median(times))


def show(name: str, figure: float, unit: str, goal: str = "") -> None:
    print(f"{name:<44}{figure:>10,.1f} {unit:<12}{goal and 'goal: ' + goal}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the gateway.")
    parser.add_argument("--bus", help="default: the embedded bus, in a scratch folder")
    with services(parser.parse_args().bus) as client:
        fill(client, NODES, REQUESTS)
        client.get("/v1/history").raise_for_status()  # Waits for the projection.
        for listing in LISTINGS.split():
            url = httpx.URL(f"/v1/{listing}")
            show(f"GET {url}", max(get_ms(client, url), get_ms(client, last_page(client, url))), "ms", "100")
        for path in ("/v1/map", "/metrics"):
            show(f"GET {path}", get_ms(client, httpx.URL(path)), "ms")
        for path in ("/v1/map", "/v1/apps"):
            url = httpx.URL(path, params={"at": time.time() - 1})
            show(f"GET {path}, of a new past moment", get_ms(client, url, times=1), "ms")
        if browser_path := shutil.which("chromium"):
            show("the first view", first_view_ms(client, browser_path), "ms", "1,000")
        else:
            print("the first view is left out, as Chromium is not installed")
        singles = [elapsed_ms(post, client, request(n)) for n in range(100_000, 100_300)]
        show("a posted request, median", statistics.median(singles), "ms", "50")
        lists = [[request(n) for n in range(start, start + 2000)] for start in range(200_000, 230_000, 2000)]
        spent_ms = sum(elapsed_ms(post, client, each) for each in lists)
        show("requests in lists of 2,000, one list at a time", 30_000 / spent_ms * 1000, "a second", "10,000")


if __name__ == "__main__":
    main()
