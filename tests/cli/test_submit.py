"""`submit`, and the job files that it reads."""

import gzip
import json
import os

import pytest

from tests.agent.lab import lab, tidy
from treadle.cli import jobs
from treadle.errors import TreadleError
from treadle_schemas.inputs import Heartbeat
from treadle_schemas.values import Dependency

__all__ = ["lab", "tidy"]

JOB = """app = "données"
memory = "1 GB"
env = { DEBUG = true }

[[requests]]
id = "report"
after = "fit"
command = ["echo", 1]

[[requests]]
id = "fit"
count = "2"
resources = { cpu = 2 }
env = { RATE = 0.1 }
where = "os IN (linux) AND NOT spot"
command = ["true"]
"""


def read(tmp_path, data, **flags):
    (tmp_path / "job.toml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return jobs.from_file(str(tmp_path / "job.toml"), flags)


def test_a_job_file_has_defaults_and_short_forms_and_flags_beat_it(tmp_path):
    fit, report = read(tmp_path, JOB, queue="prod", resources={"gpu": "1"})
    assert (fit.app, fit.id, fit.queue, fit.cwd) == ("données", "fit", "prod", os.getcwd())
    assert fit.count == 2
    assert fit.resources == {"cpu": 2, "memory": "1 GB", "gpu": "1"}
    assert (fit.env["DEBUG"], fit.env["RATE"]) == ("true", "0.1")
    assert (report.after, report.command, report.resources["cpu"]) == ((Dependency("fit"),), ("echo", "1"), 1)


@pytest.mark.parametrize(
    "saved",
    [b"\xef\xbb\xbf" + JOB.encode(), JOB.replace("\n", "\r\n\r\n"), gzip.compress(JOB.encode())],
    ids=["BOM", "CRLF", "gzip"],
)
def test_a_job_file_as_people_save_it_gives_the_same_requests(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, JOB)


def test_a_file_that_names_no_app_runs_anew_each_time(tmp_path):
    [first], [second] = (read(tmp_path, 'id = "a"\ncommand = ["true"]') for _ in range(2))
    assert first.app != second.app and first.app.startswith("job-")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "it is empty"),
        ("cpu = \n", "line 1"),
        ('comand = ["true"]', 'comand: unknown field; did you mean "command"'),
        ('memroy = "1G"', 'memroy: unknown field; did you mean "memory"'),
        ('command = "python a.py"', "command: no shell reads it"),
        ("memory = 4", "under 1 MiB"),
        ("cpu = 1\nresources = { cpu = 2 }", "cpu: it is also under"),
        ("cpu = nan", "cpu"),
        ("cpu = 1\nrequests = 3", "under its own"),
        ('[[requests]]\ncpu = 1\n[[requests]]\ncpu = 1\nwhere = "a = &"', "request 2: where: "),
        ('cpu = 1\nid = "a"\n[[requests]]\n[[requests]]', '"a" is used twice'),
        ('cpu = 1\n[[requests]]\nid = "a"\nafter = "b"\n[[requests]]\nid = "b"\nafter = "a"', "break the cycle"),
    ],
)
def test_a_bad_job_file_names_the_place_and_the_fault(tmp_path, text, fault):
    with pytest.raises(TreadleError, match=r"job\.toml") as raised:
        read(tmp_path, text)
    assert fault in str(raised.value)


def test_a_dry_run_says_where_and_why_not_and_changes_nothing(lab):
    lab.client.send_all([Heartbeat(node=f"n{n}", resources={"cpu": 2 * n}) for n in (1, 2)])
    flags = ["--app", "app", "--id", "job", "-n", 4, "--cpu", 2, "--dry-run"]
    lab.client.state(app="app")
    first, second = lab.treadle.run("submit", *flags, "true").stdout.splitlines()
    assert first == "app/job: 3 of 4 would start now, on n2 (2), n1"
    assert second.startswith("app/job: 1 of 4 would wait: 0 of 2 nodes")
    [pinned] = json.loads(lab.treadle.run("submit", *flags, "--json", "--node", "n1", "true").stdout)["requests"]
    assert (pinned["nodes"], pinned["code"]) == ({"n1": 1}, "capacity")
    refused = lab.treadle.run("submit", *flags, "--queue", "defualt", "true", check=False)
    assert (refused.returncode, 'did you mean "default"' in refused.stderr) == (1, True)
    assert not lab.client.state(app="app").requests


def test_a_second_submission_starts_nothing_and_says_so(lab):
    lab.agent()
    (file := lab.path / "job.toml").write_text('app = "app"\nid = "once"\ncommand = ["true"]')
    assert json.loads(lab.treadle.run("submit", file, "--json").stdout) == [
        {"app": "app", "request": "once", "status": "accepted"}
    ]
    lab.treadle.run("logs", "-f", "app")
    assert "succeeded already" in lab.treadle.run("submit", "-", input=file.read_text()).stdout
    assert "succeeded already" in lab.treadle.run("run", "--app", "app", "--id", "once", "true").stderr
    conflict = lab.treadle.run("submit", file, "-n", 2, check=False)
    assert (conflict.returncode, conflict.stdout, "app/once" in conflict.stderr) == (1, "", True)
