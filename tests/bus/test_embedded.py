"""What only the bus in a file can get wrong."""

import asyncio
import resource
import shutil
import sqlite3
import stat
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.bus.records import plain, values
from tests.waiting import eventually
from treadle.bus import BusDown, BusError, Fenced, open_bus
from treadle.bus.embedded import bus as embedded
from treadle.bus.embedded import database
from treadle.errors import TreadleError
from treadle.home import home as data_folder

COMMIT_FOR_EVER = """
import asyncio, itertools, sys
from treadle.bus import open_bus

async def main():
    async with open_bus(None, sys.argv[1]) as bus:
        writer = await bus.fence()
        for count in itertools.count():
            await writer.commit({"journal": [(None, bytes(100_000))] * 5, "outcomes": [(None, b"%d" % count)]})
            print(count, flush=True)

asyncio.run(main())
"""


@pytest.fixture
def bus_url(sqlite_url):
    return sqlite_url


def size(home):
    return sum(path.stat().st_size for path in home.glob("bus.db*"))


async def test_only_the_owner_can_reach_the_data(home):
    home.chmod(0o755)
    async with open_bus(None) as bus:
        await bus.send("requests", plain(b"a"))
        assert [path for path in [home, *home.rglob("*")] if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_shared_folder_is_refused_as_the_data_folder_and_left_open(home):
    home.chmod(0o1777)
    with pytest.raises(TreadleError, match="set TREADLE_HOME to your own"):
        data_folder()
    assert stat.S_IMODE(home.stat().st_mode) == 0o1777


async def test_killed_writers_lose_no_acknowledged_commit_and_tear_none(bus, home, monkeypatch):
    monkeypatch.setattr(embedded, "_LOOK_EVERY_SECONDS", 1000)  # Only the bell can wake this reader.
    reader = await bus.reader(await bus.ends("outcomes"))
    assert await reader.read(0.05) == []
    acknowledged = {}
    for name in (bus.cluster, "beside"):
        process = await asyncio.create_subprocess_exec(sys.executable, "-c", COMMIT_FOR_EVER, name, stdout=-1)
        acknowledged[name] = process
    assert await reader.read(60)
    for name, process in acknowledged.items():
        while int(await process.stdout.readline()) < 25:
            pass
        process.kill()
        acknowledged[name] = 26 + len((await process.communicate())[0].split())
    for name, count in acknowledged.items():
        async with open_bus(None, name) as after:
            outcomes = await values(after, "outcomes")
            assert outcomes == [b"%d" % index for index in range(len(outcomes))] and len(outcomes) >= count
            assert await after.ends("journal") == {("journal", 0): 5 * len(outcomes)}
    await bus.send("requests", plain(b"a"))
    assert len(list((home / "bus.db-readers").iterdir())) == 1
    with closing(sqlite3.connect(home / "bus.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_a_reader_looks_by_itself_when_a_ring_is_lost(bus, monkeypatch):
    monkeypatch.setattr(embedded, "_LOOK_EVERY_SECONDS", 0.05)
    monkeypatch.setattr(embedded.Bell, "ring", lambda *_: None)
    reader = await bus.reader(await bus.ends("requests"))
    assert await reader.read(0.02) == []
    await bus.send("requests", plain(b"a"))
    assert len(await reader.read(60)) == 1


async def test_old_heartbeats_expire_so_the_file_stops_growing_but_the_journal_stays(bus, home, monkeypatch):
    monkeypatch.setattr(embedded, "_EXPIRE_EVERY_SECONDS", 0)
    await bus.send("journal", plain(b"first"))
    now = time.time()
    for year in range(40):
        monkeypatch.setattr(time, "time", lambda year=year: now + year * 4e7)
        await bus.send("heartbeats", plain(*[bytes(1000)] * 1000))
    assert size(home) < 12e6
    assert len(await values(bus, "heartbeats")) == 1000
    assert await values(bus, "journal") == [b"first"]


async def test_a_trim_gives_the_room_back(bus, home):
    ends = await bus.send("journal", plain(*[bytes(500_000)] * 40))
    await bus.trim(ends)
    await bus.send("journal", plain(b"next"))
    assert size(home) < 6e6


async def test_a_full_disk_is_an_outage_that_loses_nothing(bus):
    writer, committed = await bus.fence(), 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6_000_000, limits[1]))
    try:
        with pytest.raises(Fenced, match="check that the disk has room"):
            for _ in range(100):
                await writer.commit({"outcomes": plain(b"o"), "journal": plain(bytes(400_000))})
                committed += 1
        with pytest.raises(BusDown, match="check that the disk has room"):
            await bus.send("requests", plain(bytes(900_000)))
        assert len(await values(bus, "journal")) == committed > 0
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    await (await bus.fence()).commit({"outcomes": plain(b"o"), "journal": plain(b"j")})
    assert len(await values(bus, "journal")) == len(await values(bus, "outcomes")) == committed + 1


async def test_a_write_waits_for_a_lock_but_not_for_ever_and_reads_go_on(bus, home, monkeypatch):
    with closing(sqlite3.connect(home / "bus.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with monkeypatch.context() as patch, pytest.raises(BusDown, match="another process has held the lock"):
            patch.setattr(database, "DEADLINE_SECONDS", 0.1)
            await bus.send("requests", plain(b"given up"))
        send = asyncio.create_task(bus.send("requests", plain(b"waited")))
        assert await values(bus, "requests") == []
        assert not send.done()
    await eventually(send.done)
    assert await values(bus, "requests") == [b"waited"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 2", "has format 2, and this version of Treadle reads up to 1; upgrade"),
        ("PRAGMA application_id = 0", "is not a Treadle bus"),
        ("UPDATE batches SET records = x'c1'", "requests is damaged at offset 0"),
    ],
)
async def test_a_newer_foreign_or_damaged_file_is_refused_by_name(home, change, message):
    async with open_bus(None) as bus:
        await bus.send("requests", plain(b"a"))
    with closing(sqlite3.connect(home / "bus.db", isolation_level=None)) as connection:
        connection.execute(change)
    with pytest.raises(BusError, match=message):
        async with open_bus(None) as bus:
            await values(bus, "requests")


@pytest.mark.parametrize(
    ("name", "message"),
    [("notes.txt", "not a Treadle bus"), ("no/bus.db", "No such file"), ("", "not a file that you may read")],
)
async def test_a_wrong_path_is_refused_and_nothing_is_changed(tmp_path, name, message):
    (tmp_path / "notes.txt").write_text("my notes\n" * 100)
    with pytest.raises(BusError, match=message):
        async with open_bus(f"sqlite:{tmp_path / name}", patient=True):
            pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my notes\n" * 100]


async def test_a_file_of_the_first_format_still_opens(home):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "bus-format-1.db", home / "bus.db")
    async with open_bus(None) as bus:
        assert await values(bus, "requests") == [b"first", b"second"]
        assert await (await bus.fence()).commit({"outcomes": plain(b"new")}) == {("outcomes", 0): 2}
        assert await values(bus, "outcomes") == [b"committed", b"new"]


async def test_a_copy_made_while_it_runs_is_a_bus_whose_readers_block_no_writer(bus, home):
    await bus.send("requests", plain(b"saved"))
    with closing(sqlite3.connect(home / "bus.db")) as connection:
        connection.execute("VACUUM INTO ?", [str(home / "copy.db")])
    async with open_bus(f"sqlite:{home / 'copy.db'}", bus.cluster) as copy:
        with closing(sqlite3.connect(home / "copy.db", isolation_level=None)) as reading:
            reading.executescript("BEGIN; SELECT count(*) FROM batches")
            await copy.send("requests", plain(b"new"))
        assert await values(copy, "requests") == [b"saved", b"new"]
