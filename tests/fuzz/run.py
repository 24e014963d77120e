"""Fuzz one parser with atheris (`pip install atheris`). Further arguments are libFuzzer's.

    python -m tests.fuzz.run expression -max_total_time=60

A finding is saved as `crash-…` in the current folder. Add it to `FINDINGS` in `test_targets.py`.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["treadle", "treadle_schemas"]):
    from tests.fuzz.targets import TARGETS


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nThe parsers: {', '.join(TARGETS)}")
    target, seeds = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.enabled_hooks.add("RegEx")
        atheris.Setup([sys.argv[0], corpus, "-timeout=10", *sys.argv[2:]], target)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
