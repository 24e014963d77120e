"""The examples in the pages on running work."""

import os
import re
import subprocess
import sys
from pathlib import Path

from treadle.cli.main import COMMANDS

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_clients_examples_run(lab):
    lab.agent()
    program = "\n".join(blocks("client.md", "python"))
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | lab.treadle.env, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.endswith("task 9 may run on n1\nhello\n")


def test_the_job_file_runs(lab):
    lab.agent()
    [job] = blocks("running-work.md", "toml")
    lab.treadle.run("submit", "-", "--app", "doc", input=job)
    assert {"[trials 3] trial 3, 3 epochs", "[report 0] done"} <= set(
        lab.treadle.run("logs", "-f", "doc").stdout.splitlines()
    )


def test_every_command_is_listed():
    assert set(COMMANDS) <= set(re.findall(r"`(\w+)", (DOCS / "commands.md").read_text()))
