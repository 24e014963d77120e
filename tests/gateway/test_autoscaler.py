import os
import subprocess
import sys
from pathlib import Path

from tests.waiting import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "autoscaler.py"


def test_the_example_adds_what_is_wanted_then_drains_and_forgets_what_is_idle(gateway):
    gateway.submit("etl", "fits", cpu=4, count=5)
    gateway.submit("etl", "cannot-be-helped", cpu=100)
    command = [sys.executable, EXAMPLE, gateway.url, "--idle=0.5", "--every=0.05"]
    env = os.environ | {"TREADLE_TOKEN": gateway.token, "no_proxy": "*"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as autoscaler:
        try:
            wait_for(lambda: len(gateway.rows("containers")) == 5)
            kept, *others = gateway.rows("containers")
            gateway.publish(*[{"type": "release", "app": "etl", "container": c["container"]} for c in others])
            wait_for(lambda: [row["node"] for row in gateway.rows("nodes")] == [kept["node"]])
        finally:
            autoscaler.terminate()
        assert autoscaler.stdout.read().count("launched") == 3
    assert gateway.rows("containers") == [kept]
