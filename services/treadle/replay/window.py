"""The part of the journal that a replay covers."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from treadle.bus import Bus
from treadle.journal import Entry, Follower


class Window(NamedTuple):
    """Both ends are included. None is as early as the journal reaches, or its end."""

    from_ms: int | None = None
    to_ms: int | None = None

    async def open(self, bus: Bus) -> Follower:
        """A follower with the state just before the window."""
        return await (Follower.oldest(bus) if self.from_ms is None else Follower.at(bus, time_ms=self.from_ms - 1))

    def entries(self, follower: Follower) -> AsyncIterator[Entry]:
        """The window's entries, not folded."""
        return follower.reader.entries(until=lambda entry: self.to_ms is not None and entry.time_ms > self.to_ms)
