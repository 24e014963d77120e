import gzip
import json
import os
import pty
import signal
import subprocess
import sys

from tests.bus.records import plain, values
from tests.waiting import eventually
from treadle.bus import open_bus
from treadle_schemas.outputs import HIDDEN

NODE = {"type": "heartbeat", "node": "n1", "resources": {"cpu": 64}}
LABEL = {"type": "label", "node": "n1", "set": {"team": "größe"}}
REQUEST = {"type": "request", "app": "etl", "id": "maps", "resources": {"cpu": 1}}


def lines(*events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)


def tail(treadle, topic):
    printed = treadle.run("tail", topic, "--from-start", "--until-idle", 0).stdout
    return [json.loads(line) for line in printed.splitlines()]


async def test_each_line_reaches_its_topic_without_what_only_a_simulation_knows(treadle, bus, tmp_path):
    text = lines(NODE, LABEL | {"at": 1}, REQUEST | {"at": 2, "runtime": "5s"}, {"type": "node_lost", "node": "n1"})
    path = tmp_path / "events.jsonl.gz"
    path.write_bytes(gzip.compress(("\ufeff" + text.replace("\n", "\r\n\r\n")).encode()))
    assert treadle.run("publish", path).stderr == "sent 3 lines\n"
    assert tail(treadle, "heartbeats") == [NODE]
    assert list(map(json.loads, await values(bus, "labels"))) == [LABEL]
    assert list(map(json.loads, await values(bus, "requests"))) == [REQUEST]


async def test_a_bad_line_is_named_and_the_others_are_sent(treadle, cluster):
    typo = REQUEST | {"cuont": 2}
    text = lines(typo | {"at": 1}) + "a stray password\n" + lines(NODE | {"at": []}, REQUEST | {"note": "x" * 2**21})
    result = treadle.run("publish", "-", input=text + lines(REQUEST), check=False)
    errors = result.stderr.splitlines()
    assert result.returncode == 1
    assert errors[0] == 'standard input:1: cuont: unknown field; did you mean "count"?'
    assert [error.split(":")[1] for error in errors[1:4]] == ["2", "3", "4"]
    assert errors[4] == "treadle: sent 1 line; 4 more are not valid"
    async with open_bus(None, cluster) as bus:
        assert list(map(json.loads, await values(bus, "requests"))) == [typo, REQUEST]
        assert await values(bus, "heartbeats") == []


async def test_a_large_file_arrives_whole_and_in_order(treadle, cluster):
    text = lines(*(REQUEST | {"id": f"r{index}"} for index in range(50_000)))
    treadle.run("publish", "-", input=text)
    async with open_bus(None, cluster) as bus:
        assert await values(bus, "requests") == text.encode().splitlines()


async def test_a_line_from_an_open_pipe_is_sent_at_once_and_a_signal_ends_the_wait(cluster):
    command = [sys.executable, "-m", "treadle", "publish", "-", "--cluster", cluster]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(lines(REQUEST).encode())
        process.stdin.flush()
        async with open_bus(None, cluster) as bus:
            await eventually(lambda: values(bus, "requests"))
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")


async def test_tail_follows_new_records_and_prints_one_json_line_for_whatever_was_sent(treadle, bus):
    await bus.send("requests", plain(b'{"old":1}'))
    process = treadle.start("tail", f"{bus.cluster}.requests")

    async def following():
        await bus.send("requests", plain(b'{"ping":1}'))
        return process.output()

    await eventually(following)
    await bus.send("requests", plain(b'{\n  "a": 1\n}\n', b"not \xff json", b'"\xff"', b"", b'{"last":1}'))
    await eventually(lambda: "last" in process.output())
    printed = [json.loads(line) for line in process.output().splitlines() if "ping" not in line]
    assert [line.get("text", line) for line in printed] == [{"a": 1}, "not \ufffd json", '"\ufffd"', "", {"last": 1}]


async def test_a_terminal_sees_no_env_value_and_no_control_character(treadle, cluster):
    request = REQUEST | {"note": "\x9b2J\x1b[31m", "env": {"TOKEN": "hunter2"}}
    async with open_bus(None, cluster) as bus:
        await bus.send("requests", plain(lines(request).encode(), lines(request).encode()[:-3]))
    ours, theirs = pty.openpty()
    treadle.run("tail", "requests", "--from-start", "--until-idle", 0, capture_output=False, stdout=theirs)
    shown = os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)
    assert shown.isascii() and b"\x1b" not in shown and b"hunter2" not in shown
    assert json.loads(shown.splitlines()[0]) == request | {"env": {"TOKEN": HIDDEN}}


def test_a_mistyped_topic_gets_the_nearest(treadle):
    result = treadle.run("tail", "allocation", check=False)
    assert (result.returncode, result.stderr) == (2, 'treadle: no topic "allocation"; did you mean "allocations"?\n')
