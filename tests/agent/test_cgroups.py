"""Memory limits by cgroup v2."""

import os
from pathlib import Path

import pytest

from tests.agent.lab import endings, until


def test_the_agent_sets_a_cgroup_up_and_believes_its_verdict(lab):
    # A plain folder stands in for the kernel, and the test writes what the kernel would.
    parent = lab.path / "cgroup"
    parent.mkdir()
    (parent / "cgroup.controllers").write_text("cpu memory pids\n")
    lab.agent("--cgroup", parent)
    request = lab.shell("job", f"echo > up; {until('go')}", {"cpu": 1, "memory": "64Mi"})
    lab.written("up")
    [group] = parent.glob("container-*")
    assert (parent / "cgroup.subtree_control").read_text() == "+memory"
    assert {file.name: file.read_text() for file in group.iterdir()} == {
        "memory.max": str(64 << 20),
        "memory.swap.max": "0",
        "memory.oom.group": "1",
        "cgroup.procs": "0",
    }
    (group / "memory.events").write_text("low 0\nmax 9\noom 1\noom_kill 1\n")
    (lab.path / "go").touch()
    [end] = endings(request)
    assert end.exit_code == 137
    assert b"more than its 64 MiB" in lab.output(end.container, "stderr")


def test_a_folder_that_is_no_cgroup_is_refused(treadle, tmp_path):
    result = treadle.run("agent", "--run", "--cgroup", tmp_path, check=False)
    assert (result.returncode, "is not a delegated cgroup v2" in result.stderr) == (2, True)


@pytest.mark.skipif("TREADLE_TEST_CGROUP" not in os.environ, reason="TREADLE_TEST_CGROUP names no delegated cgroup v2")
def test_the_kernel_kills_a_container_that_outgrows_its_memory(lab):
    parent = Path(os.environ["TREADLE_TEST_CGROUP"])
    lab.agent("--cgroup", parent)
    [end] = endings(lab.python("greedy", "b'x' * (300 << 20)", resources={"cpu": 1, "memory": "64Mi"}))
    assert end.exit_code == 137
    assert not list(parent.glob("container-*"))
