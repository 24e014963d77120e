"""What a service may rely on, whichever bus it has."""

import asyncio
import gc
import random
import threading
import time

import pytest

from tests.bus.records import plain, read, values
from tests.waiting import eventually
from treadle.bus import MAX_RECORD_BYTES, BusError, Fenced, PositionExpired, RecordTooLarge, open_bus, read_to
from treadle_schemas.topics import ALL

REQUESTS, JOURNAL = ("requests", 0), ("journal", 0)


async def test_a_new_cluster_has_every_topic_and_all_are_empty(bus):
    ends = await bus.ends(*ALL)
    assert {topic for topic, _ in ends} == set(ALL)
    assert set(ends.values()) == {0}
    assert await bus.starts(*ALL) == ends
    assert await bus.send("requests", []) == {}
    await bus.check_retention()


async def test_records_come_back_in_order_with_their_time_and_only_in_their_cluster(bus, bus_url, cluster):
    before = time.time()
    assert await bus.send("requests", plain(b"a", b"", b"\xff\x00")) == {REQUESTS: 3}
    assert await bus.send("requests", [("key", b"d")]) == {REQUESTS: 4}
    records = await read(bus, "requests")
    assert [(record.offset, record.value) for record in records] == [(0, b"a"), (1, b""), (2, b"\xff\x00"), (3, b"d")]
    assert all(before - 0.01 <= record.time <= time.time() for record in records)
    async with open_bus(bus_url, cluster + ".other") as other:
        assert await other.ends("requests") == {REQUESTS: 0}


async def test_a_key_keeps_to_one_partition_which_can_be_read_alone(bus):
    await bus.send("allocations", [(f"n{index % 20}", b"n%d %d" % (index % 20, index)) for index in range(200)])
    partition = await bus.partition_of("allocations", "n7")
    reader = await bus.reader({partition: 0})
    records = [record async for batch in read_to(reader, await bus.ends("allocations")) for record in batch]
    assert {record.partition for record in records} == {partition[1]}
    assert [record.value for record in records if record.value.startswith(b"n7 ")] == [
        b"n7 %d" % index for index in range(7, 200, 20)
    ]


async def test_a_waiting_reader_is_woken_by_another_connection(bus, bus_url, cluster):
    reader = await bus.reader(await bus.ends("requests"))
    assert await reader.read(0.05) == []
    waiting = asyncio.create_task(reader.read(200))
    async with open_bus(bus_url, cluster) as other:
        await other.send("requests", plain(b"a"))
    assert [record.value for record in await asyncio.wait_for(waiting, 60)] == [b"a"]


async def test_a_backlog_does_not_starve_another_topic_and_a_topic_can_be_left_waiting(bus):
    await bus.send("requests", plain(*[b"r"] * 50_000))
    reader = await bus.reader(await bus.starts("heartbeats", "requests"))
    assert len(await reader.read(60, limit=10)) == 10
    await bus.send("heartbeats", [("n1", b"h1")])
    assert [record.value for record in await reader.read(60, topics=["heartbeats"])] == [b"h1"]
    assert reader.positions[REQUESTS] == 10
    await bus.send("heartbeats", [("n1", b"h2")])

    async def both():
        records = await reader.read(60, limit=1)
        return len(records) == 2 and [record.value for record in records]

    assert await eventually(both) == [b"h2", b"r"]


async def test_any_mix_of_limits_cancellations_and_restarts_gives_each_record_once(bus):
    rng = random.Random(1)
    writer = await bus.fence()
    sent, ends = [], {}
    for _ in range(15):
        batch = [(f"app{rng.randrange(9)}", b"%d" % (len(sent) + index)) for index in range(rng.randrange(1, 300))]
        ends |= await writer.commit({"outcomes": batch})
        sent += batch
    reader, got = await bus.reader(await bus.starts("outcomes")), []
    while not reader.reached(ends):
        reading = asyncio.create_task(reader.read(1, limit=rng.randrange(1, 100)))
        await asyncio.sleep(0)
        if rng.random() > 0.3 or not reading.cancel():
            got += await reading
        if rng.random() < 0.08:
            await reader.close()
            reader = await bus.reader(reader.positions)
    assert sorted(record.value for record in got) == sorted(value for _, value in sent)
    for number in {record.partition for record in got}:
        order = [int(record.value) for record in got if record.partition == number]
        assert order == sorted(order)


async def test_hundreds_of_concurrent_sends_keep_their_order_and_one_may_be_cancelled(bus):
    batches = [[(f"n{node}", b"%d" % index) for node in range(10)] for index in range(500)]
    sends = [asyncio.create_task(bus.send("requests", batch)) for batch in batches]
    await asyncio.sleep(0)
    sends.pop(0).cancel()
    ends = await asyncio.gather(*sends)
    stored = await values(bus, "requests")
    assert stored[-4990:] == [value for batch in batches[1:] for _, value in batch]
    assert all(batch[-1][1] in stored[: end[REQUESTS]] for batch, end in zip(batches[1:], ends, strict=True))


async def test_the_largest_records_pass_and_one_byte_more_sends_nothing(bus):
    largest = [random.Random(seed).randbytes(MAX_RECORD_BYTES) for seed in range(3)]
    writer = await bus.fence()
    with pytest.raises(RecordTooLarge, match="journal: a record of 1,000,001 bytes"):
        await writer.commit({"allocations": [("n1", b"alone")], "journal": [("k", largest[0])]})
    with pytest.raises(RecordTooLarge):
        await bus.send("snapshots", plain(b"small", largest[0] + b"!"))
    ends = await writer.commit({"journal": plain(b"small", *largest)})
    await bus.send("snapshots", plain(largest[0]))
    assert await values(bus, "journal", ends) == [b"small", *largest]
    assert await values(bus, "snapshots") == largest[:1]
    assert await values(bus, "allocations") == []


async def test_the_last_to_fence_wins_and_sees_all_that_was_committed(bus, bus_url, cluster, caplog):
    old = await bus.fence()
    await old.commit({"journal": plain(b"1"), "allocations": [("n1", b"1")], "outcomes": []})
    async with open_bus(bus_url, cluster) as other:
        new = await other.fence()
        assert await values(other, "journal") == await values(other, "allocations") == [b"1"]
        for _ in range(2):
            with pytest.raises(Fenced):
                await old.commit({"journal": plain(b"zombie"), "allocations": [("n1", b"zombie")]})
        ends = await new.commit({"journal": plain(b"2"), "allocations": [("n1", b"2")]})
    assert await values(bus, "journal", ends) == await values(bus, "allocations", ends) == [b"1", b"2"]
    del old
    gc.collect()
    assert caplog.text == ""


async def test_a_cancelled_commit_is_whole_or_absent_and_ends_the_writer(bus):
    for turns in (1, 3, 10, 30, 100):
        writer = await bus.fence()
        commit = asyncio.create_task(writer.commit({"journal": plain(b"%d" % turns), "lease": plain(b"%d" % turns)}))
        for _ in range(turns):
            await asyncio.sleep(0.0001)
        if commit.cancel():
            await asyncio.wait([commit])
            with pytest.raises(Fenced):
                await writer.commit({"journal": plain(b"late")})
    await bus.fence()
    assert await values(bus, "journal") == await values(bus, "lease")


async def test_a_position_that_was_trimmed_or_never_existed_is_loud(bus):
    await bus.send("journal", plain(b"0", b"1", b"2", b"3"))
    await bus.trim({JOURNAL: 2})
    await bus.trim({JOURNAL: 1})
    assert await values(bus, "journal") == [b"2", b"3"]
    for position in (1, 5):
        reader = await bus.reader({JOURNAL: position})
        with pytest.raises(PositionExpired) as expired:
            await reader.read(60)
        error = expired.value
        assert (error.partition, error.position, error.start, error.end) == (JOURNAL, position, 2, 4)
    await bus.trim({JOURNAL: 99})
    assert await bus.starts("journal") == await bus.ends("journal") == {JOURNAL: 4}


async def test_positions_by_time(bus):
    await bus.send("requests", plain(b"old", b"old"))
    [*_, old] = await read(bus, "requests")
    await eventually(lambda: time.time() > old.time + 0.01)
    await bus.send("requests", plain(b"new", b"new"))
    assert await bus.positions_at("requests", 0) == {REQUESTS: 0}
    assert await bus.positions_at("requests", old.time + 0.005) == {REQUESTS: 2}
    assert await bus.positions_at("requests", time.time() + 60) == {REQUESTS: 4}


async def test_many_may_open_a_new_cluster_at_once_and_leave_nothing_running(bus_url, cluster):
    async def visit():
        async with open_bus(bus_url, cluster) as bus:
            await (await bus.reader(await bus.starts("labels"))).read(0.01)
            await bus.send("labels", plain(b"here"))
            return await values(bus, "labels")

    before = asyncio.all_tasks()
    assert max(await asyncio.gather(*(visit() for _ in range(4))), key=len) == [b"here"] * 4
    await eventually(lambda: asyncio.all_tasks() == before, timeout=10)


@pytest.mark.parametrize(
    ("url", "name", "message"),
    [
        ("localhost:9092", "treadle", "expected sqlite:PATH or kafka://"),
        ("sqlite:", "treadle", "expected sqlite:PATH or kafka://"),
        ("kafka://", "treadle", "expected kafka://host:port"),
        ("kafka://127.0.0.1:99999", "treadle", "expected kafka://host:port"),
        ("kafka://me:hunter2@127.0.0.1:1", "treadle", "a login does not belong in the URL"),
        (None, "../up", "is not a cluster name"),
    ],
)
async def test_a_wrong_address_or_name_says_what_is_expected(url, name, message):
    with pytest.raises(BusError, match=message) as refused:
        async with open_bus(url, name):
            pass
    assert "hunter2" not in str(refused.value)


async def test_a_command_that_is_cancelled_at_any_moment_leaves_nothing_behind(bus, caplog):
    async def command():
        async with open_bus(bus.url, bus.cluster) as own:
            reader = await own.reader(await own.ends("labels"))
            await own.send("labels", plain(b"a"))
            await (await own.fence()).commit({"journal": plain(b"a")})
            await reader.read(1)

    tasks, threads = asyncio.all_tasks(), set(threading.enumerate())
    for step in range(50):
        task = asyncio.create_task(command())
        await asyncio.sleep(step * 0.0005)
        task.cancel()
        await asyncio.wait([task])
    await eventually(lambda: asyncio.all_tasks() == tasks, timeout=10)
    await eventually(lambda: not any("_connection_worker" in t.name for t in set(threading.enumerate()) - threads), 10)
    gc.collect()
    assert caplog.text == ""
