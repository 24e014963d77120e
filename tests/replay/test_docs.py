"""The examples in the pages on simulation and replay."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def first_example(page):
    """A page's first script, and the output that is shown after it."""
    return re.search(r"```sh\n(.*?)```.*?```\n(.*?)```", (DOCS / page).read_text(), re.DOTALL).groups()


def run(script, treadle, folder):
    script = f'treadle() {{ "{sys.executable}" -m treadle "$@"; }}\n{script}'
    options = {"cwd": folder, "env": os.environ | treadle.env, "capture_output": True, "text": True}
    return subprocess.run(["sh", "-ec", script], check=True, **options).stdout


def test_the_simulation_prints_what_is_shown(treadle, tmp_path):
    script, shown = first_example("simulation.md")
    assert run(script, treadle, tmp_path) == shown


def test_the_what_if_prints_the_rows_that_are_shown(treadle, tmp_path):
    script, shown = first_example("replay.md")
    treadle.start("scheduler")
    printed = run(script, treadle, tmp_path)
    titles = [row.split("  ")[0] for row in shown.splitlines() if row[:1].islower() and "  " in row]
    assert titles and all(re.search(f"^{re.escape(title)} ", printed, re.MULTILINE) for title in titles)


def test_the_table_of_locality_is_current(treadle, test_data, tmp_path):
    files = [test_data / "yarn/rumen" / f"19-jobs.{part}.json.gz" for part in ("trace", "topology")]
    events = tmp_path / "rumen.jsonl"
    events.write_text(treadle.run("import", "rumen", *files, "--node-cpu", 4).stdout)
    rows = re.findall(r"^\| (\d+s) \| (\S+) \| (\S+) \| (\S+) \|", (DOCS / "simulation.md").read_text(), re.MULTILINE)
    assert len(rows) == 3
    for wait, *shown in rows:
        report = treadle.run("simulate", events, "--config", "-", "--json", input=f'locality_wait = "{wait}"').stdout
        assert [f"{json.loads(report)['locality'][level]:.1%}" for level in ("node", "rack", "any")] == shown
