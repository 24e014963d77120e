import asyncio
import json

import pytest

from tests.scheduler.scenario import about, place, request, scenario
from tests.scheduler.sim.loop import now
from treadle.scheduler.intake import InputsExpired


def heartbeat(node, cpu=1):
    return {"type": "heartbeat", "node": node, "resources": {"cpu": cpu}}


@scenario
async def test_what_was_acknowledged_before_a_request_takes_effect_before_it(world):
    for name in ("n1", "n2"):
        world.add_node(name, cpu=4)
    host = world.add_scheduler()
    await place(world, "first")
    host.link.lags = {"config": now() + 1, "labels": now() + 1.5}
    await world.send(
        {"type": "configure", "config": {"queues": {"new": {}}}},
        {"type": "drain", "node": "n1"},
        {"type": "label", "node": "n2", "set": {"fast": ""}},
    )
    assert [output["node"] for output in await place(world, "second", queue="new", count=2)] == ["n2", "n2"]
    assert world.outputs("rejected") == world.outputs("waiting") == []


@scenario
async def test_a_new_leader_reads_a_waiting_release_before_it_fires_the_timer(world):
    world.add_node("n1", cpu=4)
    host = world.add_scheduler()
    [allocated] = await place(world, "job", max_runtime=5)
    host.kill(restart_after=10)
    await world.send(*(request(f"other{number}", cpu=9) for number in range(20)))
    await world.send({"type": "release", "app": "app", "container": allocated["container"]})
    [finished] = await world.until(lambda: about(world, "finished", "job"))
    assert (finished["status"], world.outputs("stopping")) == ("succeeded", [])


@scenario
async def test_a_new_leader_skips_heartbeats_older_than_the_timeout_that_waits_for_it(world):
    await world.send(heartbeat("old"), {"type": "configure", "config": {"node_timeout": 200}})
    await asyncio.sleep(150)
    await world.send(heartbeat("recent"))
    await asyncio.sleep(100)
    world.nodes = dict.fromkeys(["recent"], world.add_node("tiny", cpu=1))
    world.add_scheduler()
    await world.send(request("job", nodes=["old", "recent"], count=2))
    await world.until(lambda: about(world, "waiting", "job"))
    assert [output["node"] for output in world.outputs("allocated")] == ["recent"]


@scenario
async def test_a_heartbeat_that_undoes_the_one_before_is_not_dropped(world):
    host = world.add_scheduler()
    await world.send(heartbeat("n1"))
    await asyncio.sleep(1)
    host.process.freeze(0.5)
    await world.send(heartbeat("n1", cpu=8), heartbeat("n1"), request("job", cpu=8))
    [waiting] = await world.until(lambda: about(world, "waiting", "job"))
    assert waiting["code"] == "too_big"


@scenario
async def test_inputs_that_expired_unread_stop_the_scheduler_until_that_gap_is_accepted(world):
    world.add_node("n1", cpu=4)
    host = world.add_scheduler()
    await place(world, "first")
    host.kill()
    await world.send(request("gone"), request("kept"))
    await world.bus.trim({("requests", 0): 2})
    for flags in ([], ["requests:0"]):
        host.start(accepted_gaps=flags)
        with pytest.raises(InputsExpired, match=r"offsets 1 to 1 expired.*--accept-gap requests:1`"):
            await host.task
        host.process.kill()

    host.start(accepted_gaps=["requests:1"])
    await world.until(lambda: about(world, "allocated", "kept"))
    host.kill(restart_after=1)
    await place(world, "later")
    [note] = world.outputs("rejected")
    assert "offsets 1 to 1 expired" in note["message"]


@scenario
async def test_commands_that_change_nothing_may_expire(world):
    world.add_node("n1", cpu=4)
    host = world.add_scheduler()
    await world.send({"type": "resume"})
    await asyncio.sleep(2)
    world.broker.logs["requests", 0].end += 1  # The marker of somebody's transaction.
    await world.send({"type": "undrain", "node": "n1"})
    await place(world, "first")
    host.kill(restart_after=1)
    await world.bus.trim(await world.bus.ends("config", "labels", "requests", "heartbeats"))
    await place(world, "second")


@scenario
async def test_a_heartbeat_that_was_overtaken_on_another_partition_is_ignored(world):
    keys = {world.broker.partition_of("heartbeats", key)[1]: key for key in "abcdefgh"}
    for partition, cpu in ((1, 8), (0, 1)):
        await world.bus.send("heartbeats", [(keys[partition], json.dumps(heartbeat("n1", cpu)).encode())])
    world.add_scheduler()
    await world.send(request("job", cpu=8))
    [waiting] = await world.until(lambda: about(world, "waiting", "job"))
    assert waiting["code"] == "too_big"


@scenario
async def test_placing_goes_on_when_every_round_is_slow(world):
    for number in range(10):
        world.add_node(f"n{number}", cpu=100)
    host = world.add_scheduler()
    host.link.lag = lambda topic: 3 if topic == "heartbeats" else 0
    for number in range(100):
        await world.send(request(f"r{number}"))
        await asyncio.sleep(0.3)
    assert len(world.outputs("allocated")) > 50
