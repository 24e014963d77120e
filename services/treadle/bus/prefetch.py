"""The reader of both buses.

Each topic has its own feed and its own task, which fetches a little ahead. So a backlog on one topic delays no other,
a topic that is not asked for stops after one fetch, and `read` can be cancelled without losing a record.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import TypeAlias

from treadle.bus.interface import Partition, Positions, Record

Feed: TypeAlias = AsyncGenerator[tuple[list[Record], Positions], None]
"""Yields records of one topic and the positions after them, whenever those move. It waits out an outage."""

_AHEAD_RECORDS = 10_000
_AHEAD_BYTES = 8 << 20


class _Topic:
    def __init__(self, feed: Feed, arrived: Callable[["_Topic"], None]) -> None:
        self._fetched: deque[tuple[list[Record], Positions, int]] = deque()
        self._records = self._bytes = 0
        self._taken = asyncio.Event()
        self.wanted = True
        self.task = asyncio.create_task(self._fetch(feed, arrived))
        self.task.add_done_callback(lambda _: arrived(self))

    async def _fetch(self, feed: Feed, arrived: Callable[["_Topic"], None]) -> None:
        async with aclosing(feed):
            async for records, after in feed:
                size = sum([len(record.value) for record in records])
                if not records and self._fetched:  # Markers alone must not pile up while nobody reads.
                    self._fetched[-1][1].update(after)
                else:
                    self._fetched.append((records, after, size))
                self._records += len(records)
                self._bytes += size
                arrived(self)
                while self._records >= (_AHEAD_RECORDS if self.wanted else 1) or self._bytes >= _AHEAD_BYTES:
                    self._taken.clear()
                    await self._taken.wait()

    def ready(self) -> bool:
        return bool(self._fetched) or self.task.done()

    def raise_failure(self) -> None:
        """What was fetched before a failure is still delivered first."""
        if self.task.done() and not self._fetched:
            raise (not self.task.cancelled() and self.task.exception()) or RuntimeError("the reader is closed")

    def take(self, limit: int, positions: Positions) -> list[Record]:
        taken: list[Record] = []
        while self._fetched and (room := limit - len(taken)):
            records, after, size = self._fetched[0]
            if len(records) <= room:
                self._fetched.popleft()
                self._bytes -= size
                positions.update(after)
                taken += records
            else:
                taken += records[:room]
                positions.update({(record.topic, record.partition): record.offset + 1 for record in records[:room]})
                del records[:room]
        self._records -= len(taken)
        self._taken.set()
        return taken


class PrefetchingReader:
    """A `Reader`. It is in `readers` for as long as it is open."""

    def __init__(
        self,
        positions: Mapping[Partition, int],
        feed: Callable[[str, Positions], Feed],
        readers: set["PrefetchingReader"],
    ) -> None:
        self._positions = dict(positions)
        by_topic: dict[str, Positions] = {}
        for partition, position in positions.items():
            by_topic.setdefault(partition[0], {})[partition] = position
        self._topics = {name: _Topic(feed(name, start), self._arrived) for name, start in by_topic.items()}
        self._wake = asyncio.Event()
        self._readers = readers
        readers.add(self)

    @property
    def positions(self) -> Positions:
        return dict(self._positions)

    def reached(self, ends: Mapping[Partition, int]) -> bool:
        return all(self._positions.get(partition, end) >= end for partition, end in ends.items())

    async def read(self, timeout: float, limit: int = 5000, topics: Iterable[str] | None = None) -> list[Record]:
        names = self._topics if topics is None else topics
        wanted = [self._topics[name] for name in names if name in self._topics]
        for topic in self._topics.values():
            topic.wanted = topic in wanted
        if timeout <= 0 or any(topic.ready() for topic in wanted):
            await asyncio.sleep(0)  # A caller that always finds records must still let the feeds run.
        else:
            self._wake.clear()
            timer = asyncio.get_running_loop().call_later(timeout, self._wake.set)
            try:
                await self._wake.wait()
            finally:
                timer.cancel()
        for topic in wanted:
            topic.raise_failure()
        records: list[Record] = []
        for topic in wanted:
            records += topic.take(limit, self._positions)
        return records

    def _arrived(self, topic: _Topic) -> None:
        if topic.wanted:
            self._wake.set()

    async def close(self) -> None:
        tasks = [topic.task for topic in self._topics.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._readers.discard(self)
