"""What a user waits for every day, on the embedded bus.

    python -m benchmarks.daily

Whole commands are timed from outside, with the interpreter's start, as the median of several runs. "Ready" is the
greeting of `treadle dev`, after which commands work; the page's first answer is timed apart. The 1,000 commands are
timed from the client's request to its `finished`, on a running `dev`, whose other services share the cores. `xargs`
gets as many slots as the agent. The client's rate is from the first byte encoded to the last outcome read, against a
scheduler in another process.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

from treadle.client.blocking import connect
from treadle_schemas.inputs import Heartbeat, Request

TREADLE = [sys.executable, "-m", "treadle"]
COMMANDS = 1000
REQUESTS = 50_000
IDLE_SECONDS = 15


def seconds(action: Callable[[], object], runs: int = 1) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def command(*words: str) -> Callable[[], object]:
    return lambda: subprocess.run([*TREADLE, *words], check=True, stdout=subprocess.DEVNULL)


def show(what: str, figure: str, goal: str = "") -> None:
    print(f"{what:<46}{figure:>30}   {goal and 'goal: ' + goal}", flush=True)


@contextmanager
def service(*words: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([*TREADLE, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def cpu_seconds(process: psutil.Process) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))


def many_commands(slots: int) -> None:
    words = "x\n" * COMMANDS
    xargs = seconds(
        lambda: subprocess.run(["xargs", "-n1", f"-P{slots}", "true"], input=words, text=True, check=True), 3
    )
    with connect() as client:
        app = client.app("bench")

        def run() -> None:
            request = app.request(os.urandom(4).hex(), count=COMMANDS, resources={"cpu": 100 / slots}, command=["true"])
            assert request.finished() == "succeeded"

        ours = seconds(run, 3)
    figure = f"{COMMANDS / ours:,.0f}/s, {xargs / ours:.2f} of xargs"
    show(f"{COMMANDS:,} times `true`, {slots} at a time", figure, "0.5")


def dev() -> None:
    began = time.perf_counter()
    with service("dev", "--listen", "127.0.0.1:0", "--cpu", "100") as process:
        assert process.stdout
        link = next(line.strip() for line in process.stdout if "http://" in line)
        show("treadle dev, until ready", f"{time.perf_counter() - began:.2f} s", "2 s")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link.partition("#")[0] + "healthz").close()
        show("treadle dev, until the page answers", f"{time.perf_counter() - began:.2f} s", "2 s")
        show("treadle run -- true", f"{seconds(command('run', '--', 'true'), 9):.2f} s", "0.6 s")
        before = cpu_seconds(psutil.Process(process.pid))
        time.sleep(IDLE_SECONDS)
        used = cpu_seconds(psutil.Process(process.pid)) - before
        show("an idle dev", f"{used / IDLE_SECONDS:.1%} of a core", "2%")
        for slots in (2, 20, 200):
            many_commands(slots)


def client_rate() -> None:
    with service("scheduler", "--cluster", "rate"), connect(cluster="rate", patience=30) as client:
        client.send_all(Heartbeat(node=f"n{n}", resources={"cpu": 64}) for n in range(1000))
        client.state(app="bench")
        requests = [Request(app="bench", id=str(n), resources={"cpu": 1}) for n in range(REQUESTS)]
        took = seconds(lambda: [answer.checked() for answer in client.send_all(requests)])
        show(f"client: {REQUESTS:,} requests, each answered", f"{REQUESTS / took:,.0f}/s", "10,000/s")
        one = seconds(lambda: client.send(requests[0]), 101)
        show("client: one request, answered", f"{one * 1000:.1f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("TREADLE_")]:
            del os.environ[name]
        os.environ["TREADLE_HOME"] = folder
        show("treadle --help", f"{seconds(command('--help'), 9):.2f} s", "0.2 s")
        dev()
        client_rate()


if __name__ == "__main__":
    main()
