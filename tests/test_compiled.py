"""The compiled core and the interpreted one make the same facts."""

import hashlib
import os
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from benchmarks.shapes import WORKLOADS
from treadle.replay.simulator import Simulator


def fingerprint(workload):
    digest = hashlib.sha256()
    simulator = Simulator(lambda _, decision: digest.update(msgspec.json.encode([decision.facts, decision.outputs])))
    simulator.send(*workload(80, random.Random(7)))
    simulator.run()
    return f"{workload.__name__} placed {simulator.state.allocated}: {digest.hexdigest()}"


def run(python, *arguments):
    root = Path(__file__).parent.parent
    return subprocess.run([python, *arguments], cwd=root, check=True, capture_output=True, text=True).stdout


def test_both_cores_make_the_same_facts():
    if not (compiled := os.environ.get("TREADLE_TEST_COMPILED")):
        pytest.skip("TREADLE_TEST_COMPILED does not name the Python of a compiled install")
    assert "compiled core" in run(compiled, "-m", "treadle", "--version")
    assert "interpreted core" in run(sys.executable, "-m", "treadle", "--version")
    ours = run(sys.executable, "-m", "tests.test_compiled").splitlines()
    assert len(ours) == len(WORKLOADS)
    assert run(compiled, "-m", "tests.test_compiled").splitlines() == ours


if __name__ == "__main__":
    for each, _ in WORKLOADS.values():
        print(fingerprint(each))
