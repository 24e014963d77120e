"""The operator's commands."""

import getpass
import json

from tests.agent.lab import lab, tidy
from tests.waiting import wait_for
from treadle_schemas.inputs import Heartbeat
from treadle_schemas.outputs import Waiting

__all__ = ["lab", "tidy"]


def why_waiting(request):
    return next(event.code for event in request.events() if isinstance(event, Waiting))


def test_a_node_is_labelled_drained_undrained_and_forgotten(lab):
    run = lab.treadle.run
    lab.client.send(Heartbeat(node="n1", resources={"cpu": 2}, labels={"spot": ""}))
    run("label", "n1", "team=ml", "--remove", "spot", "--note", "bought")
    [container] = lab.app.request("job", resources={"cpu": 1}, where="team = ml & !spot").containers()
    refused = run("forget", "n1", "--json", check=False)
    assert (refused.returncode, json.loads(refused.stdout)["outcome"]["type"]) == (1, "rejected")

    drain = lab.treadle.start("drain", "n1", "--wait")
    wait_for(lambda: "waiting for 1 container on n1" in drain.output())
    assert drain.poll() is None
    lab.app.release(container)
    assert (drain.wait(60), drain.output().endswith("n1: drained\n")) == (0, True)
    assert run("drain", "n1", "--wait").stdout == "n1: drained\n"

    request = lab.app.request("next", resources={"cpu": 1})
    assert why_waiting(request) == "no_node"
    run("undrain", "n1")
    lab.app.release(*request.containers())
    run("drain", "n1")
    assert run("forget", "n1").stdout == "n1: forgotten\n"
    first = json.loads(run("tail", "labels", "--from-start", "--until-idle", 0.1).stdout.splitlines()[0])
    assert (first["by"], first["note"]) == (getpass.getuser(), "bought")


def test_pause_holds_placement_until_resume(lab):
    lab.client.send(Heartbeat(node="n1", resources={"cpu": 2}))
    lab.treadle.run("pause")
    request = lab.app.request("job", resources={"cpu": 1})
    assert why_waiting(request) == "paused"
    lab.treadle.run("resume")
    assert len(request.containers()) == 1


def test_the_configuration_goes_round(lab):
    run, file = lab.treadle.run, lab.path / "cluster.toml"
    file.write_bytes(
        '\ufeffnode_timeout = "2m"\r\n[queues."prod.étl"]\r\nweight = 2\r\nmax = { cpu = 400 }\r\n'.encode()
    )
    assert "prod.étl" in run("config", "check", file).stdout
    run("config", "apply", file)
    shown = run("config", "show").stdout
    assert shown.startswith("# version 1\n") and 'node_timeout = "2m"' in shown
    run("config", "apply", "-", "--if-version", 1, input=shown)
    again = json.loads(run("config", "show", "--json").stdout)
    assert (again["version"], again["config"]["queues"]) == (2, {"prod.étl": {"weight": 2, "max": {"cpu": 400}}})
    assert run("config", "apply", file, "--if-version", 1, check=False).returncode == 1
    assert "it is empty" in run("config", "apply", "-", input="", check=False).stderr
    bad = run("config", "check", "-", input="[queues.a]\nwieght = 2", check=False)
    assert (bad.returncode, 'did you mean "weight"' in bad.stderr) == (2, True)


def test_the_shell_completes_commands_and_flags(treadle):
    def complete(line):
        env = {"_TREADLE_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return [item.partition(",")[2] for item in treadle.run(env=env).stdout.split()]

    assert complete("treadle dr") == ["drain"]
    assert complete("treadle submit --dry") == ["--dry-run"]
