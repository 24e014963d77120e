import asyncio
import json
import re

import msgspec
import psutil
import pytest

from tests.projection.chronicle import Chronicle, node, query, request
from tests.waiting import eventually
from treadle.bus import Record, open_bus, read_to
from treadle.projection import Among, open_store
from treadle.projection.usage import roll_up_usage, windows
from treadle.projection.usage.windows import RollUp
from treadle_schemas.usage import Window


def beat(name, **usage):
    return name, json.dumps(node(name) | {"usage": usage}).encode()


async def sums(store):
    await store.catch_up()
    return {id: tuple(rest) for id, *rest in query(store.path, "SELECT container, samples, cpu, cpu_peak FROM usage")}


async def test_no_repeat_of_a_heartbeat_or_a_window_skews_the_sums(embedded, store, monkeypatch):
    monkeypatch.setattr(windows, "PUBLISH_SECONDS", 0.005)
    times = [0, 100, 299, 300, 290, 950]
    records = [Record("heartbeats", 0, i, time, beat("n1", c1={"cpu": i})[1]) for i, time in enumerate(times)]
    # A worker sees some twice. Its successors have an older table, or none.
    for seen, table in ((records[:2] + records[:4], {}), (records[:1], {}), (records, {}), (records[4:], {})):
        roll_up = windows.RollUp(embedded, table)
        publishing = asyncio.create_task(roll_up.keep_publishing())
        for record in seen:
            await roll_up.take(record)
        ends = await embedded.ends("usage")

        async def published(ends=ends):
            return await embedded.ends("usage") != ends

        await eventually(published)
        publishing.cancel()
        await store.catch_up()
    assert await sums(store) == {"c1": (6, 2.5, 5)}


async def test_the_embedded_bus_shows_what_was_asked_beside_what_was_used(embedded, store, monkeypatch):
    monkeypatch.setattr(windows, "PUBLISH_SECONDS", 0.01)
    chronicle = Chronicle(embedded)
    start = await chronicle.write(node("n1"), request("job", cpu=8))
    junk = [("n1", b"{"), ("n1", b'{"node":7}'), beat("n1", c1={"cpu": -1}), beat("n1", c1={"cpu": 10**400})]
    good = [beat("n1", c1={"cpu": 1, "memory": 4096}), beat("n1", c1={"cpu": "1400m", "memory": "1Gi"})]
    await embedded.send("heartbeats", junk + good)
    await embedded.send("usage", [(None, b"junk")])
    worker = asyncio.create_task(roll_up_usage(embedded))

    async def counted():
        return (await sums(store)).get("c1", [0])[0] == 2

    await eventually(counted)
    worker.cancel()
    [row], [container] = await store.requests(Among()), await store.containers(Among())
    assert row.used == container.used
    assert (row.resources["cpu"], row.used.cpu, row.used.cpu_peak, row.used.memory_peak) == (8, 1.2, 1.4, 1 << 30)
    [account] = await store.accounting(["app"], None, start + 3_600_000)
    assert (account.core_hours, account.used_core_hours, account.cpu_efficiency) == (8, 1.2, 0.15)


def partitions(worker):
    assert worker.poll() is None, worker.output()
    told = re.findall(r"usage of partitions (\[.*\])", worker.output())
    return set(json.loads(told[-1])) if told else set()


async def test_two_faust_workers_share_the_fleet_open_no_port_and_outlive_a_kill(kafka, cluster, treadle):
    names, rounds = [f"n{number}" for number in range(24)], 0
    async with open_bus(kafka, cluster, patient=True) as bus, open_store(bus) as store:
        workers = [treadle.start("usage", "--bus", kafka) for _ in range(2)]

        async def report(count):
            nonlocal rounds
            for _ in range(count):
                rounds += 1
                await bus.send("heartbeats", [beat(name, **{f"c{name}": {"cpu": rounds}}) for name in names])

        async def right():
            return await sums(store) == {
                f"c{name}": (rounds, pytest.approx((rounds + 1) / 2), rounds) for name in names
            }

        await report(5)
        await eventually(lambda: [len(partitions(worker)) for worker in workers] == [4, 4], 120, "both to have work")
        await report(5)
        await eventually(right, 120)
        for worker in workers:
            connections = psutil.Process(worker.pid).net_connections("inet")
            assert connections and all(each.status != psutil.CONN_LISTEN and each.raddr for each in connections)
        await report(10)
        workers[0].kill()  # With heartbeats that it has counted but not committed, and some that it has not read.
        await report(10)
        await eventually(right, 120)
        assert len(partitions(workers[1])) == 8
        workers[1].terminate()
        assert await asyncio.to_thread(workers[1].wait, 60) == 0
        assert "Traceback" not in workers[1].output()


async def test_heartbeats_that_a_reader_passes_over_are_read_from_the_bus(bus):
    await bus.send("heartbeats", [beat("n1", c1={"cpu": cpu}) for cpu in (1, 2, 3, 4)])
    reader = await bus.reader(await bus.starts("heartbeats"))
    records = [record async for batch in read_to(reader, await bus.ends("heartbeats")) for record in batch]
    await reader.close()
    table = {}
    await RollUp(bus, table).take_in_turn(records[0])
    await RollUp(bus, table).take_in_turn(records[3])  # as a worker that has just been given the partition
    [window] = [msgspec.json.decode(value, type=Window) for value in table.values()]
    assert (window.containers["c1"].samples, window.containers["c1"].cpu) == (4, 10)
