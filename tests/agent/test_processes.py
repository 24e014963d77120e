"""A real agent runs real processes."""

import json
import os
import signal

from tests.agent.lab import alive, endings, until
from tests.waiting import wait_for
from treadle_schemas.inputs import Heartbeat


def test_a_process_gets_the_contracts_variables_and_none_of_the_agents_secrets(lab):
    secrets = {"TREADLE_TOKEN": "hunter2", "TREADLE_KAFKA_PASSWORD": "hunter2"}
    lab.agent("--gpu", 4, env={**secrets, "SITE": "lab", "CUDA_VISIBLE_DEVICES": ""})
    script = "import json, os; print(json.dumps([dict(os.environ), os.getpgid(0) == os.getpid(), os.getcwd()]))"
    env = {"odd.name": "a b\n$HOME", "TREADLE_INDEX": "forged"}
    request = lab.python("show", script, resources={"cpu": 1, "gpu": 2}, count=2, gang=True, env=env)
    ends = sorted(endings(request), key=lambda end: end.index)
    devices = set()
    for index, end in enumerate(ends):
        seen, own_group, cwd = json.loads(lab.output(end.container))
        assert (own_group, cwd) == (True, str(lab.path))
        expected = {"APP": "app", "REQUEST": "show", "CONTAINER": end.container, "INDEX": str(index), "COUNT": "2"}
        expected |= {"ATTEMPT": "1", "PEERS": "127.0.0.1,127.0.0.1", "NODE": "n1"}
        assert {name: seen[f"TREADLE_{name}"] for name in expected} == expected
        assert (seen["SITE"], seen["odd.name"]) == ("lab", "a b\n$HOME")
        assert "hunter2" not in seen.values()
        devices |= set(seen["CUDA_VISIBLE_DEVICES"].split(","))
    assert devices == set("0123")


def test_every_way_to_fail_has_its_exit_code_and_its_words(lab):
    lab.agent()
    (lab.path / "plain").write_text("not a program")
    cases = [
        ({"command": ["no-such-program"]}, 127, b"cannot run 'no-such-program': this node has no such program"),
        ({"command": ["echo hi"]}, 127, b"no shell reads a command"),
        ({"command": [str(lab.path / "plain")]}, 126, b"Permission denied"),
        ({"command": ["true"], "cwd": "/no/such/folder"}, 126, b"cannot enter the folder '/no/such/folder'"),
        ({"command": ["pwd"], "cwd": "/no/such", "env": {"TREADLE_SUBMIT_DIR": "/no/such"}}, 0, b"has no folder"),
        ({"command": ["sh", "-c", "echo oops > /dev/stderr; exit 7"]}, 7, b"oops\n"),
        ({"command": ["sh", "-c", "kill -USR1 $$"]}, 128 + signal.SIGUSR1, b""),
    ]
    for number, (fields, code, words) in enumerate(cases):
        [end] = endings(lab.app.request(f"case-{number}", resources={"cpu": 1}, **fields))
        assert end.exit_code == code, fields
        assert words in lab.output(end.container, "stderr")


def test_a_stop_gives_the_whole_tree_its_grace_and_then_kills_it(lab):
    lab.agent()
    (lab.path / "careful").write_text(
        f"trap 'echo > warned; {until('go')}; echo > saved; exit' TERM\necho > set\n{until('never')}"
    )
    careful = lab.shell("careful", "sh careful & wait", grace="5m")
    stubborn = lab.shell(
        "stubborn",
        "trap '' TERM; (setsid sleep 600 & echo $! > daemon); env -i setsid sleep 600 & echo $! > bare; wait",
        grace="0.3s",
    )
    pids = [lab.written("daemon"), lab.written("bare")]
    lab.written("set")
    lab.app.cancel()
    assert stubborn.finished() == "cancelled"
    wait_for(lambda: not any(map(alive, pids)))
    # Its leader died of the SIGTERM at once. The child may finish all the same, and the room stays taken meanwhile.
    lab.written("warned")
    assert [container.request for container in lab.client.state(node="n1").containers] == ["careful"]
    (lab.path / "go").touch()
    [end] = endings(careful)
    assert (end.reason, end.exit_code, (lab.path / "saved").exists()) == ("cancelled", 143, True)


def test_what_a_command_leaves_behind_is_ended_and_its_neighbours_are_not(lab):
    lab.agent()
    neighbour = lab.shell("neighbour", f"(setsid sleep 600 & echo $! > helper); {until('go')}")
    helper = lab.written("helper")
    [end] = endings(lab.shell("messy", "sleep 600 & echo $! > pids; (setsid sleep 600 & echo $! >> pids); sleep 0.1"))
    assert end.exit_code == 0
    assert not any(map(alive, lab.written("pids").split()))
    assert alive(helper)
    endings(lab.shell("hidden", "(env -i setsid sleep 600 & echo $! > stray); sleep 0.1"))
    (lab.path / "go").touch()
    assert neighbour.finished() == "succeeded"
    wait_for(lambda: not alive(helper) and not alive(lab.written("stray")))


def test_memory_is_enforced_but_shared_pages_count_once(lab):
    lab.agent("--memory", "8Gi")
    resources = {"cpu": 1, "memory": "150Mi"}
    greedy = lab.python("greedy", "import time; data = b'x' * (300 << 20); time.sleep(600)", resources=resources)
    forking = "import os, time; data = b'x' * (80 << 20); os.fork(); os.fork()\n"
    forking += "open('forked', 'w').write('\\n'); time.sleep(600)"
    [worker] = lab.python("workers", forking, resources=resources).containers()
    lab.written("forked")
    [end] = endings(greedy)
    assert (end.reason, end.exit_code) == ("failed", 137)
    assert b"more than its 150 MiB of memory" in lab.output(end.container, "stderr")

    def usage():
        beats = lab.treadle.run("tail", "heartbeats", "--from-start", "--until-idle", 0.1).stdout.splitlines()
        used = [json.loads(beat).get("usage", {}).get(worker.container) for beat in beats]
        return [sample for sample in used if sample and sample["memory"] > 80 << 20]

    assert wait_for(usage)[0]["memory"] < 150 << 20
    assert [container.request for container in lab.client.state(node="n1").containers] == ["workers"]


def test_output_arrives_byte_for_byte(lab):
    lab.agent()
    data = os.urandom(300_000) + "naïve ☃\n".encode() * 150_000
    (lab.path / "data").write_bytes(data)
    [end] = endings(lab.shell("cat", "cat data"))
    assert lab.output(end.container) == data


def test_a_flood_is_cut_on_disk_and_on_the_bus_and_says_so(lab):
    lab.agent("--log-limit", "2Mi")
    lab.shell("warm", "true").finished()
    agent = lab.treadle.processes[-1]
    flood = lab.shell("flood", f"echo > started; {until('go')}; yes | head -c 9000000; echo end; echo > done")
    lab.written("started")
    agent.send_signal(signal.SIGSTOP)
    (lab.path / "go").touch()
    lab.written("done")  # A frozen agent holds up no container.
    agent.send_signal(signal.SIGCONT)
    [end] = endings(flood)
    output = lab.output(end.container)
    assert output.endswith(b"y\nend\n")
    assert sum(entry.stat().st_size for entry in os.scandir(lab.folder().log(end.container))) == len(output) <= 2 << 20
    assert f"{9_000_004 - len(output):,} bytes of stdout were not kept".encode() in lab.output(end.container, "stderr")


def test_a_container_without_a_command_is_left_to_its_framework(lab):
    lab.agent()
    [held] = lab.app.request("held", resources={"cpu": 1}).containers()
    lab.shell("later", "true").finished()  # The agent has reported since.
    assert [container.container for container in lab.client.state(node="n1").containers] == [held.container]


def test_an_agent_without_run_takes_no_command(lab):
    lab.treadle.start("agent", "--node", "n1")
    lab.app.request("held", resources={"cpu": 0.1}).containers()
    request = lab.shell("command", "echo > ran", resources={"cpu": 0.1})
    assert next(event.code for event in request.events() if hasattr(event, "code")) == "no_node"
    lab.client.send(Heartbeat(node="other", resources={"cpu": 1}))
    assert [container.node for container in request.containers()] == ["other"]
