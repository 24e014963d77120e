"""The cluster at the moment that a caller names: the live state, or one that the audit store rebuilds."""

import asyncio
import gc
from typing import Annotated, Final

from litestar.params import QueryParameter

from treadle.core.state import State
from treadle.core.values.quantities import instant_ms
from treadle.gateway.mirror import Mirror
from treadle.projection import Store

At = Annotated[
    str | None, QueryParameter(description="A past moment, in seconds since the epoch or RFC 3339; now by default")
]

_STATES_KEPT: Final = 3
_YOUNG_COLLECTIONS: Final = 2


class Moments:
    def __init__(self, mirror: Mirror, store: Store) -> None:
        self.mirror = mirror
        self._store = store
        self._rebuilding = asyncio.Lock()
        self._kept: dict[tuple[int, str | bool], State] = {}

    def time_ms(self, instant: str | None, field: str = "at") -> int | None:
        return None if instant is None else instant_ms(instant, self.mirror.now_ms(), field)

    async def store(self) -> Store:
        """The audit store, with all that the journal holds."""
        # The store answers from states that it rebuilds, and only a full collection frees one that has aged. A
        # scheduler in this process, as in `treadle dev`, has turned those off.
        if gc.get_count()[2] >= _YOUNG_COLLECTIONS:
            gc.collect()
        await self.mirror.now()
        await self._store.catch_up()
        return self._store

    async def since_ms(self) -> int | None:
        """The earliest moment that can be shown. It does not wait for the audit store, which may be far behind."""
        return await self._store.since_ms() or self.mirror.since_ms

    async def state(self, at: str | None, containers: str | bool = False) -> State:
        """A past state only counts its containers, unless they are asked for: those of one node, or all."""
        at_ms = self.time_ms(at)
        if at_ms is None or at_ms >= self.mirror.now_ms():
            return await self.mirror.now()
        # One view asks for the same moment several times at once.
        async with self._rebuilding:
            key = (at_ms, containers)
            if key not in self._kept:
                if len(self._kept) == _STATES_KEPT:
                    del self._kept[next(iter(self._kept))]
                nodes = [containers] if isinstance(containers, str) else containers
                self._kept[key] = await (await self.store()).state(at_ms, nodes=nodes)
            return self._kept[key]
