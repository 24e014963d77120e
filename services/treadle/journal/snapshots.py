"""Snapshots on the bus: chunks, and then a manifest with their checksum. They are a cache of the journal."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from itertools import islice
from typing import Final
from zlib import crc32

import msgspec

from treadle.bus import Bus, PositionExpired, Record, read_to
from treadle.core.snapshot import SnapshotRecord, dump, restore
from treadle.core.state import State
from treadle.journal.entries import Bookmark
from treadle.journal.records import JournalError, log, pieces, unpack
from treadle_schemas import topics
from treadle_schemas.journal import FORMAT, Chunk, Manifest, Offsets, SnapshotPiece

SNAPSHOTS: Final = (topics.SNAPSHOTS, 0)

_BATCH_RECORDS: Final = 1000
_BATCHES: Final = msgspec.msgpack.Decoder(list[msgspec.Raw])
_RECORDS: Final = msgspec.msgpack.Decoder(list[SnapshotRecord])


def encode(state: State) -> bytes:
    """A list of lists of records, so that neither side holds more than one of the inner lists decoded."""
    records = dump(state)
    batches = iter(lambda: list(islice(records, _BATCH_RECORDS)), [])
    return msgspec.msgpack.encode([msgspec.Raw(msgspec.msgpack.encode(batch)) for batch in batches])


def _records(data: bytes | bytearray) -> Iterator[SnapshotRecord]:
    for batch in _BATCHES.decode(data):
        yield from _RECORDS.decode(batch)


async def write(bus: Bus, data: bytes, bookmark: Bookmark, time_ms: int, positions: Offsets) -> Manifest:
    """Store the encoded state as it was at `bookmark`."""
    name, first = uuid.uuid4().hex, (await bus.ends(topics.SNAPSHOTS))[SNAPSHOTS]
    chunks = [Chunk(name, index, piece) for index, piece in enumerate(pieces(data))]
    manifest = Manifest(name, bookmark.sequence, time_ms, bookmark.offset, positions, first, len(chunks), len(data))
    manifest.checksum = _checksum(manifest, data)
    for piece in (*chunks, manifest):
        await bus.send(topics.SNAPSHOTS, [(None, msgspec.msgpack.encode(SnapshotPiece(FORMAT, piece)))])
    return manifest


def _checksum(manifest: Manifest, data: bytes | bytearray) -> int:
    return crc32(msgspec.msgpack.encode(msgspec.structs.replace(manifest, checksum=0)), crc32(data))


async def manifests(bus: Bus) -> AsyncIterator[tuple[Manifest, int]]:
    """Each snapshot's manifest and its offset, the newest first."""
    offset, start = (await bus.ends(topics.SNAPSHOTS))[SNAPSHOTS], (await bus.starts(topics.SNAPSHOTS))[SNAPSHOTS]
    warned = False
    while (offset := offset - 1) >= start:
        try:
            found = [unpack(record, SnapshotPiece).piece async for record in _between(bus, offset, offset + 1)]
        except PositionExpired:
            return
        except JournalError as error:
            if not warned:
                log.warning("passing over %s", error)
            warned = True
            continue
        if found and isinstance(manifest := found[0], Manifest):
            yield manifest, offset
            # If another writer's records lie among the chunks, one of them may be a manifest.
            if offset - manifest.first_offset == manifest.chunks > 0:
                offset = manifest.first_offset


async def load(bus: Bus, manifest: Manifest, offset: int) -> State | None:
    """The state in the snapshot whose manifest is at `offset`. None, with a warning, unless all of it is good."""
    data, chunks = bytearray(), 0
    with suppress(PositionExpired):
        async for record in _between(bus, max(manifest.first_offset, 0), offset):
            with suppress(JournalError):
                piece = unpack(record, SnapshotPiece).piece
                if isinstance(piece, Chunk) and (piece.id, piece.index) == (manifest.id, chunks):
                    data += piece.data
                    chunks += 1
    fault = "its checksum is wrong"
    if _checksum(manifest, data) == manifest.checksum:
        try:
            return await asyncio.to_thread(restore, _records(data))
        except Exception as error:
            fault = f"this release cannot read it ({error})"
    log.warning("passing over the snapshot of entry %d: %s", manifest.sequence, fault)
    return None


async def _between(bus: Bus, start: int, end: int) -> AsyncIterator[Record]:
    reader = await bus.reader({SNAPSHOTS: start})
    try:
        async with aclosing(read_to(reader, {SNAPSHOTS: end})) as batches:
            async for records in batches:
                for record in records:
                    if record.offset < end:
                        yield record
    finally:
        await reader.close()
