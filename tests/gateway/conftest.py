"""A real scheduler and gateway, in a thread of the test's process, and plain HTTP to them."""

import asyncio
import threading
from contextlib import contextmanager

import httpx
import pytest

from tests.waiting import wait_for
from treadle import scheduler
from treadle.bus import open_bus
from treadle.gateway.listening import listen
from treadle.gateway.serving import serve


class Service:
    """Runs `main(bus, ready)` until it is stopped."""

    def __init__(self, url, cluster, main):
        async def run():
            self.loop, self.task = asyncio.get_running_loop(), asyncio.current_task()
            async with open_bus(url, cluster, patient=True) as bus:
                await main(bus, ready)

        def until_cancelled():
            with pytest.raises(asyncio.CancelledError):
                asyncio.run(run())

        ready = threading.Event()
        self.thread = threading.Thread(target=until_cancelled, daemon=True)
        self.thread.start()
        wait_for(lambda: ready.is_set() or not self.thread.is_alive())
        assert ready.is_set()

    def stop(self):
        if self.thread.is_alive():
            self.loop.call_soon_threadsafe(self.task.cancel)
            self.thread.join()


class Gateway(httpx.Client):
    def __init__(self, bus_url, cluster):
        self.bus = bus_url, cluster
        self.scheduler = Service(*self.bus, lambda bus, ready: scheduler.serve(bus, leading=ready))
        self.url = "http://127.0.0.1:0"
        self.start()
        self.token = self.listener.tokens.admin.secret
        headers = {"Authorization": f"Bearer {self.token}"}
        super().__init__(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def start(self, demo=False, bus_url=None):
        self.listener = listen(self.url.removeprefix("http://"))
        self.url = self.listener.url
        self.service = Service(
            bus_url or self.bus[0], self.bus[1], lambda bus, ready: serve(bus, self.listener, ready, demo)
        )

    def on_bus(self, call):
        async def run():
            async with open_bus(*self.bus) as bus:
                await call(bus)

        # Playwright keeps a loop of its own running in the test's thread.
        asyncio.run_coroutine_threadsafe(run(), self.service.loop).result()

    def publish(self, *inputs):
        response = self.post("/v1/events", json=inputs)
        assert response.status_code == 200, response.text
        return response.json()

    def node(self, name, cpu=4, **fields):
        self.publish({"type": "heartbeat", "node": name, "resources": {"cpu": cpu, "memory": "16Gi"}, **fields})
        wait_for(lambda: self.rows("nodes", node=name))

    def submit(self, app, id, cpu=1, **fields):
        return self.publish({"type": "request", "app": app, "id": id, "resources": {"cpu": cpu}, **fields})[0]

    def read(self, path, **query):
        response = self.get(f"/v1/{path}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def rows(self, path, **query):
        return self.read(path, **query)["items"]


@contextmanager
def _running(bus_url, cluster):
    with Gateway(bus_url, cluster) as gateway:
        yield gateway
    gateway.service.stop()
    gateway.scheduler.stop()


@pytest.fixture
def gateway(sqlite_url, cluster):
    with _running(sqlite_url, cluster) as running:
        yield running


@pytest.fixture
def gateway_on_each_bus(bus_url, cluster):
    with _running(bus_url, cluster) as running:
        yield running
