"""One run of the fault simulator, from a seed."""

import asyncio
from unittest.mock import patch

from tests.scheduler.sim import checker, faults, loop, workload
from tests.scheduler.sim.world import World, in_miniature
from treadle.core.decide import decide
from treadle.journal.lease import read_beat
from treadle_schemas.inputs import Request

FAULTY_SECONDS = 12


def fragile_decide(state, inputs, *arguments):
    """The core, with a bug: it fails on some requests, after it has changed the state."""
    decision = decide(state, inputs, *arguments)
    if any(isinstance(one.message, Request) and one.message.id.startswith("poison") for one in inputs):
        raise ZeroDivisionError
    return decision


def simulate(seed):
    """Returns the world as it ended. Raises if a promise was broken."""
    with in_miniature(), patch("treadle.scheduler.recorder.decide", fragile_decide):
        return loop.run(_simulate(seed))


async def _simulate(seed):
    async with World(seed) as world:
        await world.send({"type": "configure", "config": workload.CONFIG})
        workload.add_nodes(world)
        for _ in range(world.rng.choice([1, 2, 2, 3])):
            world.add_scheduler()
        await asyncio.gather(workload.submit(world, FAULTY_SECONDS), faults.inflict(world, FAULTY_SECONDS))
        await world.until(
            lambda: _all_is_read(world) and not checker.unfinished(world),
            within=180,
            every=1,
            what=lambda: f"all that can run to finish; left are {checker.unfinished(world)}",
        )
        world.raise_failures()
    await asyncio.sleep(60)  # What the dead had sent still arrives.
    await checker.snapshot_and_tail_equal(world, checker.check(world))
    return world


def _all_is_read(world):
    """Has a leader read all commands, and had a turn to place them?"""
    beats = [read_beat(record) for record in world.broker.logs["lease", 0].records[-2:]]
    ends = {(topic, 0, world.broker.logs[topic, 0].end) for topic in checker.COMMANDS}
    return world.leader() and beats and all(ends <= set(beat.positions) and not beat.lag for beat in beats)
