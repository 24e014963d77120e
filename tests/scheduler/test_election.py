import asyncio

from tests.scheduler.scenario import about, pair, place, request, scenario
from tests.scheduler.sim.faults import DAY
from tests.scheduler.sim.loop import now
from treadle.core.decide import decide
from treadle.scheduler import recorder


async def seconds_to_place(world, id):
    began = now()
    await place(world, id)
    return now() - began


@scenario
async def test_the_first_scheduler_leads_at_once_and_so_does_one_after_a_clean_stop(world):
    world.add_node("n1", cpu=4)
    host = world.add_scheduler()
    assert await seconds_to_place(world, "first") < 0.4
    host.shut_down(restart_after=0.1)
    await world.until(host.task.done)
    assert await seconds_to_place(world, "second") < 0.5


@scenario
async def test_a_standby_takes_over_within_three_seconds_of_a_kill_and_at_once_after_a_clean_stop(world):
    world.add_node("n1", cpu=4)
    leader, standby = await pair(world)
    await asyncio.sleep(5)
    leader.kill(restart_after=4)
    assert 1.5 < await seconds_to_place(world, "first") < 3
    await asyncio.sleep(10)
    assert world.leader() is standby
    standby.shut_down()
    await world.until(standby.task.done)
    assert await seconds_to_place(world, "second") < 0.5
    assert world.broker.epoch == 3


@scenario
async def test_neither_a_stalled_broker_nor_a_frozen_standby_nor_a_wrong_clock_causes_a_takeover(world):
    _, standby = await pair(world)
    await asyncio.sleep(2)
    world.broker.down_until = now() + 10
    await asyncio.sleep(15)
    standby.process.freeze(10)
    await asyncio.sleep(15)
    standby.machine.wrong_by = DAY
    standby.kill(restart_after=1)
    await asyncio.sleep(15)
    assert world.broker.epoch == 1


@scenario
async def test_a_leader_that_was_frozen_past_its_lease_commits_nothing_and_stands_by(world):
    world.add_node("n1", cpu=1)
    leader, standby = await pair(world)
    await asyncio.sleep(2)
    leader.process.freeze(6)
    await place(world, "first")
    await asyncio.sleep(20)
    assert (world.leader(), world.broker.epoch, len(world.outputs("allocated"))) == (standby, 2, 1)
    standby.kill()
    await world.until(lambda: leader.leads)


@scenario
async def test_a_full_disk_loses_nothing_and_is_reported_in_few_lines(world, caplog):
    world.add_node("n1", cpu=4)
    world.add_scheduler()
    await place(world, "first")
    await world.send(request("second"))
    world.broker.full_until = now() + 60
    await world.until(lambda: about(world, "allocated", "second"), within=70)
    await asyncio.sleep(10)
    assert world.outputs("released") == []
    assert caplog.text.count("the disk is full") == 1


@scenario
async def test_a_decision_that_takes_longer_than_the_lease_does_not_start_an_endless_duel(world, monkeypatch):
    def slow(state, inputs, now_ms, upto):
        if any(one.topic == "requests" for one in inputs):
            [host] = [host for host in world.hosts if asyncio.current_task() in host.process.tasks]
            host.machine.busy += 6
            host.process.freeze(6)
        return decide(state, inputs, now_ms, upto)

    monkeypatch.setattr(recorder, "decide", slow)
    world.add_node("n1", cpu=1)
    await pair(world)
    world.add_scheduler()
    await place(world, "slow")
    assert world.broker.epoch == 3
