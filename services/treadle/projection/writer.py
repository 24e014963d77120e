"""Brings the store up to date. Rows and the position after them go in one transaction, so each entry counts once."""

import logging
import time
from contextlib import aclosing
from typing import Final

import msgspec

from treadle.bus import Bus, PositionExpired, Positions, Reader, read_to
from treadle.journal import Bookmark, Entry, EntryReader, JournalError, Trimmed
from treadle.journal.entries import JOURNAL
from treadle.journal.records import to_offsets, to_positions
from treadle.projection.adoption import adopt
from treadle.projection.database import Batch, Database
from treadle.projection.past import Past
from treadle.projection.recorder import Recorder
from treadle.projection.usage.sums import ADD_USAGE, usage_rows
from treadle_schemas import topics
from treadle_schemas.journal import Offsets

log = logging.getLogger(__package__)

# Work is counted in facts or events, and a checkpoint's size in records.
LEAST_WORK = 10_000
WORK_A_RECORD = 6
"""Between lasting checkpoints. It bounds what a look at the past has to fold."""
LEAST_WORK_AT_REST = 200
"""After which the end of the journal gets a checkpoint, for looks at the present."""
_WORK_A_COMMIT: Final = 50_000


class Progress(msgspec.Struct):
    bookmark: Bookmark = Bookmark()
    last_offset: int | None = None
    time_ms: int = 0
    """Where the last entry begins, and its time: they tell this journal from another."""
    step: int = 0
    stirs: dict[str, int] = {}
    since_checkpoint: int = 0
    since_lasting: int = 0
    usage: Offsets = []
    reached: Offsets = []
    """The store has all that stands before these positions."""

    def covers(self, ends: Positions) -> bool:
        reached = to_positions(self.reached)
        return all(reached.get(partition, -1) >= end for partition, end in ends.items())


async def read_progress(database: Database) -> Progress:
    found = await database.read("SELECT data FROM progress")
    return msgspec.msgpack.decode(found[0][0], type=Progress) if found else Progress()


class Writer:
    """For the holder of the lock. After an error, or another writer's turn, make a new one."""

    def __init__(self, bus: Bus, database: Database, progress: Progress) -> None:
        self._bus, self._database, self.progress = bus, database, progress
        self._entries: EntryReader | None = None
        self._usage: Reader | None = None
        self._folding: tuple[Past, Recorder] | None = None

    async def close(self) -> None:
        for reader in (self._entries, self._usage):
            if reader is not None:
                await reader.close()
        self._entries = self._usage = self._folding = None

    async def catch_up(self, ends: Positions) -> None:
        """`ends` are those of `journal` and `usage`."""
        if self._entries is None:
            await self._resume()
        if ends == to_positions(self.progress.reached):
            return
        try:
            await self._fold_journal()
        except Trimmed:
            await self._skip_gap()
            await self._fold_journal()
        await self._fold_usage({partition: end for partition, end in ends.items() if partition != JOURNAL})
        self.progress.reached = to_offsets(ends)
        size = self._folding[0].size if self._folding else 0
        await self._commit(self.progress.since_checkpoint >= max(LEAST_WORK_AT_REST, size // 2))

    async def rebuild(self, why: str) -> None:
        """Empties the store. What it held is kept beside it, as the journal may no longer have all of that."""
        await self.close()
        if self.progress.bookmark.sequence:
            copy = self._database.path.with_suffix(f".until-{time.time_ns() // 1_000_000}.db")
            await self._database.set_aside(copy)
            log.warning("%s: the audit store starts anew, and the old one is now %s", why, copy)
        self.progress = Progress()

    async def _resume(self) -> None:
        """Reads the last entry again, where it still is: a bus that was made anew has another in its place."""
        progress, start = self.progress, (await self._bus.starts(topics.JOURNAL))[JOURNAL]
        if progress.last_offset is not None and progress.last_offset >= start:
            self._entries = EntryReader(self._bus, Bookmark(progress.bookmark.sequence - 1, progress.last_offset))
            try:
                async with aclosing(self._entries.entries()) as entries:  # type: ignore[type-var]
                    last = await anext(entries, None)
            except JournalError:
                last = None
            if last is not None and last.time_ms == progress.time_ms:
                return
            await self.rebuild("the journal is not the one that the store was made from")
        elif progress.bookmark.offset and not start:
            await self.rebuild("the journal is not the one that the store was made from")
        self._entries = EntryReader(self._bus, self.progress.bookmark)

    async def _fold_journal(self) -> None:
        assert self._entries is not None
        progress, uncommitted = self.progress, 0
        async for entry in self._entries.entries():
            work = await self._fold(entry)
            progress.last_offset, progress.time_ms = progress.bookmark.offset, entry.time_ms
            progress.bookmark = self._entries.bookmark
            progress.since_checkpoint += work
            progress.since_lasting += work
            uncommitted += work
            if self._lasting_is_due() or uncommitted >= _WORK_A_COMMIT:
                await self._commit(self._lasting_is_due())
                uncommitted = 0

    async def _fold(self, entry: Entry) -> int:
        if self._folding is None:
            past = await Past.after(self._database, self.progress.bookmark.sequence)
            self._folding = past, Recorder(past.state, self.progress.step, self.progress.stirs)
        past, recorder = self._folding
        step = recorder.step
        await past.prepare(entry.facts)
        try:
            recorder.record(entry)
        except Exception as error:
            raise JournalError(
                f"journal, entry {entry.sequence}: does not fit the audit store {self._database.path} ({error!r}); "
                "run `treadle projection --rebuild --once`"
            ) from error
        return 1 + max(len(entry.facts), recorder.step - step)

    def _lasting_is_due(self) -> bool:
        size = self._folding[0].size if self._folding else 0
        return self.progress.since_lasting >= max(LEAST_WORK, WORK_A_RECORD * size)

    async def _commit(self, checkpoint: bool, batch: Batch | None = None) -> None:
        progress, batch = self.progress, batch or {}
        if self._folding is not None:
            past, recorder = self._folding
            batch = recorder.take() | batch
            progress.step, progress.stirs = recorder.step, recorder.stirs
            if checkpoint:
                lasting = self._lasting_is_due()
                past.checkpoint(batch, progress.bookmark.sequence, progress.step, lasting)
                progress.since_checkpoint = 0
                progress.since_lasting *= not lasting
        batch["INSERT OR REPLACE INTO progress VALUES (1, ?)"] = [(msgspec.msgpack.encode(progress),)]
        await self._database.write(batch)

    async def _skip_gap(self) -> None:
        await self._commit(False)
        await self.close()
        progress = self.progress
        batch, progress.bookmark, progress.step = await adopt(
            self._bus, self._database, progress.bookmark, progress.step
        )
        progress.last_offset, progress.stirs, progress.since_checkpoint, progress.since_lasting = None, {}, 0, 0
        await self._commit(False, batch)
        self._entries = EntryReader(self._bus, progress.bookmark)

    async def _fold_usage(self, ends: Positions) -> None:
        known = to_positions(self.progress.usage)
        positions = {partition: known.get(partition, 0) for partition in ends}
        while positions != ends:
            try:
                self._usage = self._usage or await self._bus.reader(positions)
                async for records in read_to(self._usage, ends):
                    self.progress.usage = to_offsets(self._usage.positions)
                    await self._commit(False, {ADD_USAGE: usage_rows(records)})
                return
            except PositionExpired as error:  # Roll-ups expire, and the sums are not harmed by a repeat.
                if self._usage is not None:
                    positions, reader, self._usage = self._usage.positions, self._usage, None
                    await reader.close()
                positions[error.partition] = error.start
