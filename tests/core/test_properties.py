"""Random event sequences against the oracle. `TREADLE_TEST_SEEDS=5000` tries more of them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.core.oracle.trial import Trial

SEEDS = int(os.environ.get("TREADLE_TEST_SEEDS", "100"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_oracle_finds_no_fault(seed):
    """`python -m tests.core.oracle.trial SEED` prints the story of a seed."""
    Trial(seed).run()


@pytest.mark.parametrize("seed", range(SEEDS, SEEDS + SEEDS // 4))
def test_the_oracle_finds_no_fault_when_each_call_runs_out_of_budget(seed):
    Trial(seed, budget=2).run()


@pytest.mark.parametrize("seed", range(SEEDS // 25))
@pytest.mark.parametrize("size", ["wide", "deep"])
def test_the_oracle_finds_no_fault_with_many_nodes_or_a_long_backlog(size, seed):
    Trial(seed, size=size).run()


def test_the_hash_seed_changes_no_output():
    program = "from tests.core.oracle.trial import Trial\nfor seed in range(8): print(Trial(seed).run().story)"
    root = Path(__file__).parents[2]
    first, second = [
        subprocess.check_output([sys.executable, "-c", program], cwd=root, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    assert b"allocated" in first
    assert first == second
