import asyncio
from itertools import pairwise

from tests.scheduler.scenario import about, pair, place, request, scenario
from tests.scheduler.sim.loop import now
from tests.scheduler.sim.world import NODE_TIMEOUT
from treadle.journal import current_leader


async def fleet(world, size):
    """Each node runs one container, and has room for another."""
    nodes = [world.add_node(f"n{number}", cpu=2) for number in range(size)]
    hosts = await pair(world)
    await place(world, "everywhere", count=size, spread={"by": "node", "max": 1}, requeue=False)
    await asyncio.sleep(2)
    return nodes, hosts


def lost(world):
    return [output["node"] for output in world.outputs("released") if output["reason"] == "node_lost"]


@scenario
async def test_a_silent_node_is_lost_after_the_timeout_and_not_before(world):
    nodes, _ = await fleet(world, 5)
    nodes[1].fall_silent(1000)
    await asyncio.sleep(NODE_TIMEOUT - 1.1)
    assert lost(world) == []
    await asyncio.sleep(2)
    assert lost(world) == ["n1"]


@scenario
async def test_an_idle_cluster_writes_no_entries(world):
    await fleet(world, 5)
    before = len(world.broker.records("journal"))
    await asyncio.sleep(60)
    assert len(world.broker.records("journal")) == before


@scenario
async def test_no_node_is_blamed_while_the_scheduler_cannot_hear_it(world):
    _, (leader, standby) = await fleet(world, 2)
    standby.kill()
    leader.link.lags["heartbeats"] = now() + 30
    await asyncio.sleep(40)
    leader.process.freeze(30)
    await asyncio.sleep(40)
    world.broker.down_until = now() + 20
    await asyncio.sleep(40)
    leader.kill(restart_after=30)
    await asyncio.sleep(40)
    assert lost(world) == []


@scenario
async def test_nodes_that_fall_silent_together_take_nothing_new_and_keep_their_containers(world):
    nodes, _ = await fleet(world, 10)
    for node in nodes[:3]:
        node.fall_silent(NODE_TIMEOUT + 2.5)
    await asyncio.sleep(NODE_TIMEOUT + 1.2)
    await world.send(request("more", count=10))
    await world.until(lambda: about(world, "waiting", "more"))
    assert {output["node"] for output in about(world, "allocated", "more")} == {node.name for node in nodes[3:]}
    await world.until(lambda: len(about(world, "allocated", "more")) == 10)
    await asyncio.sleep(20)
    assert lost(world) == []


@scenario
async def test_under_the_brake_verdicts_come_one_a_timeout_also_across_a_failover(world, monkeypatch):
    monkeypatch.setattr("time.time", world.machine.wall)
    nodes, (leader, _) = await fleet(world, 10)
    for node in nodes[:4]:
        node.fall_silent(1000)
    await world.until(lambda: lost(world))
    await asyncio.sleep(1)
    assert (await current_leader(world.bus)).braked == 3
    await world.until(lambda: len(lost(world)) == 2)
    leader.kill()
    await world.until(lambda: len(lost(world)) == 4)
    times = [output["time"] for output in world.outputs("released")]
    assert all(later - earlier >= NODE_TIMEOUT - 0.1 for earlier, later in pairwise(times))


@scenario
async def test_a_fifth_of_the_nodes_is_lost_without_the_brake(world):
    nodes, _ = await fleet(world, 15)
    for node in nodes[:3]:
        node.fall_silent(1000)
    await asyncio.sleep(NODE_TIMEOUT + 1)
    assert sorted(lost(world)) == ["n0", "n1", "n2"]


@scenario
async def test_a_node_that_rebooted_loses_its_containers_without_a_timeout(world):
    nodes, _ = await fleet(world, 2)
    nodes[0].fall_silent(0, reboot=True)
    await asyncio.sleep(1.5)
    assert lost(world) == ["n0"]


@scenario
async def test_switching_off_many_drained_nodes_does_not_pull_the_brake(world, caplog):
    nodes, _ = await fleet(world, 6)
    await world.send(*({"type": "drain", "node": node.name, "timeout": 0} for node in nodes[:4]))
    await world.until(lambda: len(world.outputs("drained")) == 4)
    for node in nodes[:5]:
        node.fall_silent(1000)
    await asyncio.sleep(NODE_TIMEOUT + 1)
    assert lost(world) == ["n4"] and "together" not in caplog.text
