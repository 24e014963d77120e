"""Is a scheduler running? Its leader beats on `lease`, even while it catches up."""

import asyncio
import time

from treadle.bus import Bus, Positions
from treadle.errors import Unreachable
from treadle_schemas import topics

_RECENT_SECONDS = 2.0
_PROBE_SECONDS = 0.25


class NoScheduler(Unreachable):
    """No scheduler answers. If `sent`, the input is on the bus, and takes effect when one starts."""

    def __init__(self, bus: Bus, *, sent: bool) -> None:
        fate = "The input is on the bus, and takes effect when one starts" if sent else "Nothing was sent"
        super().__init__(
            f'no scheduler is running for the cluster "{bus.cluster}" on {bus.url}; '
            f"start `treadle dev` or `treadle scheduler`, or check --bus and --cluster. {fate}"
        )
        self.sent = sent


class Presence:
    """Any number of waiting calls share one probe."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._lock = asyncio.Lock()
        self._ends: Positions | None = None
        self._probed = self._heard = float("-inf")

    def heard(self) -> None:
        self._heard = time.monotonic()

    async def require(self, patience: float) -> None:
        """Return if a scheduler has just beaten, or beats within `patience` seconds."""
        began = time.monotonic()
        async with self._lock:
            if time.monotonic() - self._heard > _RECENT_SECONDS:
                # A clock that is off can miss the last beat, but not the next one.
                recent = await self._bus.positions_at(topics.LEASE, time.time() - _RECENT_SECONDS)
                self._ends = await self._bus.ends(topics.LEASE)
                if recent != self._ends:
                    self.heard()
        while self._heard < began - _RECENT_SECONDS:
            await asyncio.sleep(_PROBE_SECONDS)
            if await self.silent(began, patience):
                raise NoScheduler(self._bus, sent=False)

    async def silent(self, since: float, patience: float) -> bool:
        """Have `patience` seconds passed after the monotonic time `since`, and after the last beat?"""
        async with self._lock:
            if time.monotonic() - self._probed >= _PROBE_SECONDS:
                self._probed = time.monotonic()
                before, self._ends = self._ends, await self._bus.ends(topics.LEASE)
                if before != self._ends:
                    self.heard()
        return self._probed - max(since, self._heard) > patience
