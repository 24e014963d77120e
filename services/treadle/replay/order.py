"""Making lines on several topics take effect in the order in which they are sent.

The scheduler takes whatever was acknowledged on another topic before a request, so it is enough to send one topic at a
time. The other way round it promises nothing: a `drain` may overtake requests that wait. So before such a line we wait
until the journal shows that they were taken. That needs a running scheduler, and the right to read its journal.
"""

from contextlib import suppress
from typing import Final

from treadle.bus import Bus, BusError, Positions, Reader
from treadle_schemas import topics
from treadle_schemas.journal import Part

_REQUESTS: Final = (topics.REQUESTS, 0)


class Order:
    def __init__(self, bus: Bus, journal: Positions | None) -> None:
        self._bus = bus
        self._journal = journal
        self._reader: Reader | None = None
        self._parts: list[Part] = []
        self._sent = self._taken = 0

    @classmethod
    async def begin(cls, bus: Bus) -> "Order":
        try:
            return cls(bus, await bus.ends(topics.JOURNAL))
        except BusError:
            return cls(bus, None)

    def sent(self, ends: Positions) -> None:
        self._sent = ends.get(_REQUESTS, self._sent)

    async def before(self, topic: str) -> None:
        """Wait until a line may be sent to this topic."""
        if topic != topics.REQUESTS and self._taken < self._sent and self._journal:
            with suppress(BusError):
                await self._follow(self._journal)
            if self._taken < self._sent:
                self._journal = None

    async def _follow(self, journal: Positions) -> None:
        # These bring in the whole core, and most files never get here.
        from treadle.journal.entries import from_parts
        from treadle.journal.lease import LEASE_SECONDS, current_leader
        from treadle.journal.records import to_positions, unpack

        if self._reader is None:
            if not await current_leader(self._bus):
                return
            self._reader = await self._bus.reader(journal)
        while self._taken < self._sent:
            records = await self._reader.read(LEASE_SECONDS)
            if not records and not await current_leader(self._bus):
                return
            for record in records:
                part = unpack(record, Part)
                self._parts = [*self._parts, part] if part.index else [part]
                if len(self._parts) == part.count:
                    self._taken = to_positions(from_parts(self._parts).positions).get(_REQUESTS, self._taken)
