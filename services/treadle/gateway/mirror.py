"""The gateway's copy of the cluster: the state now, folded from the journal, and who leads."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final

from msgspec import Struct

from treadle.bus import Bus, BusDown, read_to
from treadle.core.state import State
from treadle.gateway.feed import Feed
from treadle.journal import Follower, Trimmed, current_leader
from treadle_schemas import topics
from treadle_schemas.journal import Beat
from treadle_schemas.outputs import Released

_CATCH_UP_SECONDS: Final = 2
_PROBE_SECONDS: Final = 3
_PROBE_KEEPS_SECONDS: Final = 0.5


class Pulse(Struct, frozen=True):
    bus_up: bool
    beat: Beat | None = None


async def _oldest_ms(bus: Bus) -> int | None:
    reader = await bus.reader(await bus.starts(topics.JOURNAL))
    try:
        async for records in read_to(reader, await bus.ends(topics.JOURNAL)):
            return round(records[0].time * 1000)
        return None
    finally:
        await reader.close()


class Mirror:
    def __init__(self, bus: Bus, follower: Follower, since_ms: int | None) -> None:
        self.bus = bus
        self.follower = follower
        self.since_ms = since_ms
        """The time of the oldest entry, if there is one."""
        self.feed = Feed(follower.state.seq)
        self.endings: Counter[str] = Counter()
        """Containers that ended since the gateway started, by reason."""
        self._expected = 0
        self._probing = asyncio.Lock()
        self._probed = float("-inf")
        self._pulse = Pulse(bus_up=True)

    @classmethod
    @asynccontextmanager
    async def open(cls, bus: Bus) -> AsyncIterator["Mirror"]:
        since_ms = await _oldest_ms(bus)
        mirror = cls(bus, await Follower.latest(bus), since_ms)
        try:
            yield mirror
        finally:
            await mirror.follower.close()

    async def follow(self) -> None:
        while True:
            try:
                async for entry, outputs in self.follower.entries(forever=True, outputs=True):
                    self.since_ms = self.since_ms or entry.time_ms
                    self.endings.update(output.reason for output in outputs if type(output) is Released)
                    self.feed.extend(outputs, self.follower.state.seq)
            except Trimmed:
                await self.follower.close()
                self.follower = await Follower.latest(self.bus)
                self.feed.extend([], self.follower.state.seq)

    def expect(self, seq: int) -> None:
        """A caller has been told of this output, so what it reads next must not be older."""
        self._expected = max(self._expected, seq)

    async def now(self) -> State:
        """The live state. It may change at the caller's next await."""
        if not await self.feed.reached(self._expected, _CATCH_UP_SECONDS):
            raise BusDown("the gateway is behind the journal; try again")
        return self.follower.state

    async def pulse(self) -> Pulse:
        """Asked on demand, so that an idle gateway does nothing. All callers share one probe."""
        async with self._probing:
            if time.monotonic() - self._probed > _PROBE_KEEPS_SECONDS:
                try:
                    async with asyncio.timeout(_PROBE_SECONDS):
                        self._pulse = Pulse(bus_up=True, beat=await current_leader(self.bus))
                except (BusDown, TimeoutError):
                    self._pulse = Pulse(bus_up=False)
                self._probed = time.monotonic()
        return self._pulse

    def now_ms(self) -> int:
        """An idle journal stands still, and so does its state's clock."""
        return max(self.follower.state.now_ms, round(time.time() * 1000))
