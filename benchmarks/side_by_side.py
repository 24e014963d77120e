"""Treadle beside the real schedulers of YARN and YuniKorn, on five workloads, in one run.

    python -m benchmarks.side_by_side [--nodes 5000] [--seed 1] [--runs 5] [--alone] [WORKLOAD ...]

The peers' drivers are in benchmarks/peers; they need a JDK, Maven and Go, and take some five minutes in all. Their
clocks leave out parsing, node registration, RPC and storage. Treadle's figure is containers over the wall time of
`treadle simulate FILE --events OUT`, less that of the same file without requests, each the median of some runs; so
it pays for decoding, for its report, and for writing every output.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers.workload import KINDS

PEERS = Path(__file__).parent / "peers"
COMMANDS = {"YARN": [PEERS / "yarn" / "run"], "YuniKorn": [PEERS / "yunikorn" / "run", "--window", "1000"]}


def simulate(file: Path) -> tuple[float, int, dict]:
    """Seconds, peak megabytes, and the report."""
    command = [sys.executable, "-m", "treadle", "simulate", file, "--json", "--events", file.with_suffix(".out")]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss >> 10, report


def peer(command: list, file: Path) -> float | None:
    """Containers a second; None if the peer has nothing like the workload."""
    done = subprocess.run([command[0], file, *command[1:], "--limit", "30"], stdout=subprocess.PIPE, check=False)
    if done.returncode == 3:
        return None
    done.check_returncode()
    return json.loads(done.stdout.splitlines()[-1])["per_second"]


def row(kind: str, folder: Path, args: argparse.Namespace) -> str:
    file, bare = folder / f"{kind}.jsonl", folder / "bare.jsonl"
    generate = [sys.executable, PEERS / "workload.py", kind, "--nodes", str(args.nodes), "--seed", str(args.seed)]
    with file.open("wb") as out:
        subprocess.run(generate, stdout=out, check=True)
    with file.open("rb") as lines, bare.open("wb") as out:
        out.writelines(line for line in lines if b'"type":"request"' not in line)
    runs = [(simulate(file), simulate(bare)[0]) for _ in range(args.runs)]
    _, megabytes, report = runs[0][0]
    seconds = statistics.median(run[0] for run, _ in runs) - statistics.median(bare for _, bare in runs)
    rate = report["containers"]["placed"] / seconds
    rates = [None if args.alone else peer(command, file) for command in COMMANDS.values()]
    fastest = max(filter(None, rates), default=None)
    cells = [f"`{kind}`", f"{rate:,.0f}", *(f"{each:,.0f}" if each else "-" for each in rates)]
    cells += [f"{rate / fastest:.1f}" if fastest else "-", str(megabytes)]
    cells.append(f"{report['locality']['node']:.2%}" if kind in ("locality", "pinned") else "-")
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", metavar="WORKLOAD", help=", ".join(KINDS))
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    args = parser.parse_args()
    subprocess.run([sys.executable, "-m", "treadle", "--version"], check=True)
    print("| Workload | Treadle | YARN | YuniKorn | Times the fastest peer | Treadle's MB | Node-local |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in args.kinds or KINDS:
            print(row(kind, Path(folder), args), flush=True)


if __name__ == "__main__":
    main()
