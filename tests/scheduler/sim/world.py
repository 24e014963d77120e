"""Real schedulers, scripted nodes and a bus in memory, with a handle on everything that can go wrong."""

import asyncio
import json
import random
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

from tests.scheduler.sim.loop import Machine, Process, VirtualClock, later, now
from tests.scheduler.sim.memory_bus import Broker, Link, MemoryBus
from treadle.bus import BusDown
from treadle.journal import take_snapshot
from treadle.scheduler.service import Scheduler
from treadle_schemas.inputs import TOPIC_OF

HEARTBEAT_SECONDS = 1.0
NODE_TIMEOUT = 4


@contextmanager
def in_miniature():
    """Sizes so small that a few requests make entries of several parts, several slices, and snapshots."""
    sizes = {
        "journal.records.PIECE_BYTES": 1500,
        "scheduler.snapshotting.LEAST_JOURNAL_BYTES": 2000,
        "scheduler.snapshotting.CHECK_SECONDS": 1.5,
        "scheduler.leader.FIRST_SLICE": 2,
        "scheduler.leader.LARGEST_SLICE": 4,
    }
    with ExitStack() as stack:
        for name, value in sizes.items():
            stack.enter_context(patch(f"treadle.{name}", value))
        stack.enter_context(patch("gc.collect", int))  # It would take most of the time.
        yield


class FaultyLink(Link):
    def __init__(self, world, machine, process):
        self._world, self._process = world, process
        self.wall = machine.wall
        self.cut_until = 0
        self.lags = {}

    @property
    def dead(self):
        return self._process.dead

    def delay(self):
        rng = self._world.rng
        return rng.uniform(0.001, 0.01) + (rng.uniform(0, 1.5) if rng.random() < self._world.slowness else 0)

    def lag(self, topic):
        return max(0, self.lags.get(topic, 0) - now())

    def blocked_for(self):
        return max(0, self.cut_until - now())

    def loses(self):
        return self._world.rng.random() < self._world.loss


class Host:
    """A machine that runs a scheduler."""

    def __init__(self, world, name, **options):
        self.world, self.name, self.machine = world, name, Machine()
        self.start(**options)

    def start(self, **options):
        self.process = Process()
        self.link = FaultyLink(self.world, self.machine, self.process)
        self.scheduler = Scheduler(
            MemoryBus(self.world.broker, self.link),
            name=self.name,
            clock=VirtualClock(self.machine),
            write_snapshot=take_snapshot,
            **options,
        )
        self.task = self.process.start(self.scheduler.run())
        self.world.tasks.append((self.process, self.task))

    @property
    def running(self):
        return not self.process.dead and not self.task.done() and not self.task.cancelling()

    @property
    def leads(self):
        return self.running and self.scheduler.leading.is_set()

    def kill(self, restart_after=None):
        self._stop(self.process.kill, restart_after)

    def shut_down(self, restart_after=None):
        self._stop(self.task.cancel, restart_after)

    def _stop(self, how, restart_after):
        if self.running:
            how()
            if restart_after is not None:
                later(restart_after, lambda: self.world.ended or self.start())


class Node:
    """Does as an agent does. Its containers only pretend to run, for as long as the world's `runtimes` say."""

    def __init__(self, world, name, **description):
        self.world, self.name, self.description = world, name, description
        self.boot = self.seen = self._read = 0
        self.running, self.exited = {}, {}
        self.silent_until = 0
        self.was_silent = False
        world.spawn(self._live())

    def fall_silent(self, seconds, reboot=False):
        self.silent_until, self.was_silent = now() + seconds, True
        if reboot:
            self.boot += 1
            self.running, self.exited = {}, {}

    async def _live(self):
        world = self.world
        while True:
            # A node finds its way back to the bus a little later than the scheduler does.
            late = 0.3 if world.broker.down_until else 0
            while (wait := max(self.silent_until, world.broker.down_until + late) - now()) > 0:
                await asyncio.sleep(wait)
            self._work()
            exited = [{"container": container, "exit_code": code} for container, code in self.exited.items()]
            state = {"boot": self.boot, "seen": self.seen, "running": list(self.running), "exited": exited}
            beat = json.dumps({"type": "heartbeat", "node": self.name, **self.description, **state}).encode()
            with suppress(BusDown):
                world.broker.append({"heartbeats": [(self.name, beat)] * world.copies()}, world.machine.wall())
            await asyncio.sleep(HEARTBEAT_SECONDS * world.rng.uniform(0.5, 1))

    def _work(self):
        records = self.world.broker.logs[self.world.broker.partition_of("allocations", self.name)].records
        for record in records[self._read :]:
            if (output := json.loads(record.value))["node"] != self.name:
                continue
            container, self.seen = output["container"], output["seq"]
            if output["type"] == "allocated":
                self.running[container] = now() + self.world.runtimes.get(output["request"], float("inf"))
            elif output["type"] == "released":
                self.running.pop(container, None)
                self.exited.pop(container, None)
            elif self.running.pop(container, None):
                self.exited[container] = 143
        self._read = len(records)
        for container in [container for container, end in self.running.items() if end <= now()]:
            del self.running[container]
            self.exited[container] = int(self.world.rng.random() < self.world.failures)


class World:
    def __init__(self, seed=0):
        self.rng = random.Random(seed)
        self.broker, self.machine = Broker(), Machine()
        self.hosts, self.nodes, self.tasks = [], {}, []
        self.runtimes = {}
        """By request id."""
        self.loss = self.slowness = self.repeats = self.failures = 0.0
        self.ended = self.snapshots_damaged = False
        self.bus = MemoryBus(self.broker, FaultyLink(self, self.machine, Process()))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self.ended = True
        for process, _ in self.tasks:
            process.kill()
        await asyncio.gather(*(task for _, task in self.tasks), return_exceptions=True)

    def spawn(self, coroutine):
        process = Process()
        self.tasks.append((process, task := process.start(coroutine)))
        return task

    def add_scheduler(self, **options):
        self.hosts.append(Host(self, f"s{len(self.hosts)}", **options))
        return self.hosts[-1]

    def add_node(self, name, rack="r1", labels=None, **resources):
        self.nodes[name] = Node(self, name, rack=rack, labels=labels or {}, resources=resources)
        return self.nodes[name]

    def leader(self):
        return next((host for host in self.hosts if host.leads), None)

    def copies(self):
        return 1 + (self.rng.random() < self.repeats)

    async def send(self, *inputs):
        """Send each until it is acknowledged, as a careful client does."""
        for message in inputs:
            while True:
                with suppress(BusDown):
                    await self.bus.send(
                        TOPIC_OF[message["type"]], [(None, json.dumps(message).encode())] * self.copies()
                    )
                    break
                await asyncio.sleep(0.2)

    def outputs(self, kind=None):
        records = self.broker.records("allocations") + self.broker.records("outcomes")
        outputs = sorted((json.loads(record.value) for record in records), key=lambda output: output["seq"])
        return [output for output in outputs if kind in (None, output["type"])]

    async def until(self, condition, within=30, every=0.05, what=None):
        deadline = now() + within
        while not (value := condition()):
            self.raise_failures()
            assert now() < deadline, f"waited {within} s for {what() if what else condition}"
            await asyncio.sleep(every)
        return value

    def raise_failures(self):
        for process, task in self.tasks:
            if task.done() and not task.cancelled() and not process.dead:
                task.result()
