"""Label and health scripts."""

import pytest

from tests.agent.lab import alive
from tests.waiting import eventually, wait_for
from treadle.agent.scripts import ScriptFailed, labels_from
from treadle_schemas.outputs import Waiting


def write(path, body):
    draft = path.with_suffix(".new")
    draft.write_text(f"#!/bin/sh\n{body}\n")
    draft.chmod(0o700)
    return draft.replace(path)


async def test_a_label_script_may_print_as_people_do(tmp_path):
    script = write(tmp_path / "labels", r"printf '\357\273\277a=1\r\n\r\n# a comment\n b = x=y z \nspot\n'")
    assert await labels_from(script, 60) == {"a": "1", "b": "x=y z", "spot": ""}


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("echo a=1; exit 3", "exited with 3"),
        ("echo no such file", "write key=value"),
        ("echo rack=r1", "--rack"),
        ("yes", "printed over"),
    ],
)
async def test_a_label_script_that_misbehaves_has_failed(tmp_path, body, fault):
    with pytest.raises(ScriptFailed, match=fault):
        await labels_from(write(tmp_path / "labels", body), 60)


async def test_a_script_that_hangs_is_killed_with_its_children(tmp_path):
    script = write(tmp_path / "labels", f"sleep 600 & echo $! > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; wait")
    while not (tmp_path / "pid").exists():
        with pytest.raises(ScriptFailed, match="did not end"):
            await labels_from(script, 0.2)
    await eventually(lambda: not alive((tmp_path / "pid").read_text()))


def test_the_last_labels_stay_through_a_failure_and_a_restart(lab):
    script = write(lab.path / "labels", "echo disk=hdd")
    flags = ["--label-script", script, "--script-interval", "0.05s", "--label", "team=ml"]
    agent = lab.agent(*flags)
    request = lab.shell("ssd", "true", where="disk = ssd & team = ml & os & arch")
    write(script, "echo disk=ssd")
    assert request.finished() == "succeeded"
    write(script, "exit 1")
    wait_for(lambda: "the last labels stay" in agent.output())
    agent.terminate()
    agent.wait()
    lab.agent(*flags, "--label", "restarted")
    assert lab.shell("again", "true", where="disk = ssd & restarted").finished() == "succeeded"


def test_an_unhealthy_node_takes_nothing_until_its_script_succeeds(lab):
    script = write(lab.path / "health", "echo disk full; exit 1")
    agent = lab.agent("--health-script", script, "--script-interval", "0.05s")
    wait_for(
        lambda: (
            "disk full" in agent.output()
            and lab.folder().state.exists()
            and b'"seen":null' not in lab.folder().state.read_bytes()
        )
    )
    request = lab.shell("job", "true")
    assert "unhealthy" in next(event.message for event in request.events() if isinstance(event, Waiting))
    write(script, "true")
    assert request.finished() == "succeeded"
