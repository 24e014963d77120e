"""A small, full cluster under steady churn, and a checker that knows only what the producers and consumers saw."""

import asyncio
import itertools
import json
from collections import Counter
from contextlib import aclosing

import msgspec

from tests.bus.records import values
from tests.waiting import eventually
from treadle.bus import BusDown
from treadle.journal import Follower, raw_inputs
from treadle_schemas.inputs import VERDICTS

NODES, CORES = [f"n{index}" for index in range(16)], 2
NODE_TIMEOUT_SECONDS = 4


class Load:
    """Nodes heartbeat, requests outnumber the room, and each container is released as soon as it is seen."""

    def __init__(self, bus):
        self.bus = bus
        self.acknowledged, self.allocated, self.released = [], 0, 0
        self._submitting = True

    async def __aenter__(self):
        await self._send("config", [{"type": "configure", "config": {"node_timeout": NODE_TIMEOUT_SECONDS}}])
        self._tasks = [asyncio.create_task(job) for job in (self._beat(), self._submit(), self._release())]
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        for task in self._tasks:
            assert task.cancelled() or task.result() is None

    async def progress(self, containers=300):
        """Wait until so many more have been placed."""
        goal = self.allocated + containers
        await eventually(lambda: self.allocated >= goal, timeout=120, what="more allocations")

    async def _send(self, topic, events):
        """As a careful producer does, it sends again what was not acknowledged."""
        while True:
            try:
                return await self.bus.send(topic, [(event.get("node"), json.dumps(event).encode()) for event in events])
            except BusDown:
                await asyncio.sleep(0.1)

    async def _beat(self):
        while True:
            await self._send(
                "heartbeats", [{"type": "heartbeat", "node": n, "resources": {"cpu": CORES}} for n in NODES]
            )
            await asyncio.sleep(0.2)

    async def _submit(self):
        numbers = itertools.count()
        while self._submitting:
            if len(self.acknowledged) - self.allocated < 500:
                ids = [(f"app{number % 20}", f"r{number}") for number in itertools.islice(numbers, 10)]
                requests = [{"type": "request", "app": app, "id": id, "resources": {"cpu": 1}} for app, id in ids]
                await self._send("requests", requests)
                self.acknowledged += ids
            await asyncio.sleep(0.01)

    async def _release(self):
        reader = await self.bus.reader(await self.bus.starts("allocations"))
        while True:
            outputs = [json.loads(record.value) for record in await reader.read(1)]
            started = [output for output in outputs if output["type"] == "allocated"]
            self.allocated += len(started)
            self.released += len(outputs) - len(started)
            await self._send(
                "requests", [{"type": "release", "app": o["app"], "container": o["container"]} for o in started]
            )

    async def check(self):
        """Let the work drain. Then nothing may be lost, doubled or overcommitted, and no node given up."""
        self._submitting = False
        await self._tasks[1]
        await eventually(lambda: self.released >= len(self.acknowledged), timeout=120, what="the last release")
        await self.bus.fence()  # Only now do the ends of all topics cover the last commit.
        published = await values(self.bus, "allocations") + await values(self.bus, "outcomes")
        outputs = sorted(map(json.loads, published), key=lambda output: output["seq"])
        assert len({output["seq"] for output in outputs}) == len(outputs)

        allocated = [output for output in outputs if output["type"] == "allocated"]
        assert sorted((output["app"], output["request"]) for output in allocated) == sorted(self.acknowledged)
        assert len({output["container"] for output in allocated}) == len(allocated)
        assert {output["reason"] for output in outputs if output["type"] == "released"} == {"finished"}
        assert [output for output in outputs if output["type"] == "rejected"] == []
        running, fullest = Counter(), 0
        for output in outputs:
            if step := {"allocated": 1, "released": -1}.get(output["type"]):
                running[output["node"]] += step
                fullest = max(fullest, running[output["node"]])
        assert fullest == CORES

        journaled = []
        async with await Follower.oldest(self.bus) as follower, aclosing(follower.entries(outputs=True)) as entries:
            async for entry, announced in entries:
                assert [raw.data for raw in raw_inputs(entry) if raw.topic == VERDICTS] == []
                journaled += announced
        assert json.loads(msgspec.json.encode(journaled)) == outputs
