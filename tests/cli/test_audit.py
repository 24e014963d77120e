"""The commands that look, as a user runs them: beside a scheduler alone, with no projection."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.projection.chronicle import Chronicle, node, query, release, request
from tests.waiting import wait_for
from treadle.bus import open_bus
from treadle.cli.main import treadle as main
from treadle.cli.options import run

LOUD = "\x1b[2J"


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def test_with_only_a_scheduler_the_answers_are_current(bus_url, treadle):
    treadle.start("scheduler")
    following = treadle.start("history", "--follow", "--json", "--app", "app")
    treadle.run("publish", "-", input=lines(node("n1"), request("job", where="ssd", env={"TOKEN": "hunter2"})))
    wait_for(lambda: '"waiting"' in following.output())
    told = json.loads(treadle.run("why", "app", "job", "--json").stdout)
    assert (told["code"], told["wait"]["removed"][0]["nodes"]) == ("no_node", 1)

    treadle.run("label", "n1", "ssd=1", "--note", "new disk")
    assert json.loads(treadle.run("ls", "--json").stdout)[0]["status"] == "running"
    assert "no_node" in treadle.run("why", "app", "job", "--at", told["accepted"] + 0.001).stdout.splitlines()[0]
    wait_for(lambda: '"allocated"' in following.output() and following.output().endswith("\n"))
    events = [json.loads(line) for line in following.output().splitlines()]
    assert [event["type"] for event in events] == ["accepted", "waiting", "allocated"]
    assert events[2]["cause"].startswith("woken by label n1 (set ssd=1) by ") and "hunter2" not in following.output()


def test_the_manuals_examples_give_what_it_shows(treadle):
    page = (Path(__file__).parents[2] / "docs" / "audit.md").read_text()
    scheduler = treadle.start("scheduler")
    treadle.run("publish", "-", input=re.search("<<'END'\n(.*?)END", page, re.DOTALL)[1])
    wait_for(lambda: "waiting" in treadle.run("history").stdout, what=scheduler.output)

    def timeless(text):
        return re.sub(r"\d{4}-\S+Z|after \S+s:|\d\.\d[-e\d]*", "", text)

    for command, shown in re.findall(r"^\$ treadle (.*)\n([^$`]*(?:`[^`\n]+`[^$`]*)*)", page, re.MULTILINE):
        assert timeless(treadle.run(*shlex.split(command), env={"LOGNAME": "ops"}).stdout) == timeless(shown)
    path = treadle.run("projection", "--once").stdout.strip()
    waits, woken = (query(path, sql) for sql in re.findall("```sql\n(.*?)```", page, re.DOTALL))
    assert [row[:2] for row in waits] == [("data", 1), ("ml", 1)] and woken == [("ops", "bought it", "etl", "maps")]


@pytest.fixture
def command(sqlite_url, monkeypatch):
    async def write():
        async with open_bus(sqlite_url) as bus:
            chronicle = Chronicle(bus)
            await chronicle.write(
                node("n1", {"zone": LOUD}), request("first", cpu=8, user="=cmd()", by=LOUD, note=LOUD)
            )
            await chronicle.write(
                request("second", cpu=4), request(LOUD, cpu=9), {"type": "request", "app": "x", "id": "y"}
            )
            await chronicle.write(release("c1"), after=3600)

    run(write())
    monkeypatch.setattr("treadle.cli.auditing.collect_seldom", lambda: None)

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, arguments, color=True, catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert "\x1b" not in result.output
        return result

    return invoke


@pytest.mark.parametrize("name", ["ls", "nodes", "labels", "queues", "history", "accounting", "why app"])
def test_each_prints_text_and_json_now_and_in_the_past(command, name):
    now, then = (json.loads(command(*name.split(), "--json", *at).stdout) for at in ([], ["--at", "1002"]))
    assert now and then and now != then
    assert command(*name.split()).stdout != command(*name.split(), "--at", "1970-01-01T00:16:42Z").stdout


def test_ls_lists_what_has_ended_only_when_asked(command):
    assert "first" not in command("ls").stdout and "succeeded" in command("ls", "--all").stdout
    assert [row["container"] for row in json.loads(command("ls", "-ca", "--json").stdout)] == ["c1", "c2"]
    assert "the newest 1" in command("ls", "-a", "-n", "1").stderr


def test_history_says_where_the_next_page_is(command):
    whole = command("history").stdout
    last = command("history", "-n", "5")
    assert command("history", *last.stderr.split()[-2:]).stdout + last.stdout == whole
    assert command("history", "--request", "app/first").stdout.count("\n") == 4


def test_accounting_as_csv_has_no_formula(command):
    rows = list(csv.DictReader(command("accounting", "--csv", "--by", "user,zone", "--to", "4602").stdout.splitlines()))
    assert (rows[0]["user"], round(float(rows[0]["core_hours"]))) == ("'=cmd()", 8)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("why apq", 1, 'did you mean "app"'),
        ("why app secnod", 1, 'did you mean "second"'),
        ("why x y", 1, "was rejected: resources"),
        ("why app second --at 1001", 1, "had not been sent"),
        ("why app --container c9", 1, "has no container c9"),
        ("ls --at yesterday", 2, '--at: cannot read "yesterday"'),
        ("nodes --where zone=", 2, "--where: expected a value"),
        ("history --request first", 2, "add --app"),
        ("accounting --by zoen", 2, 'did you mean "zone"'),
    ],
)
def test_a_mistake_gets_its_fix(command, arguments, code, words):
    assert words in command(*arguments.split(), code=code).stderr
