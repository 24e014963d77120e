"""The share of GPUs that is allocated when tasks are offered one at a time until they ask for 130% of them.

    python -m benchmarks.packing FOLDER [--seeds 10]

FOLDER has the lists of Alibaba's GPU cluster trace of 2023. The experiment, and the figures for best fit and FGD, are
those of Weng et al., "Beware of Fragmentation", USENIX ATC 2023. The clock covers the whole of `treadle simulate`, and
leaves out `treadle import`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

TREADLE = [sys.executable, "-m", "treadle"]
PUBLISHED = {
    "default": (93.08, 95.39),
    "gpuspec33": (93.09, 94.55),
    "gpushare100": (85.01, 86.90),
    "multigpu50": (95.74, 97.18),
}


def run(folder: Path, tasks: str, seed: int) -> tuple[float, float]:
    """The percentage allocated, and the seconds that it took."""
    lists = [folder / "openb_node_list_gpu_node.csv", folder / f"openb_pod_list_{tasks}.csv"]
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as events:
        subprocess.run([*TREADLE, "import", "openb", *lists, "--packing", f"--seed={seed}"], stdout=events, check=True)
        start = time.perf_counter()
        printed = subprocess.check_output([*TREADLE, "simulate", events.name, "--json"])
        return 100 * json.loads(printed)["resources"]["gpu"]["final"], time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    print("| List | Best fit | FGD (goal: above) | Treadle, mean | Worst seed | Slowest run, s (goal 5) |")
    print("|---|---|---|---|---|---|")
    for tasks, (best_fit, fgd) in PUBLISHED.items():
        shares, seconds = zip(*[run(args.folder, tasks, seed) for seed in range(1, args.seeds + 1)], strict=True)
        figures = f"{best_fit:.2f} | {fgd:.2f} | {mean(shares):.2f} | {min(shares):.2f} | {max(seconds):.1f}"
        print(f"| {tasks} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
