import pytest

from treadle.client import Rejection
from treadle_schemas.outputs import Accepted, Allocated, Finished, Released, Stopping

CORE = {"cpu": 1}


async def test_a_framework_works_through_more_containers_than_fit(client):
    app = await client.app("etl")
    side = await app.request("side", resources=CORE)
    maps = await app.request("maps", count=20, resources=CORE)
    await app.release(*await side.containers())
    await app.resize("maps", 25)
    indexes = []
    async for container in maps:
        indexes.append(container.index)
        await app.release(container)
    assert sorted(indexes) == list(range(25))
    assert (await maps.finished(), app.containers) == ("succeeded", {})
    # What was read on the way to other events is not lost.
    assert [type(event) async for event in side.events()] == [Accepted, Allocated, Released, Finished]
    assert [container async for container in await app.request("side", resources=CORE)] == []


async def test_a_restarted_framework_finds_its_containers_its_stops_and_its_lists(client):
    before = await client.app("etl")
    await before.allow_racks("r1")
    await before.allow_nodes("n3")
    await before.deny_nodes("n1")
    held = await (await before.request("maps", count=2, resources=CORE)).containers()
    await before.stop(held[0])

    app = await client.app("etl")
    assert (list(app.found), set(app.containers)) == (["maps"], {container.container for container in held})
    maps = await app.request("maps", count=2, resources=CORE)
    assert (
        await anext(event.container async for event in maps.events() if isinstance(event, Stopping))
        == held[0].container
    )
    await app.cancel("maps")
    await app.release(*held, exit_code=None)
    assert await maps.finished() == "cancelled"

    await app.deny_racks("r2")
    wide = await app.request("wide", count=8, resources=CORE)
    assert {container.node for container in await wide.containers(2)} == {"n2"}
    await app.restrict()
    assert len(await wide.containers()) == 8


async def test_a_reservation_is_granted_or_refused_by_name(client):
    app = await client.app("etl")
    stage = {"count": 4, "resources": {"cpu": 2}, "duration": "1h"}
    reserved = await app.reserve("nightly", stages=[stage], earliest="+1h", deadline="+2h1m")
    assert reserved.stages[0].end - reserved.stages[0].start == 3600
    with pytest.raises(Rejection) as raised:
        await app.reserve("second", stages=[stage], earliest="+1h", deadline="+2h1m")
    assert raised.value.code == "no_room"
    await app.unreserve("nightly")
    assert (await app.reserve("second", stages=[stage], earliest="+1h", deadline="+2h1m")).reservation == "second"
