"""The audit store, for its readers and its service. Whoever needs it current and finds no writer becomes the writer."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Final

import msgspec

from treadle.bus import Bus, BusDown, Positions
from treadle.core.state import State
from treadle.errors import Unreachable
from treadle.projection import accounting, explanations, history, listings
from treadle.projection.database import LOCK_POLL_SECONDS, Database, store_path
from treadle.projection.events import Event, Filter
from treadle.projection.listings import Among
from treadle.projection.moments import moment
from treadle.projection.rows import to_json
from treadle.projection.writer import Writer, read_progress
from treadle.views import ContainerRow, RequestRow
from treadle_schemas import topics

log = logging.getLogger(__package__)

POLL_SECONDS: Final = 0.1
PATIENCE_SECONDS = 60.0
"""How long a reader waits for a writer that commits nothing."""


class QueueSeries(msgspec.Struct):
    """A queue's use, in cores, bytes and devices, and its waiting requests, at each of the `times`."""

    queue: str
    times: list[float]
    cpu: list[float]
    memory: list[int]
    gpu: list[float]
    waiting: list[int]


class Store:
    """Any number of tasks may share it. Reads show what the store holds: call `catch_up` first."""

    def __init__(self, bus: Bus, database: Database) -> None:
        self._bus, self._database = bus, database
        self._writer: Writer | None = None
        self._turn = asyncio.Lock()

    @property
    def path(self) -> Path:
        return self._database.path

    async def catch_up(self, rebuild: bool = False) -> None:
        """Returns once the store has all that was on the bus at this call. It may `rebuild` it from nothing."""
        ends = await self._ends()
        clock = asyncio.get_running_loop().time
        async with self._turn:
            seen, deadline = None, 0.0
            while not self._database.try_lock():
                if rebuild:
                    raise Unreachable(f"{self.path}: another process is writing the audit store; stop it first")
                progress = await read_progress(self._database)
                if progress.covers(ends):
                    return
                if progress != seen:
                    seen, deadline = progress, clock() + PATIENCE_SECONDS
                elif clock() > deadline:
                    raise Unreachable(f"{self.path}: its writer has stood still for a minute; see `treadle projection`")
                await asyncio.sleep(LOCK_POLL_SECONDS)
            try:
                await self._write(ends, rebuild)
            finally:
                self._database.unlock()

    async def keep_up(self, ready: asyncio.Event | None = None) -> None:
        """Writes until cancelled. While another process does, this one stands by."""
        async with self._turn:
            if not self._database.try_lock():
                log.info("another process is writing %s; standing by", self.path)
                while not self._database.try_lock():
                    if ready is not None:
                        ready.set()
                    await asyncio.sleep(POLL_SECONDS)
            try:
                log.info("keeping %s", self.path)
                await self._keep_writing(ready or asyncio.Event())
            finally:
                self._database.unlock()

    async def _keep_writing(self, ready: asyncio.Event) -> None:
        written, down = None, False
        while True:
            try:
                if (ends := await self._ends()) != written:
                    await self._write(ends)
                written, down = ends, False
                ready.set()
            except BusDown as error:
                if not down:
                    log.warning("%s; waiting for it", error)
                down = True
            await asyncio.sleep(POLL_SECONDS)

    async def _ends(self) -> Positions:
        return await self._bus.ends(topics.JOURNAL, topics.USAGE)

    async def _write(self, ends: Positions, rebuild: bool = False) -> None:
        progress = await read_progress(self._database)
        if self._writer is None or self._writer.progress != progress:
            await self._drop_writer()
            self._writer = Writer(self._bus, self._database, progress)
        try:
            if rebuild:
                await self._writer.rebuild("rebuilding")
            await self._writer.catch_up(ends)
        except BaseException:
            await self._drop_writer()
            raise

    async def _drop_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            await writer.close()

    async def close(self) -> None:
        try:
            await self._drop_writer()
        finally:
            await self._database.close()

    async def last_step(self) -> int:
        return (await moment(self._database, None)).step

    async def since_ms(self) -> int | None:
        """The earliest time of which it knows."""
        [(time_ms,)] = await self._database.read("SELECT min(time_ms) FROM entries")
        return None if time_ms is None else int(time_ms)

    async def state(self, at_ms: int | None = None, nodes: Iterable[str] | bool = ()) -> State:
        """A partial state of the caller's own, with the containers of these `nodes`, or of all."""
        past = await (await moment(self._database, at_ms)).past(self._database)
        known = past.state.nodes.by_name
        names = (known if nodes else ()) if isinstance(nodes, bool) else nodes
        await past.fetch_on([known[name] for name in names if name in known])
        return past.state

    async def history(
        self, wanted: Filter, before: int | None = None, after: int | None = None, limit: int = 50
    ) -> list[Event]:
        """Oldest first: the first events after the step `after` if that is given, else the last before `before`."""
        return await history.page(self._database, wanted, before, after, limit)

    async def why(
        self, app: str, id: str | None = None, at_ms: int | None = None, container: str | None = None
    ) -> list[explanations.Explanation]:
        """Raises `Refused` if there was no such request."""
        return await explanations.explain(self._database, await moment(self._database, at_ms), app, id, container)

    async def requests(self, among: Among, at_ms: int | None = None, limit: int | None = 100) -> list[RequestRow]:
        """The newest, oldest first."""
        return (await listings.requests(self._database, await moment(self._database, at_ms), among, limit))[0]

    async def containers(self, among: Among, at_ms: int | None = None, limit: int | None = 100) -> list[ContainerRow]:
        """The newest, oldest first."""
        return await listings.containers(self._database, await moment(self._database, at_ms), among, limit)

    async def accounting(
        self, by: Sequence[str], from_ms: int | None = None, to_ms: int | None = None
    ) -> list[accounting.Account]:
        until = await moment(self._database, None)
        if to_ms is not None and to_ms < until.time_ms:  # What runs is not charged for the future.
            until = await moment(self._database, to_ms)
        return await accounting.accounts(self._database, by, from_ms, until)

    async def queue_use(self, from_ms: int, to_ms: int, points: int = 120) -> list[QueueSeries]:
        """For each queue that had work by then. The store has a queue's use once in five seconds."""
        times = [from_ms + (to_ms - from_ms) * point // max(1, points - 1) for point in range(points)]
        rows = await self._database.read(_QUEUE_USE, (to_json(times),))
        seconds, series = [time_ms / 1000 for time_ms in times], []
        for start in range(0, len(rows), points):
            queues, cpu, memory, gpu, waiting = map(list, zip(*rows[start : start + points], strict=True))
            series.append(QueueSeries(queues[0], seconds, cpu, memory, gpu, waiting))
        return series


# The recursion steps from one queue's name to the next without reading their rows.
_QUEUE_USE: Final = """
WITH RECURSIVE queues (name) AS (
    SELECT min(queue) FROM queue_use
    UNION ALL SELECT (SELECT min(queue) FROM queue_use WHERE queue > name) FROM queues WHERE name NOT NULL
)
SELECT name, coalesce(cpu, 0), coalesce(memory, 0), coalesce(gpu, 0), coalesce(waiting, 0)
FROM queues CROSS JOIN json_each(?) t LEFT JOIN queue_use ON queue = name
    AND time_ms = (SELECT max(time_ms) FROM queue_use WHERE queue = name AND time_ms <= t.value)
WHERE name NOT NULL ORDER BY name, t.key
"""


@asynccontextmanager
async def open_store(bus: Bus, path: Path | None = None) -> AsyncIterator[Store]:
    """The store of this bus and cluster, in the data folder. It is made if it is missing."""
    database = Database(path or store_path(bus))
    store = Store(bus, database)
    try:
        await database.open()
        yield store
    finally:
        await store.close()


async def project(bus: Bus, ready: asyncio.Event | None = None) -> None:
    """Keeps the store current until cancelled. `ready` is set once it has caught up, or stands by."""
    async with open_store(bus) as store:
        await store.keep_up(ready)
