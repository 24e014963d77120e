"""Each example, run as its own header says."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.waiting import free_port, need, wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(treadle, *command):
    result = subprocess.run(command, env=os.environ | treadle.env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    assert not result.stderr
    return result.stdout


def test_the_demo_tells_its_story(treadle, home):
    story = run(treadle, sys.executable, EXAMPLES / "demo.py")
    for line in (
        "etl/driver starts on steady-1",
        "etl/index waits: 0 of 4 nodes",
        "etl/index starts on spot-1",
        "spot-1 is drained",
        "etl/index starts again on steady-2, as attempt 2",
        "etl/train waits (too_big)",
    ):
        assert line in story
    assert not list(home.iterdir())


def test_the_framework_keeps_its_driver_off_spot_nodes_and_denies_a_failing_one(lab):
    lab.agent(node="steady", cpu=0.5)  # Room for the driver, and then for no task.
    lab.agent("--label", "spot", node="good", cpu=1)
    lab.agent("--label", "spot", node="bad", cpu=0.5, env={"BROKEN_DISK": "1"})
    assert lab.shell("warm", "true", {"cpu": 0.5}, count=3, gang=True, spread={"by": "node"}).finished() == "succeeded"
    output = run(lab.treadle, sys.executable, EXAMPLES / "framework.py")
    assert output.startswith("the driver runs on steady\n")
    assert "failed on bad; denying that node" in output
    assert "-again failed" not in output
    assert output.endswith("all 6 tasks are done\n")


def test_the_ranks_of_a_gang_find_each_other(lab):
    lab.agent(node="n1", cpu=1)
    lab.agent(node="n2", cpu=1)
    command = [sys.executable, EXAMPLES / "gang.py", free_port()]
    result = lab.treadle.run("run", "-n", 3, "--gang", "--cpu", 0.5, "--", *command)
    assert result.stdout == "[0] 3 ranks; the sum of their squares is 14\n"


def test_a_sweep_is_followed_by_its_dependent_step(lab):
    lab.agent()
    submitted = lab.treadle.run("submit", EXAMPLES / "sweep.toml", "--app", "sweep-1", cwd=lab.path)
    assert submitted.stdout == "sweep-1/trials: accepted\nsweep-1/best: accepted\n"
    assert lab.treadle.run("logs", "-f", "sweep-1", "best").stdout == "the lowest loss of 8: 0 trial 5\n"


def test_kcat_alone_is_a_node_and_an_application(treadle, kafka):
    need("kcat")
    scheduler = treadle.start("scheduler", "--bus", kafka)
    wait_for(lambda: "leading" in scheduler.output())
    output = run(treadle, "sh", EXAMPLES / "kcat.sh", kafka.removeprefix("kafka://"))
    allocated, finished = map(json.loads, output.splitlines())
    assert (allocated["node"], allocated["resources"], finished["status"]) == ("kcat-node", {"cpu": 2}, "succeeded")
