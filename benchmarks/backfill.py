"""Backfill on a log in the Standard Workload Format, first come first served and with `order = "shortest"`.

    python -m benchmarks.backfill KTH-SP2.swf.gz

The goals are for the KTH SP2 log of the Parallel Workloads Archive (Dror Feitelson; from Lars Malinowsky), on which
EASY backfilling has a published mean bounded slowdown of 92.58. The clock covers the whole of `treadle simulate`, and
leaves out `treadle import`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TREADLE = [sys.executable, "-m", "treadle"]
EASY_LONGEST_WAIT = 262_194
GOALS = {"fifo": ("EASY 92.58", f"EASY {EASY_LONGEST_WAIT:,}")}
GOALS["shortest"] = ("goal 46 or less", f"goal {1.5 * EASY_LONGEST_WAIT:,.0f} or less")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log")
    log = parser.parse_args().log
    with tempfile.TemporaryDirectory() as folder:
        events, config = Path(folder, "events.jsonl"), Path(folder, "config.toml")
        events.write_bytes(subprocess.check_output([*TREADLE, "import", "swf", log]))
        for order, (slowdown_goal, wait_goal) in GOALS.items():
            config.write_text(f'[queues.default]\norder = "{order}"\n')
            start = time.perf_counter()
            printed = subprocess.check_output([*TREADLE, "simulate", events, "--config", config, "--json"])
            seconds = time.perf_counter() - start
            report = json.loads(printed)
            print(f"{order}: {report['waits']['count']:,} gangs, mean wait {report['waits']['mean']:,.0f} s")
            print(f"  mean bounded slowdown  {report['slowdown']:9.2f}    {slowdown_goal}")
            print(f"  longest wait           {report['waits']['longest']:9,.0f} s  {wait_goal}")
            print(f"  whole run              {seconds:9.1f} s  goal 15 or less")


if __name__ == "__main__":
    main()
