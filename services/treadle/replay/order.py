"""Making lines on several topics take effect in the order in which they are sent.

The scheduler takes whatever was acknowledged on another topic before a request, so it is enough to send one topic at a
time. Beyond that it promises nothing: a `drain` may overtake requests that wait. So before such a line we wait
until the journal shows that they were taken. That needs a running scheduler, and the right to read its journal.
"""

from contextlib import suppress
from typing import Final

from treadle.bus import Bus, BusError, Positions, Reader
from treadle_schemas import topics
from treadle_schemas.journal import Part

# What each topic must not overtake. The journal leaves out heartbeats that change nothing, so it cannot vouch for them.
_BEHIND: Final = {
    topics.CONFIG: (topics.LABELS, topics.REQUESTS),
    topics.HEARTBEATS: (topics.LABELS, topics.REQUESTS),
    topics.LABELS: (topics.CONFIG, topics.REQUESTS),
    topics.REQUESTS: (),
}


class Order:
    def __init__(self, bus: Bus, journal: Positions | None) -> None:
        self._bus = bus
        self._journal = journal
        self._reader: Reader | None = None
        self._parts: list[Part] = []
        self._sent: Positions = {}
        self._taken: Positions = {}

    @classmethod
    async def begin(cls, bus: Bus) -> "Order":
        try:
            return cls(bus, await bus.ends(topics.JOURNAL))
        except BusError:
            return cls(bus, None)

    def sent(self, ends: Positions) -> None:
        self._sent |= ends

    async def before(self, topic: str) -> None:
        """Wait until a line may be sent to this topic."""
        if self._journal and self._too_early(topic):
            with suppress(BusError):
                await self._follow(self._journal, topic)
            if self._too_early(topic):
                self._journal = None

    def _too_early(self, topic: str) -> bool:
        return any(self._taken.get((other, 0), 0) < self._sent.get((other, 0), 0) for other in _BEHIND[topic])

    async def _follow(self, journal: Positions, topic: str) -> None:
        # These bring in the whole core, and most files never get here.
        from treadle.journal.entries import from_parts
        from treadle.journal.lease import LEASE_SECONDS, current_leader
        from treadle.journal.records import to_positions, unpack

        if self._reader is None:
            if not await current_leader(self._bus):
                return
            self._reader = await self._bus.reader(journal)
        while self._too_early(topic):
            records = await self._reader.read(LEASE_SECONDS)
            if not records and not await current_leader(self._bus):
                return
            for record in records:
                part = unpack(record, Part)
                self._parts = [*self._parts, part] if part.index else [part]
                if len(self._parts) == part.count:
                    self._taken = to_positions(from_parts(self._parts).positions)
