"""Is a scheduler running? Its leader beats on `lease`, even while it catches up."""

import asyncio
import time

from treadle.bus import Bus
from treadle.errors import Unreachable
from treadle.journal.lease import BEAT_SECONDS, LEASE_SECONDS, current_leader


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
        self._probing = asyncio.Lock()
        self._probed = self._heard = float("-inf")

    def heard(self) -> None:
        self._heard = time.monotonic()

    async def require(self, patience: float) -> None:
        """Return if a scheduler leads, or begins to within `patience` seconds."""
        began = time.monotonic()
        while self._heard < began - LEASE_SECONDS:
            if await self.silent(began, patience):
                raise NoScheduler(self._bus, sent=False)
            if self._heard < began:
                await asyncio.sleep(BEAT_SECONDS / 5)

    async def silent(self, since: float, patience: float) -> bool:
        """Have `patience` seconds passed after the monotonic time `since`, and after the last sign of a leader?"""
        async with self._probing:
            if time.monotonic() - self._probed >= BEAT_SECONDS / 5:
                if await current_leader(self._bus):
                    self.heard()
                self._probed = time.monotonic()
        return self._probed - max(since, self._heard) > patience
