"""`run`, `logs` and `cancel`, as typed."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.agent.lab import alive, lab, tidy, until
from tests.waiting import wait_for

__all__ = ["lab", "tidy"]


def test_run_passes_on_output_and_status(lab, bus_url):
    lab.agent()
    lab.shell("warm", "true").finished()
    script = 'printf "%s|" "$@" "$A" "$B" "$C" "$PWD"; echo oops >&2; exit 3'
    words = ["run", "-e", "A=1", "-e", "B", "sh", "-c", script, "sh", "a b", "$(x)", "--json"]
    result = lab.treadle.run(*words, check=False, cwd=lab.path, env={"B": "2", "C": "not passed"})
    assert (result.returncode, result.stdout, result.stderr) == (3, f"a b|$(x)|--json|1|2||{lab.path}|", "oops\n")


def test_the_status_is_that_of_the_last_attempt(lab):
    lab.agent()
    lab.shell("warm", "true").finished()
    retried = lab.treadle.run("run", "--retries", 1, "--", "sh", "-c", "[ $TREADLE_ATTEMPT = 2 ]")
    assert "it exited with 1; it runs again" in retried.stderr
    several = lab.treadle.run(
        "run", "-n", 3, "sh", "-c", "printf a; printf b; exit $((TREADLE_INDEX % 2 * 9))", check=False
    )
    assert (several.returncode, sorted(several.stdout.splitlines())) == (9, ["[0] ab", "[1] ab", "[2] ab"])
    late = lab.treadle.run("run", "--max-runtime", "0.2s", "sleep", 600, check=False)
    assert (late.returncode, "max_runtime" in late.stderr) == (124, True)
    lines = lab.treadle.run("run", "--json", "-e", "KEY=hunter2", "echo", "hi").stdout
    assert {"allocated", "log", "released", "finished"} <= {json.loads(line)["type"] for line in lines.splitlines()}
    assert "KEY" in lines and "hunter2" not in lines


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGHUP, 143)])
def test_run_says_why_it_waits_streams_and_cancels(lab, number, status):
    lab.agent()
    script = f"trap 'echo bye; exit' TERM; echo pid $$; {until('never')}"
    run = lab.treadle.start(
        *("run", "--app", "app", "--where", "disk = ssd", "sh", "-c", script),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    wait_for(lambda: "fails `disk = ssd`" in run.output())
    lab.treadle.run("label", "n1", "disk=ssd")
    pid = wait_for(lambda: run.output().partition("pid ")[2].strip())
    run.send_signal(number)
    assert run.wait(60) == status
    assert "started on n1" in run.output() and "bye" in run.output()
    assert not alive(pid) and not lab.client.state(app="app").requests


def test_a_closed_pipe_cancels_the_command(lab):
    lab.agent()
    command = f"{sys.executable} -m treadle run -q --app app -- sh -c 'while echo y; do sleep 0.02; done' | head -n 1"
    result = subprocess.run(command, shell=True, env=os.environ | lab.treadle.env, capture_output=True, timeout=60)
    assert (result.stdout, result.stderr) == (b"y\n", b"")
    wait_for(lambda: not lab.client.state(app="app").requests)


def test_logs_follows_until_the_request_is_cancelled(lab):
    lab.agent()
    lab.shell("job", f"trap 'echo bye; exit' TERM; echo hello; {until('never')}", count=2)
    lab.shell("other", "echo unrelated").finished()
    logs = lab.treadle.start("logs", "-f", "app", "job")
    wait_for(lambda: logs.output().count("hello") == 2)
    assert lab.treadle.run("cancel", "app/job").stdout == "app/job: cancelled\n"
    assert logs.wait(60) == 0
    assert {"[0] bye", "[1] bye", "[0] hello", "[1] hello"} == set(logs.output().splitlines()) - {
        "[0] Terminated",
        "[1] Terminated",
    }
    assert "[other 0] unrelated\n" in lab.treadle.run("logs", "app").stdout
    assert "no output of app/typo" in lab.treadle.run("logs", "app", "typo").stderr


def test_logs_cannot_drive_a_terminal_and_reach_a_file_unchanged(lab, tmp_path):
    lab.agent()
    [container] = lab.shell("job", r"printf '\033]0;title\007\033[31mred\n'")
    assert lab.output(container.container) == lab.treadle.run("logs", "-c", container.container, text=False).stdout
    ours, theirs = pty.openpty()
    lab.treadle.run("logs", "app", capture_output=False, stdout=theirs)
    assert os.read(ours, 100) == b"\\x1b]0;title\\x07\x1b[31mred\r\n"
    with open(tmp_path / "saved", "wb") as file:
        lab.treadle.run("logs", "app", capture_output=False, stdout=file, stderr=theirs)
    assert (tmp_path / "saved").read_bytes() == lab.output(container.container)
    os.close(ours)
    os.close(theirs)


def test_with_no_scheduler_a_command_says_so_and_sends_nothing(treadle):
    commands = [
        treadle.start(*words) for words in (["run", "true"], ["submit", "true"], ["drain", "n1", "--wait"], ["pause"])
    ]
    for command in commands:
        assert (command.wait(60), "no scheduler is running" in command.output()) == (3, True)
    assert treadle.run("tail", "requests", "--from-start", "--until-idle", 0.1).stdout == ""
