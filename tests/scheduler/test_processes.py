"""Real processes on both real buses."""

import asyncio
import gc
import json
import resource
import signal
import sys

import pytest

from tests.scheduler.scenario import request
from tests.waiting import eventually
from treadle.bus import open_bus, read_to
from treadle.core.decide import decide
from treadle.core.state import State
from treadle.journal import current_leader, state_at
from treadle.journal.snapshots import manifests
from treadle.scheduler import serve, snapshotting
from treadle_schemas.decode import ANY, decode
from treadle_schemas.inputs import TOPIC_OF, Received

NODE = {"type": "heartbeat", "node": "n1", "resources": {"cpu": 3}}
CONFIG = {"type": "configure", "config": {"node_timeout": "1h"}}


async def send(bus, *messages):
    for message in messages:
        await bus.send(TOPIC_OF[message["type"]], [(None, json.dumps(message).encode())])


async def outputs(bus, topic, kind):
    reader = await bus.reader(await bus.starts(topic))
    found = [json.loads(record.value) async for batch in read_to(reader, await bus.ends(topic)) for record in batch]
    await reader.close()
    return [output["request"] for output in found if output["type"] == kind]


async def until_said(bus, topic, kind, id):
    async def said():
        return id in await outputs(bus, topic, kind)

    await eventually(said, what=f"{kind} for {id}")


async def test_the_lead_passes_on_through_a_kill_a_freeze_and_a_clean_stop(bus, treadle):
    assert await current_leader(bus) is None
    await send(bus, CONFIG, NODE, request("a"))
    first = treadle.start("scheduler")
    await until_said(bus, "allocations", "allocated", "a")
    assert (await eventually(lambda: current_leader(bus))).leader.endswith(f":{first.pid}")
    second = treadle.start("scheduler")
    await eventually(second.output)
    first.kill()
    await send(bus, request("b"))
    await until_said(bus, "allocations", "allocated", "b")

    second.send_signal(signal.SIGSTOP)
    third = treadle.start("scheduler")
    await send(bus, request("c"), request("d"))
    await until_said(bus, "outcomes", "waiting", "d")
    second.send_signal(signal.SIGCONT)
    await eventually(lambda: "no longer leading" in second.output())
    assert await outputs(bus, "allocations", "allocated") == ["a", "b", "c"]

    for process in (second, third):
        process.terminate()
        assert process.wait(60) == 0
        assert "Traceback" not in process.output()


async def test_a_lone_scheduler_has_a_child_write_snapshots_and_starts_from_them_after_a_trim(
    bus, treadle, monkeypatch
):
    monkeypatch.setattr(snapshotting, "LEAST_JOURNAL_BYTES", 1)
    monkeypatch.setattr(snapshotting, "CHECK_SECONDS", 0.1)

    async def snapshots():
        return [found async for found in manifests(bus)]

    await send(bus, CONFIG, NODE, request("a"))
    scheduler = asyncio.create_task(serve(bus))
    await until_said(bus, "allocations", "allocated", "a")
    await eventually(snapshots)
    await send(bus, request("b"))
    await until_said(bus, "allocations", "allocated", "b")
    scheduler.cancel()
    await asyncio.wait([scheduler])

    assert "snapshot of entry" in treadle.run("snapshot").stdout
    assert "deleted the journal up to entry" in treadle.run("trim").stdout
    assert (await bus.starts("journal"))["journal", 0] > 0
    await send(bus, request("a"), request("c", count=2))
    treadle.start("scheduler")
    await until_said(bus, "outcomes", "waiting", "c")
    assert await outputs(bus, "allocations", "allocated") == ["a", "b", "c"]
    assert len((await state_at(bus)).containers) == 3


async def test_expired_inputs_stop_the_command_with_the_way_out(bus, treadle):
    await send(bus, CONFIG, NODE, request("gone"), request("kept"))
    await bus.trim({("requests", 0): 1})
    refused = treadle.run("scheduler", check=False)
    assert refused.returncode == 2
    assert "`treadle scheduler --accept-gap requests:0`" in refused.stderr
    treadle.start("scheduler", "--accept-gap", "requests:0")
    await until_said(bus, "allocations", "allocated", "kept")


def test_what_has_ended_needs_no_full_garbage_collection():
    state, now_ms = State(), 0

    def step(*messages):
        inputs = [Received("", 0, 0, decode(ANY, json.dumps(message).encode())) for message in messages]
        decide(state, inputs, now_ms)

    step(NODE, {"type": "configure", "config": {"id_memory": 1}})
    gc.collect()
    gc.disable()
    try:
        for number in range(50):
            now_ms += 10_000
            app = {"app": f"app{number}", "priority": number}
            step(
                request("a", count=4, **app),
                request("b", count=2, gang=True, after=[{"id": "a"}], **app),
                request("c", count=2, spread={"by": "rack", "max": 1}, max_runtime=5, **app),
                request("d", nodes=["n9"], relax="any", avoid={"id": "a"}, **app),
            )
            while state.containers:
                step(*({"type": "release", "app": app["app"], "container": id} for id in state.containers))
            step({"type": "cancel", "app": app["app"]})
        assert gc.collect() < 50
    finally:
        gc.enable()


async def test_a_scheduler_that_loses_the_lead_frees_its_state(sqlite_url):
    def copies():
        return sum(type(found) is State and "fenced" in found.apps for found in gc.get_objects())

    async with open_bus(sqlite_url) as bus:
        await send(bus, CONFIG, NODE, request("a", app="fenced"))
        scheduler = asyncio.create_task(serve(bus, leading=(leading := asyncio.Event())))
        await until_said(bus, "allocations", "allocated", "a")
        await bus.fence()
        await eventually(lambda: not leading.is_set())
        await leading.wait()
        assert copies() == 1
        scheduler.cancel()
        await asyncio.wait([scheduler])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
async def test_a_disk_that_takes_no_writes_for_a_while_loses_nothing(sqlite_url, cluster, treadle):
    async with open_bus(sqlite_url, cluster) as bus:
        await send(bus, CONFIG, NODE, request("a"))
        scheduler = treadle.start("scheduler")
        await until_said(bus, "allocations", "allocated", "a")
        await eventually(scheduler.output)
        limits = resource.prlimit(scheduler.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(scheduler.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        await send(bus, request("b"))
        await eventually(lambda: "no longer leading" in scheduler.output())
        resource.prlimit(scheduler.pid, resource.RLIMIT_FSIZE, limits)
        await until_said(bus, "allocations", "allocated", "b")
        assert await outputs(bus, "allocations", "allocated") == ["a", "b"]
