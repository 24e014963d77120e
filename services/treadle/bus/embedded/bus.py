"""Topics in a SQLite file. Each has one partition, and a row holds a whole batch of its records."""

import asyncio
import errno
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from treadle.bus.coalesce import Coalescer
from treadle.bus.embedded.bell import Bell
from treadle.bus.embedded.database import Database
from treadle.bus.interface import BusDown, BusError, Fenced, Message, Partition, PositionExpired, Positions, Record
from treadle.bus.prefetch import Feed, PrefetchingReader
from treadle.bus.rules import DEADLINE_SECONDS, HOUR, RETENTION_SECONDS, check_sizes
from treadle_schemas.topics import ALL, HEARTBEATS

# One machine's usage is rolled up as it comes, so its heartbeats need not wait a day for a worker.
_RETENTION_SECONDS: Final = RETENTION_SECONDS | {HEARTBEATS: HOUR}
_EXPIRE_EVERY_SECONDS: Final = 60
_LOOK_EVERY_SECONDS: Final = 1
_BATCH_BYTES: Final = 256 << 10

_APPEND: Final = """
INSERT INTO batches (topic, stop, time, size, records)
SELECT topics.id, topics.stop + column2, ?1, length(column3), column3
FROM (VALUES {rows}) JOIN topics ON topics.id = column1
WHERE ?2 IS NULL OR ?2 = (SELECT epoch FROM clusters WHERE name = ?3)
RETURNING topic, stop
"""

# The topic's bounds come with the batches, about a megabyte of them, so that both are of one instant.
_FETCH: Final = """
SELECT topics.start, topics.stop, batches.stop, time, records FROM topics LEFT JOIN batches ON batches.id IN (
    SELECT id FROM (
        SELECT id, sum(size) OVER (ORDER BY stop) - size AS before
        FROM (SELECT id, stop, size FROM batches WHERE topic = ?1 AND stop > ?2 ORDER BY stop LIMIT 500)
    ) WHERE before < 1000000
) WHERE topics.id = ?1
"""

_POSITION_AT: Final = """
SELECT max(start, coalesce((
    SELECT stop FROM batches WHERE topic = ?1 AND stop < coalesce(
        (SELECT stop FROM batches WHERE topic = ?1 AND time >= ?2 ORDER BY stop LIMIT 1), topics.stop + 1
    ) ORDER BY stop DESC LIMIT 1
), 0)), start FROM topics WHERE id = ?1
"""

_decode = msgspec.msgpack.Decoder(list[bytes]).decode


class EmbeddedBus:
    def __init__(self, path: Path, cluster: str) -> None:
        self.url = f"sqlite:{path}"
        self.cluster = cluster
        self._database = Database(path.resolve())
        self._bell: Bell | None = None
        self._ids: dict[str, int] = {}
        self._readers: set[PrefetchingReader] = set()
        self._sends = Coalescer(lambda topic, messages: self.append({topic: messages}, epoch=None))
        self._expired_at = time.monotonic()

    async def open(self) -> None:
        await self._database.close()
        try:
            await self._database.open()
            self._bell = self._bell or Bell(Path(f"{self._database.path}-readers"))
        except OSError as error:
            kind = BusDown if error.errno == errno.ENOSPC else BusError
            raise kind(f"{self._database.path}: cannot open the bus ({error.strerror})") from error
        names = [f"{self.cluster}.{topic}" for topic in ALL]
        while not set(names) <= (ids := dict(await self._database.read("SELECT name, id FROM topics"))).keys():
            await self._database.write(f"INSERT OR IGNORE INTO topics (name) VALUES {_marks(len(names), '(?)')}", names)
        self._ids = {topic: ids[name] for topic, name in zip(ALL, names, strict=True)}

    async def close(self) -> None:
        try:
            await self._sends.close()
            for reader in list(self._readers):
                await reader.close()
        finally:
            if self._bell:
                self._bell.close()
            await self._database.close()

    async def send(self, topic: str, messages: Sequence[Message]) -> Positions:
        return await self._sends.send(topic, messages)

    async def append(self, messages: Mapping[str, Sequence[Message]], epoch: int | None) -> Positions:
        """Append to all these topics in one transaction, unless the cluster has moved past `epoch`."""
        assert self._bell
        await self._expire()
        rows = [(self._ids[topic], *batch) for topic in messages for batch in _batches(messages[topic])]
        marks = ", ".join(f"(?{at}, ?{at + 1}, ?{at + 2})" for at in range(4, 4 + 3 * len(rows), 3))
        parameters = [time.time(), epoch, self.cluster, *(value for row in rows for value in row)]
        ends = dict(sorted(await self._database.write(_APPEND.format(rows=marks), parameters)))
        if not ends:
            raise Fenced("another scheduler has taken over")
        self._bell.ring(messages)
        return {(topic, 0): ends[self._ids[topic]] for topic in messages}

    async def _expire(self) -> None:
        if time.monotonic() - self._expired_at < _EXPIRE_EVERY_SECONDS:
            return
        self._expired_at = time.monotonic()
        for topic, seconds in _RETENTION_SECONDS.items():
            [(position, start)] = await self._database.read(_POSITION_AT, [self._ids[topic], time.time() - seconds])
            if position > start:
                await self._delete(topic, position)

    async def _delete(self, topic: str, before: int) -> None:
        sql = "UPDATE topics SET start = min(?2, stop) WHERE id = ?1 AND start < ?2"
        await self._database.write(sql, [self._ids[topic], before])

    async def partition_of(self, topic: str, key: str) -> Partition:
        return (topic, 0)

    async def starts(self, *topics: str) -> Positions:
        return await self._bounds("start", topics, None)

    async def ends(self, *topics: str, timeout: float | None = None) -> Positions:
        return await self._bounds("stop", topics, timeout)

    async def _bounds(self, column: str, topics: Sequence[str], timeout: float | None) -> Positions:
        sql = f"SELECT id, {column} FROM topics WHERE id IN ({_marks(len(topics), '?')})"
        try:
            async with asyncio.timeout(timeout or DEADLINE_SECONDS):
                bounds = dict(await self._database.read(sql, [self._ids[topic] for topic in topics]))
        except TimeoutError:
            raise BusDown(f"{self._database.path}: the disk does not answer") from None
        return {(topic, 0): bounds[self._ids[topic]] for topic in topics}

    async def positions_at(self, topic: str, time: float) -> Positions:
        [(position, _)] = await self._database.read(_POSITION_AT, [self._ids[topic], time])
        return {(topic, 0): position}

    async def reader(self, positions: Mapping[Partition, int]) -> PrefetchingReader:
        for (topic, number), position in positions.items():
            if number != 0:
                raise PositionExpired((topic, number), position, 0, 0)
        return PrefetchingReader(positions, self._feed, self._readers)

    async def _feed(self, topic: str, positions: Positions) -> Feed:
        assert self._bell
        position = positions[topic, 0]
        with self._bell.listening(topic) as rung:
            while True:
                rung.clear()
                with suppress(BusDown):
                    records, end = await self._fetch(topic, position)
                    if records:
                        position += len(records)
                        yield records, {(topic, 0): position}
                    if position < end:
                        continue
                timer = asyncio.get_running_loop().call_later(_LOOK_EVERY_SECONDS, rung.set)
                await rung.wait()
                timer.cancel()

    async def _fetch(self, topic: str, position: int) -> tuple[list[Record], int]:
        """Some records from `position` on, and the topic's end."""
        rows = await self._database.read(_FETCH, [self._ids[topic], position])
        start, end = rows[0][:2]
        if not start <= position <= end:
            raise PositionExpired((topic, 0), position, start, end)
        records: list[Record] = []
        if position < end:
            for stop, sent_at, batch in sorted(row[2:] for row in rows):
                first = position + len(records)
                try:
                    values = _decode(batch)[first - stop :]
                    offsets = zip(range(first, stop), values, strict=True)
                    records += [Record(topic, 0, offset, sent_at, value) for offset, value in offsets]
                except (TypeError, ValueError, msgspec.DecodeError):
                    raise BusError(f"{self._database.path}: {topic} is damaged at offset {first}") from None
        return records, end

    async def fence(self) -> "EmbeddedWriter":
        sql = "INSERT INTO clusters VALUES (?, 1) ON CONFLICT DO UPDATE SET epoch = epoch + 1 RETURNING epoch"
        [(epoch,)] = await self._database.write(sql, [self.cluster])
        return EmbeddedWriter(self, epoch)

    async def trim(self, before: Mapping[Partition, int]) -> None:
        for (topic, _), position in before.items():
            await self._delete(topic, position)
        await self._database.shrink()

    async def check_retention(self) -> None:
        """Nothing can be set wrong: the file has no settings."""


class EmbeddedWriter:
    def __init__(self, bus: EmbeddedBus, epoch: int) -> None:
        self._bus = bus
        self._epoch: int | None = epoch

    async def commit(self, messages: Mapping[str, Sequence[Message]]) -> Positions:
        if self._epoch is None:
            raise Fenced("this writer is closed, or an earlier commit failed")
        check_sizes(messages)
        if not (messages := {topic: batch for topic, batch in messages.items() if batch}):
            return {}
        epoch, self._epoch = self._epoch, None  # Only success gives it back.
        try:
            ends = await self._bus.append(messages, epoch)
        except (BusDown, BusError) as error:
            raise Fenced(str(error)) from error
        self._epoch = epoch
        return ends

    async def close(self) -> None:
        self._epoch = None


def _batches(messages: Sequence[Message]) -> Iterator[tuple[int, bytes]]:
    """Encoded batches, each with the number of records up to its end."""
    values: list[bytes] = []
    size = 0
    for count, (_, value) in enumerate(messages, 1):
        values.append(value)
        size += len(value) + 16
        if size >= _BATCH_BYTES or count == len(messages):
            yield count, msgspec.msgpack.encode(values)
            values, size = [], 0


def _marks(count: int, mark: str) -> str:
    return ", ".join([mark] * count)
