"""Entries to records and back. An entry is given out only whole, and only if it is the next in the sequence."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Final, Self
from zlib import crc32

import msgspec

from treadle.bus import Bus, Message, PositionExpired, Positions, Reader, Record, read_to
from treadle.journal.records import JournalError, Trimmed, pieces, unpack
from treadle_schemas import facts, topics
from treadle_schemas.decode import decode
from treadle_schemas.inputs import Received
from treadle_schemas.journal import FORMAT, Entry, Part, RawInput

JOURNAL: Final = (topics.JOURNAL, 0)

_BREATH_BYTES: Final = 256 * 1024
_ENTRY: Final = msgspec.msgpack.Decoder(Entry)
_FACTS: Final = msgspec.msgpack.Decoder(list[facts.AnyFact])
_PLAIN_FACTS: Final = frozenset((facts.Accepted, facts.Placed, facts.Ended))
"""The bulk of any journal. What is bounded in them was checked when their input was decoded."""
_INPUTS: Final = msgspec.msgpack.Decoder(list[RawInput])


class Bookmark(msgspec.Struct, frozen=True):
    """The place just after entry `sequence`."""

    sequence: int = 0
    offset: int = 0


def raw_inputs(entry: Entry) -> list[RawInput]:
    return _INPUTS.decode(entry.inputs)


def received(entry: Entry) -> list[Received]:
    """The inputs, as `decide` was given them."""
    return [to_received(raw) for raw in raw_inputs(entry)]


def to_received(raw: RawInput) -> Received:
    return Received(raw.topic, raw.partition, raw.offset, raw.refusal or decode(raw.topic, raw.data))


def to_messages(entry: Entry) -> list[Message]:
    """The records that hold an entry. They must be committed together."""
    # msgspec checks lengths and ranges only when it decodes, and one unreadable entry would halt every reader for good.
    _FACTS.decode(msgspec.msgpack.encode([fact for fact in entry.facts if type(fact) not in _PLAIN_FACTS]))
    data = msgspec.msgpack.encode(entry)
    cut, checksum = list(pieces(data)), crc32(data)
    parts = (Part(FORMAT, entry.sequence, index, len(cut), checksum, piece) for index, piece in enumerate(cut))
    return [(None, msgspec.msgpack.encode(part)) for part in parts]


def from_parts(parts: list[Part]) -> Entry:
    place = f"journal, entry {parts[0].sequence}"
    data = b"".join(part.data for part in parts)
    if crc32(data) != parts[0].checksum:
        raise JournalError(f"{place}: the checksum is wrong, so the bus has damaged it; restore the bus from a backup")
    try:
        return _ENTRY.decode(data)
    except msgspec.DecodeError as error:
        raise JournalError(f"{place}: holds what this release does not know ({error}); upgrade Treadle") from None


class EntryReader:
    """Reads the entries after a bookmark. Cancelling loses nothing."""

    def __init__(self, bus: Bus, after: Bookmark = Bookmark()) -> None:  # noqa: B008
        self.bus = bus
        self.bookmark = after
        self.bytes_read = 0
        self._reader: Reader | None = None
        self._records: deque[Record] = deque()
        self._parts: list[Part] = []
        self._next: tuple[Entry, Bookmark] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._reader:
            await self._reader.close()

    @property
    def idle(self) -> bool:
        """Must the next entry be waited for?"""
        return self._peek() is None

    async def entries(
        self, *, forever: bool = False, until: Callable[[Entry], bool] | None = None
    ) -> AsyncIterator[Entry]:
        """Yield entries up to the present end, or `forever`. The first for which `until` holds is left unread."""
        ends = None if forever else await self.bus.ends(topics.JOURNAL)
        breathed = self.bytes_read
        while True:
            while following := self._peek():
                if until and until(following[0]):
                    return
                (entry, self.bookmark), self._next = following, None
                yield entry
                if self.bytes_read - breathed > _BREATH_BYTES:  # Other tasks, such as the leader's beats, must run.
                    breathed = self.bytes_read
                    await asyncio.sleep(0)
            if not await self._fetch(ends):
                return

    async def _fetch(self, ends: Positions | None) -> bool:
        """Get more records. False at the end."""
        try:
            self._reader = self._reader or await self.bus.reader({JOURNAL: self.bookmark.offset})
            if ends is None:
                self._records.extend(await self._reader.read(1))
                return True
            if ends[JOURNAL] < self.bookmark.offset:
                # Either the end lags behind a commit, or the journal is lost. A read tells which.
                self._records.extend(await self._reader.read(1))
            async for records in read_to(self._reader, ends):
                self._records.extend(records)
                break
        except PositionExpired as error:
            raise self._gone(error) from None
        return bool(self._records)

    def _gone(self, error: PositionExpired) -> JournalError:
        wanted = self.bookmark.sequence + 1
        if error.position < error.start:
            return Trimmed(f"journal: entry {wanted} was trimmed, and what follows cannot be read without it")
        return JournalError(f"journal: ends before entry {wanted - 1}, so it was deleted or cut short; restore it")

    def _peek(self) -> tuple[Entry, Bookmark] | None:
        while self._next is None and self._records:
            record = self._records[0]
            part = unpack(record, Part)
            wanted = self.bookmark.sequence + 1
            if (part.sequence, part.index) != (wanted, len(self._parts)):
                raise JournalError(
                    f"journal, offset {record.offset}: a gap: expected entry {wanted} part {len(self._parts) + 1}, "
                    f"found entry {part.sequence} part {part.index + 1}; restore the bus from a backup"
                )
            if part.index + 1 == part.count:
                self._next = from_parts([*self._parts, part]), Bookmark(wanted, record.offset + 1)
                self._parts = []
            else:
                self._parts.append(part)
            self.bytes_read += len(self._records.popleft().value)
        return self._next
