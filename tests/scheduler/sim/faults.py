"""The bad day."""

import asyncio
from contextlib import suppress
from functools import partial

import msgspec

from tests.scheduler.sim.loop import now
from treadle.errors import TreadleError
from treadle.journal.trim import trim
from treadle_schemas.topics import INPUTS, JOURNAL, LEASE

DAY = 86_400


async def inflict(world, seconds):
    """Each seed has its own few kinds of fault, since some hide others."""
    rng, end = world.rng, now() + seconds
    world.loss, world.slowness = rng.choice([0, 0, 0.005, 0.03]), rng.choice([0, 0, 0.02])
    world.repeats, world.failures = rng.choice([0, 0.2]), rng.choice([0, 0.1])
    # Damage to both snapshots that a trim has left is beyond repair, so no seed has both.
    kinds = rng.sample([*FAULTS, rng.choice([damage_a_snapshot, trim_the_journal])], rng.randint(3, 7))
    for host in world.hosts:
        if rng.random() < 0.2:
            step_a_clock(world, host)
    while now() < end:
        await asyncio.sleep(rng.expovariate(0.8))
        rng.choice(kinds)(world, (rng.random() < 0.7 and world.leader()) or rng.choice(world.hosts))
    world.loss = world.slowness = 0


def _at_some_await(world, host, action):
    host.process.after_steps(world.rng.randrange(40), action)


def crash(world, host):
    _at_some_await(world, host, partial(host.kill, restart_after=world.rng.uniform(0, 4)))


def shut_down(world, host):
    _at_some_await(world, host, partial(host.shut_down, restart_after=world.rng.uniform(0, 4)))


def freeze(world, host):
    _at_some_await(world, host, partial(host.process.freeze, world.rng.uniform(0.1, 6)))


def split(world, host):
    host.link.cut_until = now() + world.rng.uniform(0.1, 6)


def delay_a_topic(world, host):
    host = world.rng.choice([host, *world.hosts])
    host.link.lags[world.rng.choice([*INPUTS, JOURNAL, JOURNAL, LEASE])] = now() + world.rng.uniform(1, 6)


def crash_ahead_of_the_standbys(world, host):
    for other in world.hosts:
        other.link.lags[JOURNAL] = now() + world.rng.uniform(3, 6)
    host.process.after_steps(world.rng.randrange(200), partial(host.kill, restart_after=world.rng.uniform(0, 4)))


def stall_the_broker(world, _):
    world.broker.down_until = max(world.broker.down_until, now() + world.rng.uniform(0.1, 6))


def fill_the_disk(world, _):
    world.broker.full_until = now() + world.rng.uniform(0.1, 6)


def step_a_clock(world, host):
    world.rng.choice([host.machine, host.machine, world.machine]).wrong_by = world.rng.choice([-DAY, -5, 0, 5, DAY])


def silence_a_node(world, _):
    world.rng.choice(list(world.nodes.values())).fall_silent(world.rng.uniform(0, 8), reboot=world.rng.random() < 0.5)


def silence_a_rack(world, _):
    for node in list(world.nodes.values())[::2]:
        node.fall_silent(world.rng.uniform(4, 10))


def damage_a_snapshot(world, _):
    if records := world.broker.logs["snapshots", 0].records:
        index = world.rng.randrange(max(0, len(records) - 4), len(records))
        value = bytearray(records[index].value)
        value[world.rng.randrange(len(value))] ^= 1 << world.rng.randrange(8)
        records[index] = msgspec.structs.replace(records[index], value=bytes(value))
        world.snapshots_damaged = True


def trim_the_journal(world, _):
    async def attempt():
        with suppress(TreadleError):
            await trim(world.bus)

    world.spawn(attempt())


FAULTS = [
    crash,
    crash,
    crash_ahead_of_the_standbys,
    shut_down,
    freeze,
    split,
    delay_a_topic,
    delay_a_topic,
    stall_the_broker,
    fill_the_disk,
]
FAULTS += [step_a_clock, silence_a_node, silence_a_rack]
