import asyncio
import json

import msgspec
import pytest

from tests.replay.journals import EPOCH_MS, node, request, run_scheduler, write_journal, write_lines
from treadle.bus import open_bus
from treadle.journal import take_snapshot
from treadle_schemas import facts, topics

LINES = [node("a"), node("b"), request("job", at=1, count=6, runtime=10, command=["true"], env={"KEY": "s3cret"})]


@pytest.fixture
def record(sqlite_url, cluster):
    async def written(entries):
        async with open_bus(sqlite_url, cluster) as bus:
            await write_journal(bus, entries)

    return lambda entries: asyncio.run(written(entries))


def test_verify_names_the_first_entry_that_differs_and_hides_env(treadle, record):
    entries = run_scheduler(LINES)
    [accepted] = [fact for fact in entries[1].facts if isinstance(fact, facts.Accepted)]
    accepted.count += 1
    record(entries)
    result = treadle.run("replay", "--verify", check=False)
    assert result.returncode == 1 and "entry 2, of 2027-01-15T08:00:01Z, differs at fact 1" in result.stderr
    assert "KEY" in result.stderr and "s3cret" not in result.stderr


def test_entries_of_another_policy_are_folded_and_reported_as_unchecked(treadle, record):
    entries = run_scheduler(LINES)
    entries[1] = msgspec.structs.replace(entries[1], policy=0, inputs=msgspec.Raw(msgspec.msgpack.encode([])))
    record(entries)
    verdict = json.loads(treadle.run("replay", "--verify", "--json").stdout)
    assert (verdict["verified"], verdict["unchecked"], verdict["difference"]) == (len(entries) - 1, 1, None)


def test_at_and_from_bound_the_report_and_the_outputs(treadle, record):
    record(run_scheduler(LINES))
    result = treadle.run(
        "replay", "--from", EPOCH_MS / 1000 + 5, "--at", "2027-01-15T08:00:15Z", "--json", "--events", "-"
    )
    report = json.loads(result.stderr)
    assert (report["duration"], report["resources"]["cpu"]["mean"]) == (10, 1)
    assert report["containers"] == {"placed": 2, "restarted": 0, "running": 2, "waiting": 2, "ended": {"finished": 2}}
    assert result.stdout.count('"allocated"') == result.stdout.count("KEY") == 2 and "s3cret" not in result.stdout


def test_mistakes_exit_2(treadle, record):
    assert "is empty; check --bus and --cluster" in treadle.run("replay", check=False).stderr
    record(run_scheduler(LINES))
    for arguments, words in [
        (["--without-nodes", "sopt"], "no node matches sopt"),
        (["--at", "1000"], "no entry that early"),
        (["--verify", "--without-nodes", "node = a"], "neither a what-if"),
    ]:
        result = treadle.run("replay", *arguments, check=False)
        assert result.returncode == 2 and words in result.stderr


async def test_a_trimmed_journal_is_replayed_from_its_snapshot(treadle, sqlite_url, cluster):
    entries = run_scheduler(LINES)
    async with open_bus(sqlite_url, cluster) as bus:
        await write_journal(bus, entries[:2])
        snapshot = await take_snapshot(bus)
        await bus.trim({(topics.JOURNAL, 0): snapshot.journal_offset})
        await write_journal(bus, entries[2:])
    assert json.loads(treadle.run("replay", "--verify", "--json").stdout)["verified"] == len(entries) - 2
    both = json.loads(treadle.run("replay", "--without-nodes", "node = b", "--json").stdout)
    assert (both["recorded"]["waits"]["longest"], both["what_if"]["waits"]["longest"]) == (20, 50)


async def test_a_played_log_verifies_and_an_unchanged_what_if_gives_its_waits(treadle, bus, tmp_path):
    (config := tmp_path / "c.toml").write_text('locality_wait = 0.1\n[queues.owed]\nguarantee = "50%"\n')
    settings = {"locality_wait": 0.1, "queues": {"owed": {"guarantee": "50%"}}}
    lines = [{"type": "configure", "config": settings, "ref": "c"}, *(node(f"n{i}", 2) for i in range(3))]
    lines += [request("for ever", count=6, nodes=["n0"], relax="any"), request("owed", at=5, queue="owed", runtime=2)]
    lines += [request(f"r{i}", at=6 + i / 10, count=2, runtime=0.3 + i % 3, gang=i % 4 == 0) for i in range(16)]
    lines += [
        {"type": "cancel", "at": 8, "app": "app", "id": "for ever"},
        {"type": "node_lost", "at": 10, "node": "n2"},
    ]
    treadle.start("scheduler")
    treadle.run("publish", write_lines(tmp_path / "log", lines), "--play", 10)
    ends = await bus.ends(topics.ALLOCATIONS, topics.OUTCOMES, *topics.INPUTS)
    assert "entries verified" in treadle.run("replay", "--verify").stdout
    both = json.loads(treadle.run("replay", "--config", config, "--json", "--report", tmp_path / "page.html").stdout)
    assert both["recorded"]["requests"] == {"accepted": 18, "succeeded": 17, "failed": 0, "cancelled": 1}
    assert both["recorded"]["waits"]["longest"] > 0
    for figure in ("waits", "containers", "locality"):
        assert both["what_if"][figure] == both["recorded"][figure]
    assert (tmp_path / "page.html").read_text().count("<polyline") == 6
    assert await bus.ends(topics.ALLOCATIONS, topics.OUTCOMES, *topics.INPUTS) == ends
