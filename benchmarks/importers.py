"""The importers' rates, on made-up files of one size and of ten times that.

    python -m benchmarks.importers

Each clock covers the whole of `treadle import`, less its time on a file of one record. The goal is that a record costs
at most twice as much at ten times the size.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path


def swf(count: int) -> str:
    jobs = (f"{i} {7 * i} 0 {i % 900} {1 + i % 64} -1 -1 -1 3600 -1 1 {i % 50} 1 -1 1 -1 -1 -1\n" for i in range(count))
    return "; MaxProcs: 100\n" + "".join(jobs)


def openb(count: int) -> str:
    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time\n"
    tasks = (f"t{i},4000,8192,1,{1 + i % 1000},{'T4|V100' * (i % 2)},{i},{i + 60},{i}\n" for i in range(count))
    return header + "".join(tasks)


def rumen(count: int) -> str:
    def task(i: int) -> dict[str, object]:
        attempt = {"startTime": 1000, "finishTime": 2000 + i, "result": "SUCCESS", "hostName": f"/r/n{i % 500}"}
        places = [{"layers": ["r", f"n{(i + k) % 500}"]} for k in range(3)]
        return {"taskID": f"m{i}", "attempts": [attempt], "preferredLocations": places}

    starts = range(0, count, 100)
    jobs = ({"jobID": f"j{s}", "submitTime": s, "mapTasks": [*map(task, range(s, count)[:100])]} for s in starts)
    return "\n".join(map(json.dumps, jobs))


def capacity_scheduler(count: int) -> str:
    settings = {"queues": ",".join(f"q{i}" for i in range(count))} | {f"q{i}.capacity": "1w" for i in range(count)}
    line = "<property><name>yarn.scheduler.capacity.root.{}</name><value>{}</value></property>\n"
    return f"<configuration>{''.join(line.format(*setting) for setting in settings.items())}</configuration>"


def seconds(kind: str, text: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        path.write_text(text)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "treadle", "import", kind, path], check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    cases: list[tuple[str, Callable[[int], str], int, str]] = [
        ("swf", swf, 30_000, "jobs"),
        ("openb", openb, 20_000, "tasks"),
        ("rumen", rumen, 15_000, "tasks"),
        ("capacity-scheduler", capacity_scheduler, 900, "queues"),
    ]
    for kind, make, count, unit in cases:
        idle = min(seconds(kind, make(1)) for _ in range(3))
        small, large = ((seconds(kind, make(size)) - idle) / size for size in (count, 10 * count))
        rates = f"{1 / small:,.0f} {unit} a second on {count:,}, {1 / large:,.0f} on {10 * count:,}"
        print(f"{kind}: {rates}: {large / small:.1f} times the cost (goal 2 or less)")


if __name__ == "__main__":
    main()
