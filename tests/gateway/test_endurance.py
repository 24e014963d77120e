import asyncio
import gc
import time

import pytest

from tests.bus.proxy import Proxy
from tests.waiting import wait_for
from treadle.client import Client
from treadle.core.values.model import Node
from treadle.journal.follower import take_snapshot
from treadle.journal.trim import trim


def test_past_states_are_freed_beside_a_scheduler(gateway):
    def nodes():
        return sum(type(each) is Node for each in gc.get_objects())

    gateway.node("n1")
    gateway.submit("etl", "a")
    wait_for(lambda: gateway.rows("containers"))
    gc.collect()
    before, then = nodes(), time.time()
    for n in range(30):
        wait_for(lambda n=n: gateway.rows("containers", node="n1", at=then + n / 1000))
        gc.collect(1)  # What a large state goes through while it is built.
    assert nodes() - before < 10


@pytest.mark.parametrize("bus_url", ["kafka"], indirect=True)
def test_it_outlives_an_outage_during_which_the_journal_is_trimmed(gateway_on_each_bus):
    gateway = gateway_on_each_bus
    proxy = Proxy(gateway.bus[0])

    def beside_the_scheduler(call):
        asyncio.run_coroutine_threadsafe(call, gateway.scheduler.loop).result()

    async def go_on_and_trim(bus):
        async with Client(bus, patience=60) as client:
            for id in ("b", "c"):
                await client.send({"type": "request", "app": "etl", "id": id, "resources": {"cpu": 1}})
                await take_snapshot(bus)
        await trim(bus)

    beside_the_scheduler(proxy.up())
    gateway.service.stop()
    gateway.start(bus_url=proxy.url)
    gateway.node("n1")
    gateway.submit("etl", "a")
    assert gateway.rows("history")

    beside_the_scheduler(proxy.down())
    wait_for(lambda: gateway.get("/healthz").status_code == 503)
    gateway.on_bus(go_on_and_trim)
    beside_the_scheduler(proxy.up())

    wait_for(lambda: gateway.post("/v1/events", json={"type": "resume"}).status_code == 200)
    wait_for(lambda: gateway.get("/v1/requests").status_code == 200)
    gateway.submit("etl", "d")
    assert [row["request"] for row in gateway.rows("requests")] == ["a", "b", "c", "d"]
    assert gateway.rows("history", app="etl", request="d")
    gateway.service.stop()
    beside_the_scheduler(proxy.down())
