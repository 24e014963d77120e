"""A state that is kept up to date by folding the journal. It never runs policy, so it opens any release's journal."""

from collections.abc import AsyncIterator, Callable
from typing import Self

from treadle.bus import Bus
from treadle.core.apply import fold
from treadle.core.state import State
from treadle.journal import snapshots
from treadle.journal.entries import JOURNAL, Bookmark, EntryReader
from treadle.journal.records import JournalError, Trimmed
from treadle_schemas import topics
from treadle_schemas.journal import Entry, Manifest, Offsets
from treadle_schemas.outputs import Output


class Follower:
    """Between any two awaits, `state` is the state after the entry at `bookmark`."""

    def __init__(self, bus: Bus, state: State, snapshot: Manifest | None = None) -> None:
        self.state = state
        self.snapshot = snapshot
        """The snapshot that it started from."""
        self.positions: Offsets = snapshot.positions if snapshot else []
        self.reader = EntryReader(bus, Bookmark(snapshot.sequence, snapshot.journal_offset) if snapshot else Bookmark())

    @classmethod
    async def latest(cls, bus: Bus) -> Self:
        """At the journal's end."""
        return await cls.at(bus)

    @classmethod
    async def at(cls, bus: Bus, *, time_ms: int | None = None, sequence: int | None = None) -> Self:
        """After the last entry that is no later than `time_ms`, or than `sequence`."""

        def too_late(item: Entry | Manifest) -> bool:
            return (time_ms is not None and item.time_ms > time_ms) or (
                sequence is not None and item.sequence > sequence
            )

        follower = await cls._from_snapshot(bus, too_late)
        try:
            async for entry in follower.reader.entries(until=too_late):
                follower._fold(entry, None)
        except BaseException as error:
            await follower.close()
            if isinstance(error, Trimmed):
                raise Trimmed(f"{error}; no snapshot that this release can read takes its place") from None
            raise
        return follower

    @classmethod
    async def oldest(cls, bus: Bus) -> Self:
        """As early as the bus remembers: before the first entry or, after a trim, at the oldest good snapshot."""
        if start := (await bus.starts(topics.JOURNAL))[JOURNAL]:
            for manifest, offset in reversed([found async for found in snapshots.manifests(bus)]):
                if manifest.journal_offset >= start and (state := await snapshots.load(bus, manifest, offset)):
                    return cls(bus, state, manifest)
        return cls(bus, State())

    @classmethod
    async def _from_snapshot(cls, bus: Bus, too_late: Callable[[Manifest], bool]) -> Self:
        async for manifest, offset in snapshots.manifests(bus):
            if not too_late(manifest) and (state := await snapshots.load(bus, manifest, offset)):
                return cls(bus, state, manifest)
        return cls(bus, State())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.reader.close()

    @property
    def bookmark(self) -> Bookmark:
        return self.reader.bookmark

    @property
    def journal_bytes(self) -> int:
        """How much has been written to the journal up to here, trimmed or not."""
        return (self.snapshot.journal_bytes if self.snapshot else 0) + self.reader.bytes_read

    @property
    def idle(self) -> bool:
        return self.reader.idle

    async def entries(
        self, *, forever: bool = False, outputs: bool = False
    ) -> AsyncIterator[tuple[Entry, list[Output]]]:
        """Fold each entry, and then yield it, with its outputs if they are asked for."""
        async for entry in self.reader.entries(forever=forever):
            made: list[Output] = []
            self._fold(entry, made if outputs else None)
            yield entry, made

    async def catch_up(self) -> None:
        async for entry in self.reader.entries():
            self._fold(entry, None)

    async def follow(self) -> None:
        """Keep up until cancelled."""
        async for entry in self.reader.entries(forever=True):
            self._fold(entry, None)

    def _fold(self, entry: Entry, outputs: list[Output] | None) -> None:
        try:
            fold(self.state, entry.time_ms, entry.facts, outputs)
        except Exception as error:
            raise JournalError(
                f"journal, entry {entry.sequence}: does not fit the state before it: {error!r}"
            ) from error
        self.positions = entry.positions


async def state_at(bus: Bus, time_ms: int | None = None) -> State:
    """The state at that time, or now."""
    async with await Follower.at(bus, time_ms=time_ms) as follower:
        return follower.state


async def take_snapshot(bus: Bus) -> Manifest | None:
    """Write a snapshot at the journal's end, unless a good one is there. None if the journal is empty."""
    async with await Follower.latest(bus) as follower:
        newest = follower.snapshot
    if follower.bookmark.sequence == (newest.sequence if newest else 0):
        return newest
    return await snapshots.write(bus, follower.state, follower.bookmark, follower.journal_bytes, follower.positions)
