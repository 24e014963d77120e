"""What the records of `journal`, `snapshots` and `lease` share: a format version, a size, and ways to fail."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Final, TypeVar

import msgspec

from treadle.bus import MAX_RECORD_BYTES, Partition, Positions, Record
from treadle.errors import TreadleError
from treadle_schemas.journal import FORMAT, Offsets, Stored

log = logging.getLogger("treadle.journal")

PIECE_BYTES: Final = MAX_RECORD_BYTES * 9 // 10

Kind = TypeVar("Kind", bound=Stored)


class JournalError(TreadleError):
    """What is stored cannot be trusted or understood. Going on would give a wrong state."""


class NewerFormat(JournalError):
    """A newer release wrote it."""


class Trimmed(JournalError):
    """The entries that come next were deleted."""


def unpack(record: Record, kind: type[Kind]) -> Kind:
    """Raises `JournalError` unless the record is a `kind` in a format that this release knows."""
    place = f"{record.topic}, offset {record.offset}"
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        if (version := msgspec.msgpack.decode(record.value, type=Stored).format) > FORMAT:
            raise NewerFormat(f"{place}: has format {version}, and this release reads up to {FORMAT}; upgrade Treadle")
        return msgspec.msgpack.decode(record.value, type=kind)
    raise JournalError(f"{place}: the record is damaged, or something other than a scheduler wrote it")


def pieces(data: bytes) -> Iterator[memoryview]:
    """`data`, cut so that each piece fits a record."""
    return (memoryview(data)[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))


def to_offsets(positions: Mapping[Partition, int]) -> Offsets:
    return [(topic, partition, offset) for (topic, partition), offset in positions.items()]


def to_positions(offsets: Offsets) -> Positions:
    return {(topic, partition): offset for topic, partition, offset in offsets}
