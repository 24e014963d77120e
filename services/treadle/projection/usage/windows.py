"""The roll-up itself. It is the same under Faust and without it: only the table of open windows differs."""

import asyncio
from collections.abc import MutableMapping
from contextlib import suppress
from itertools import islice
from typing import Final

import msgspec

from treadle.bus import Bus, BusDown, Message, Record, read_to
from treadle.core.values.quantities import MILLI, Invalid, amount
from treadle_schemas import limits, topics
from treadle_schemas.usage import FORMAT, Sums, Window
from treadle_schemas.values import Name, Quantity

WINDOW_SECONDS: Final = 300
PUBLISH_SECONDS: Final = 1.0
OPEN_A_TURN: Final = 2000
"""Open windows are published until so many containers are out. A small fleet is fresh, and a large one no flood."""
CONTAINERS_A_WINDOW: Final = 4000
"""A window must fit in one record of Faust's changelog."""
_CONTAINERS_A_RECORD: Final = 1000


class _Report(msgspec.Struct):
    node: Name
    usage: dict[str, dict[str, Quantity]] = {}


_REPORT: Final = msgspec.json.Decoder(_Report)


def roll_up(window: Window | None, report: _Report, record: Record) -> Window | None:
    """The node's open window once the heartbeat is counted, or None if it has been counted before."""
    if window is not None and record.offset <= window.offset:
        return None
    start = record.time // WINDOW_SECONDS * WINDOW_SECONDS
    containers = {}
    if window is not None and start <= window.start:  # A heartbeat that is late counts in the open window.
        start, containers = window.start, dict(window.containers)
    for id, used in report.usage.items():
        if len(id) <= 32 and (id in containers or len(containers) < CONTAINERS_A_WINDOW):
            with suppress(Invalid):
                containers[id] = _add(
                    containers.get(id) or Sums(), _measure("cpu", used) / MILLI, _measure("memory", used)
                )
    return Window(FORMAT, report.node, record.partition, start, start + WINDOW_SECONDS, record.offset, containers)


def _measure(name: str, used: dict[str, Quantity]) -> float:
    value = used.get(name, 0)
    if isinstance(value, str) or not 0 <= value <= limits.AMOUNT:
        return amount(name, value, name)
    # A measure is not rounded up as a request is, and a small one is no mistake.
    return value * MILLI if name == "cpu" else value


def _add(sums: Sums, cpu: float, memory: float) -> Sums:
    peaks = max(sums.cpu_peak, cpu), max(sums.memory_peak, memory)
    return Sums(sums.samples + 1, sums.cpu + cpu, peaks[0], sums.memory + memory, peaks[1])


class RollUp:
    """`table` has the open window of each node and partition, encoded."""

    def __init__(self, bus: Bus, table: MutableMapping[str, bytes]) -> None:
        self._bus = bus
        self._table = table
        self.unpublished: dict[str, None] = {}
        """Keys of the table, those that have waited longest first."""
        self._sending = asyncio.Lock()
        self._reading = asyncio.Lock()
        self._next_offsets: dict[int, int] = {}

    async def take_in_turn(self, record: Record) -> None:
        """For a reader that may pass records over, as Faust does when partitions move."""
        async with self._reading:
            await self._read_to(record.partition, record.offset)
            await self.take(record)
            self._next_offsets[record.partition] = max(self._next_offsets.get(record.partition, 0), record.offset + 1)

    async def catch_up(self, numbers: list[int]) -> None:
        """Reads these partitions to their ends, from the last heartbeat that was counted."""
        ends = await self._bus.ends(topics.HEARTBEATS)
        async with self._reading:
            for number in numbers:
                await self._read_to(number, ends[topics.HEARTBEATS, number])

    async def _read_to(self, number: int, end: int) -> None:
        start = self._next_offsets.get(number)
        if start is None:
            windows = [self._window(key) for key in list(self._table) if key.startswith(f"{number}/")]
            start = max((each.offset + 1 for each in windows if each), default=end)
        if start < end:
            partition = (topics.HEARTBEATS, number)
            first = (await self._bus.starts(topics.HEARTBEATS))[partition]
            reader = await self._bus.reader({partition: max(start, first)})
            try:
                async for records in read_to(reader, {partition: end}):
                    for record in records:
                        await self.take(record)
            finally:
                await reader.close()
            self._next_offsets[number] = end

    async def take(self, record: Record) -> None:
        """What is no heartbeat is passed over: the scheduler rejects it."""
        try:
            report = _REPORT.decode(record.value)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            return
        if not report.usage:
            return
        key = f"{record.partition}/{report.node}"
        old = self._window(key)
        if new := roll_up(old, report, record):
            # The table forgets a window only when its last version is safe on the bus.
            if old is not None and old.start != new.start:
                await self._publish([old])
            self._table[key] = msgspec.json.encode(new)
            self.unpublished[key] = None

    def _window(self, key: str) -> Window | None:
        return msgspec.json.decode(self._table[key], type=Window) if key in self._table else None

    async def keep_publishing(self) -> None:
        while True:
            await asyncio.sleep(PUBLISH_SECONDS)
            windows, size = [], 0
            while self.unpublished and size < OPEN_A_TURN:
                del self.unpublished[key := next(iter(self.unpublished))]
                if window := self._window(key):
                    windows.append(window)
                    size += len(window.containers)
            await self._publish(windows)

    async def _publish(self, windows: list[Window]) -> None:
        messages: list[Message] = []
        for window in windows:
            items = iter(window.containers.items())
            while part := dict(islice(items, _CONTAINERS_A_RECORD)):
                messages.append((window.node, msgspec.json.encode(msgspec.structs.replace(window, containers=part))))
        async with self._sending:  # A node's windows must stay in order.
            while messages:
                try:
                    await self._bus.send(topics.USAGE, messages)
                    return
                except BusDown:
                    await asyncio.sleep(PUBLISH_SECONDS)
