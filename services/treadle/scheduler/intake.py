"""Four input topics, read into one order.

Whatever was acknowledged on an earlier topic of `ORDER` before a request was sent must take effect before it. So each
round reads what has come, asks the bus where the topics end, and holds the requests back until the others are read
to there. The same question tells liveness up to when no heartbeat has been missed.
"""

from collections.abc import AsyncIterator, Collection
from typing import Final

import msgspec

from treadle.bus import Bus, Positions, Reader, Record, read_to
from treadle.errors import TreadleError
from treadle.scheduler.clock import Clock
from treadle_schemas.inputs import Unreadable
from treadle_schemas.journal import RawInput
from treadle_schemas.topics import CONFIG, HEARTBEATS, LABELS, REQUESTS

# Heartbeats come before labels, since a `drain` may follow a node's first heartbeat closely.
ORDER: Final = (CONFIG, HEARTBEATS, LABELS, REQUESTS)
COMMANDS: Final = (CONFIG, LABELS, REQUESTS)

PROBE_SECONDS: Final = 0.5
TROUBLE_SECONDS: Final = 2.0
"""A longer time between two probes means that this process or the bus stood still."""


class InputsExpired(TreadleError):
    """Inputs were deleted before any scheduler read them."""


class Batch(msgspec.Struct):
    records: list[Record]
    settled: bool
    """Nothing older waits to be read, so timers may fire and containers may be placed."""
    heard_until: float | None = None
    """With this batch, every heartbeat up to that time on the steady clock has been read."""


class Intake:
    def __init__(self, bus: Bus, clock: Clock) -> None:
        self._bus, self._clock = bus, clock
        self._first: Positions = {}
        self._reader: Reader | None = None
        self._ends: Positions = {}
        self._held: dict[str, list[Record]] = {}
        self._in_round = self._settled = False
        self._probed_at = self._heartbeats_at = float("-inf")
        self._backlog: Positions = {}
        self._stale: Positions = {}
        self._stale_before = 0.0

    async def resume(self, positions: Positions, accepted_gaps: Collection[str]) -> list[RawInput]:
        """Go on from the journal's positions. Returns a note, for the journal, of each gap that an operator accepts."""
        starts, self._ends = await self._bus.starts(*ORDER), await self._bus.ends(*ORDER)
        notes, refused = [], {}
        for (topic, number), start in starts.items():
            position = self._first[topic, number] = positions.get((topic, number), 0)
            if start <= position <= self._ends[topic, number]:
                continue
            self._first[topic, number] = start
            if topic == HEARTBEATS:
                continue
            if position < start:
                loss = f"{topic}: offsets {position} to {start - 1} expired before a scheduler read them"
            else:
                loss = f"{topic}: the topic was made anew, and what it held from offset {position} on is gone"
            if f"{topic}:{position}" not in accepted_gaps:
                refused[f"--accept-gap {topic}:{position}"] = loss
            notes.append(RawInput(topic, number, position, b"", Unreadable(code="not_found", message=loss)))
        if refused:
            losses, flags = "; ".join(refused.values()), " ".join(refused)
            raise InputsExpired(f"{losses}. To go on without those inputs, run `treadle scheduler {flags}`")
        return notes

    async def configuration(self) -> AsyncIterator[list[Record]]:
        """What waits on `config`. It comes first, as its `node_timeout` says which heartbeats are stale."""
        config = (CONFIG, 0)
        if self._first[config] < self._ends[config]:
            self._reader = await self._bus.reader({config: self._first[config]})
            async for records in read_to(self._reader, {config: self._ends[config]}):
                self._first |= self._reader.positions
                yield records
            await self.close()

    async def open(self, node_timeout: float) -> None:
        """Start to read, past the heartbeats that are older than `node_timeout`."""
        self._stale_before = self._clock.wall() - node_timeout
        for partition, offset in (await self._bus.positions_at(HEARTBEATS, self._stale_before)).items():
            # What came in the meantime is fresh, whatever time its sender wrote on it.
            self._stale[partition] = self._ends[partition]
            self._first[partition] = max(self._first[partition], min(offset, self._ends[partition]))
        self._reader = await self._bus.reader(self._first)

    async def close(self) -> None:
        if reader := self._reader:
            self._reader = None
            await reader.close()

    @property
    def positions(self) -> Positions:
        """Just past all that has been given out."""
        positions = self._reader.positions if self._reader else {}
        for records in self._held.values():
            positions.update(((record.topic, record.partition), record.offset) for record in reversed(records))
        return self._first | positions

    @property
    def lag(self) -> int:
        return sum(max(0, self._ends[partition] - offset) for partition, offset in self.positions.items())

    async def take(self, timeout: float, heartbeat_pause: float) -> Batch:
        """Wait up to `timeout` for inputs. Heartbeats end the wait only once in `heartbeat_pause`."""
        reader = self._reader
        assert reader
        if not self._in_round:
            now = self._clock.steady()
            timeout = min(timeout, self._probed_at + PROBE_SECONDS - now)
            if (pause := self._heartbeats_at + heartbeat_pause - now) > 0:
                self._hold(await reader.read(max(0, min(timeout, pause)), topics=COMMANDS))
            else:
                self._hold(await reader.read(max(0, timeout), topics=ORDER))
            if not self._held and not self._backlog and self._clock.steady() < self._probed_at + PROBE_SECONDS:
                return Batch([], settled=True)
            await self._probe()
        records: list[Record] = []
        for topic in ORDER[:-1]:
            ends = {partition: end for partition, end in self._ends.items() if partition[0] == topic}
            if topic not in self._held and not reader.reached(ends):
                self._hold(await reader.read(PROBE_SECONDS, topics=[topic]))
            records += self._held.pop(topic, [])
            if not reader.reached(ends):
                return Batch(records, settled=False)
        records += self._held.pop(REQUESTS, [])
        self._in_round = False
        if reader.reached(self._backlog):
            self._backlog = {}
        # After a slow round more may wait. But if all rounds are slow, every second one must place all the same.
        slow = self._clock.steady() - self._probed_at > TROUBLE_SECONDS
        self._settled = not self._backlog and not (slow and self._settled)
        return Batch(records, settled=self._settled, heard_until=self._probed_at)

    async def _probe(self) -> None:
        now = self._clock.steady()
        self._ends |= await self._bus.ends(*ORDER)
        if now - self._probed_at > TROUBLE_SECONDS and not self._backlog:
            # A `release` may wait there for a container whose time ran out meanwhile.
            self._backlog = dict(self._ends)
        self._probed_at, self._in_round = now, True

    def _hold(self, records: list[Record]) -> None:
        for record in records:
            if record.topic == HEARTBEATS and self._is_stale(record):
                continue
            self._held.setdefault(record.topic, []).append(record)
        if HEARTBEATS in self._held:
            self._heartbeats_at = self._clock.steady()

    def _is_stale(self, record: Record) -> bool:
        return record.time < self._stale_before and record.offset < self._stale[HEARTBEATS, record.partition]
