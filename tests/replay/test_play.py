import asyncio
import json

import pytest

from tests.replay.journals import node, request, write_lines
from treadle.bus import open_bus, read_to
from treadle.errors import Unreachable
from treadle.replay import play
from treadle.replay.eventfile import read_batches
from treadle.scheduler import serve


async def records(bus, topic):
    reader = await bus.reader(await bus.starts(topic))
    return [json.loads(record.value) async for some in read_to(reader, await bus.ends(topic)) for record in some]


async def test_it_keeps_time_beats_confirms_stops_and_waits_for_what_is_to_come(sqlite_url, cluster, tmp_path):
    lines = [{"type": "configure", "config": {"locality_wait": 0.6}}, node("a", 2), node("b", rack="far")]
    lines += [request("pinned", nodes=["b"], requeue=False), {"type": "nonsense"}]
    lines += [request("slow", max_runtime=0.2, nodes=["a"]), {"type": "node_lost", "at": 100, "node": "b"}]
    lines += [request("relaxed", nodes=["absent"], relax="any", runtime=30)]
    refused, leading = [], asyncio.Event()
    async with open_bus(sqlite_url, cluster) as bus:
        scheduler = asyncio.create_task(serve(bus, leading=leading))
        await leading.wait()
        batches = read_batches(write_lines(tmp_path / "log", lines))
        sent = await play.play(bus, batches, 100, lambda number, _: refused.append(number))
        scheduler.cancel()
        await asyncio.gather(scheduler, return_exceptions=True)
        told = {(output["type"], output["request"]): output for output in await records(bus, "allocations")}
        beats = await records(bus, "heartbeats")
    assert (sent, refused) == (7, [5])
    reasons = {name: output["reason"] for (kind, name), output in told.items() if kind == "released"}
    assert reasons == {"pinned": "node_lost", "slow": "timeout", "relaxed": "finished"}
    assert told["released", "slow"]["time"] < told["stopping", "slow"]["deadline"]
    assert told["released", "relaxed"]["time"] - told["allocated", "relaxed"]["time"] >= 0.29
    assert sum(beat["node"] == "a" for beat in beats) >= 2


async def test_without_a_scheduler_it_says_so(sqlite_url, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(play, "ANSWER_SECONDS", 0.1)
    async with open_bus(sqlite_url, cluster) as bus:
        with pytest.raises(Unreachable, match="no scheduler answered"):
            await play.play(bus, read_batches(write_lines(tmp_path / "log", [node("n")])), 1, print)
