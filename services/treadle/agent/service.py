"""The agent: it describes its node in heartbeats, and with `run` it runs what is placed there."""

import asyncio
import fcntl
import hashlib
import logging
import os
import socket
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Final

import msgspec

from treadle.agent import cgroups, state
from treadle.agent.book import Book
from treadle.agent.folder import Folder, file_name
from treadle.agent.link import inherited_env
from treadle.agent.machine import discover
from treadle.agent.protocol import Setup
from treadle.agent.running import Running
from treadle.agent.scripts import Check, ScriptFailed, labels_from, run_script
from treadle.agent.shipping import Shipping
from treadle.bus import Bus, BusDown
from treadle.core.decide import decide
from treadle.core.state import State
from treadle.core.values.quantities import Invalid, amounts, in_words, outward
from treadle.errors import TreadleError
from treadle.home import home
from treadle_schemas import limits, topics
from treadle_schemas.decode import decode
from treadle_schemas.inputs import Heartbeat, Received
from treadle_schemas.outputs import Rejected
from treadle_schemas.values import Quantity

log = logging.getLogger(__name__)

_USAGE_SECONDS: Final = 5.0
_SAVE_SECONDS: Final = 1.0
_PAUSE_SECONDS_A_CONTAINER: Final = 50e-6


class Options(msgspec.Struct, kw_only=True):
    """The flags of `treadle agent`. Durations are in seconds."""

    node: str = msgspec.field(default_factory=socket.gethostname)
    rack: str = "default"
    address: str = msgspec.field(default_factory=socket.gethostname)
    resources: dict[str, Quantity] = {}
    labels: dict[str, str] = {}
    label_script: Path | None = None
    health_script: Path | None = None
    script_interval: float = 5.0
    script_timeout: float = 10.0
    heartbeat: float = 1.0
    run: bool = False
    cgroup: Path | None = None
    log_limit_bytes: int = 128 << 20
    log_bytes_per_second: int = 1 << 20
    kill_on_exit: bool = False


async def serve(bus: Bus, options: Options, ready: asyncio.Event | None = None) -> None:
    """Until cancelled. `ready` is set once the node can take work."""
    folder = node_folder(bus.url, bus.cluster, options.node)
    with _locked(folder, options.node):
        await Agent(bus, options, folder).run(ready or asyncio.Event())


def node_folder(url: str, cluster: str, node: str) -> Folder:
    # A Kafka cluster stays the same when its list of brokers changes.
    bus = "kafka" if url.startswith("kafka://") else hashlib.sha256(url.encode()).hexdigest()[:8]
    name = file_name(node)
    name = name if len(name) < 200 else hashlib.sha256(node.encode()).hexdigest()
    return Folder(home() / "agents" / f"{cluster}-{bus}" / name)


@contextmanager
def _locked(folder: Folder, node: str) -> Iterator[None]:
    folder.create()
    with open(folder.path / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fix = "stop that agent or `treadle dev`, or give this one another --cluster or --node"
            raise TreadleError(f'an agent for the node "{node}" is running already; {fix}') from None
        yield


class Agent:
    def __init__(self, bus: Bus, options: Options, folder: Folder) -> None:
        self._bus, self._options, self._folder = bus, options, folder
        self._machine = discover()
        try:
            self._amounts = amounts({**self._machine.resources, **options.resources})
        except Invalid as error:
            raise TreadleError(str(error)) from None
        self._resources = {name: outward(name, exact) for name, exact in self._amounts}
        self._saved = state.load(folder)
        self._stored = b""
        self._healthy = True
        self._changed, self._registered = asyncio.Event(), asyncio.Event()
        self._usage_due = 0.0
        self._running = self._prepare_to_run() if options.run else None
        _check(self._heartbeat())

    def _prepare_to_run(self) -> Running:
        options, saved = self._options, self._saved
        # CUDA numbers the fastest device first, unless it is told to number them as the agent does.
        env = inherited_env() | ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if self._machine.devices else {})
        setup = Setup(env, os.getcwd(), options.log_limit_bytes, _usable_cgroup(options.cgroup))
        book = Book(saved, self._resources, self._machine.devices)
        shipping = Shipping(self._folder, options.node, saved.shipments, options.log_bytes_per_second)
        return Running(options.node, self._folder, book, shipping, setup, self._changed.set)

    async def run(self, ready: asyncio.Event) -> None:
        offer = ", ".join(in_words(name, exact) for name, exact in self._amounts)
        log.info("%s offers %s, and runs %s", self._options.node, offer, "commands" if self._running else "nothing")
        self._save()  # The scheduler must not learn a `boot` that a restart would forget.
        parts = [self._beat(), self._keep_saving(), self._work(ready)]
        if self._running:
            parts += [self._running.hear_keeper(), self._running.ship(self._bus)]
        try:
            await together(*parts)
        finally:
            if self._running:
                await self._running.close(kill=self._options.kill_on_exit)
            self._save()

    async def _work(self, ready: asyncio.Event) -> None:
        async def announce(running: Running | None) -> None:
            if running:
                await running.caught_up.wait()
            ready.set()

        await self._registered.wait()
        await together(announce(self._running), *([self._running.follow(self._bus)] if self._running else []))

    # Heartbeats

    async def _beat(self) -> None:
        if self._running:
            await self._running.prepare(self._bus)
        # A node must not take work before its scripts have had their say.
        scripts = [(self._options.label_script, self._check_labels), (self._options.health_script, self._check_health)]
        checks = [Check(script, check) for script, check in scripts if script]
        await asyncio.gather(*(check.once() for check in checks))
        await together(self._send_heartbeats(), *(check.every(self._options.script_interval) for check in checks))

    async def _send_heartbeats(self) -> None:
        down = False
        while True:
            self._changed.clear()
            try:
                await self._bus.send(topics.HEARTBEATS, [(self._options.node, self._heartbeat())])
            except BusDown as error:
                if not down:
                    log.warning("%s; containers run on, and are reported when it is back", error)
                down = True
                await asyncio.sleep(self._options.heartbeat)
                continue
            if down:
                log.info("the bus is back")
            down = False
            self._registered.set()
            # A heartbeat lists every container, so a node with many reports their exits in larger batches.
            await asyncio.sleep(len(self._saved.containers) * _PAUSE_SECONDS_A_CONTAINER)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._options.heartbeat):
                    await self._changed.wait()

    def _heartbeat(self) -> bytes:
        options = self._options
        scripted = self._saved.script_labels if options.label_script else {}
        beat = Heartbeat(
            node=options.node,
            rack=options.rack,
            address=options.address,
            resources={**self._resources},
            labels={**self._machine.labels, **options.labels, **scripted},
            healthy=self._healthy,
            boot=self._saved.boot,
            runs=options.run,
        )
        if self._running:
            beat.seen = self._saved.seen
            beat.running, beat.exited = self._running.book.report()
            if self._running.usage and time.monotonic() >= self._usage_due:
                beat.usage, self._usage_due = self._running.usage, time.monotonic() + _USAGE_SECONDS
        data = msgspec.json.encode(beat)
        if len(data) > limits.LARGE_RECORD_BYTES:
            data = msgspec.json.encode(msgspec.structs.replace(beat, usage={}))
        return data

    # Scripts

    async def _check_labels(self, script: Path) -> None:
        try:
            labels = await labels_from(script, self._options.script_timeout)
            if len({**self._machine.labels, **self._options.labels, **labels}) > limits.LABELS_ON_A_NODE:
                raise ScriptFailed(f"a node has at most {limits.LABELS_ON_A_NODE} labels")
        except ScriptFailed as error:
            raise ScriptFailed(f"{error}; the last labels stay") from None
        if labels != self._saved.script_labels:
            self._saved.script_labels = labels
            self._changed.set()

    async def _check_health(self, script: Path) -> None:
        before = self._healthy
        try:
            await run_script(script, self._options.script_timeout)
            self._healthy = True
        except ScriptFailed as error:
            self._healthy = False
            raise ScriptFailed(f"{error}; the node takes nothing new") from None
        finally:
            if self._healthy != before:
                self._changed.set()

    # State

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            self._save()

    def _save(self) -> None:
        if (data := msgspec.json.encode(self._saved)) != self._stored:
            self._stored = data
            try:
                state.save(self._folder, data)
            except OSError as error:
                log.warning("cannot write %s: %s", self._folder.state, error.strerror)


def _check(heartbeat: bytes) -> None:
    """Nothing answers a heartbeat, so the agent asks a core of its own what the scheduler would say."""
    received = Received(topics.HEARTBEATS, 0, 0, decode(topics.HEARTBEATS, heartbeat))
    for output in decide(State(), [received], 0).outputs:
        if isinstance(output, Rejected):
            raise TreadleError(output.message)


def _usable_cgroup(named: Path | None) -> str | None:
    if group := named or cgroups.delegated():
        try:
            cgroups.enable_memory(group)
            log.info("memory is limited by cgroups under %s", group)
            return str(group)
        except OSError as error:
            if named:
                raise TreadleError(f"--cgroup: {group} is not a delegated cgroup v2: {error.strerror}") from None
    log.info("memory is limited by watching usage, as no cgroup v2 is delegated to this agent")
    return None


async def together(*parts: Coroutine[Any, Any, object]) -> None:
    """Run until all have ended or one fails, whose error is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            for part in parts:
                group.create_task(part)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
