"""Scenarios for real schedulers on virtual time."""

from tests.scheduler.sim import checker, loop
from tests.scheduler.sim.world import NODE_TIMEOUT, World, in_miniature


def scenario(test):
    """Turns `async def test(world)` into a test. The world has a short `node_timeout`, and nothing else yet."""

    async def main(fixtures):
        async with World() as world:
            await world.send({"type": "configure", "config": {"node_timeout": NODE_TIMEOUT}})
            await test(world, *(fixtures.getfixturevalue(name) for name in names))
            world.raise_failures()
        checker.nothing_is_granted_twice(world, world.outputs())
        checker.journal_gives_the_outputs(checker.journal(world), world.outputs())

    def run(request):
        with in_miniature():
            loop.run(main(request))

    names = test.__code__.co_varnames[1 : test.__code__.co_argcount]
    return run


def request(id, cpu=1, **fields):
    return {"type": "request", "app": "app", "id": id, "resources": {"cpu": cpu}, **fields}


def about(world, kind, id):
    return [output for output in world.outputs(kind) if output.get("request") == id]


async def place(world, id, **fields):
    await world.send(request(id, **fields))
    return await world.until(lambda: about(world, "allocated", id))


async def pair(world):
    """A leader and a standby."""
    leader = world.add_scheduler()
    await world.until(world.leader)
    return leader, world.add_scheduler()
