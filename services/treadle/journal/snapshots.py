"""Snapshots on the bus: chunks, and then a manifest with their checksum. They are a cache of the journal."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import suppress
from itertools import islice
from typing import Final
from zlib import compress, crc32, decompress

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
_BATCHES: Final = msgspec.msgpack.Decoder(list[memoryview])
_RECORDS: Final = msgspec.msgpack.Decoder(list[SnapshotRecord])


def _encode(state: State) -> bytes:
    """A list of compressed lists of records, so that neither side holds more than one of them unpacked."""
    records = dump(state)
    batches = iter(lambda: list(islice(records, _BATCH_RECORDS)), [])
    return msgspec.msgpack.encode([compress(msgspec.msgpack.encode(batch), level=1) for batch in batches])


def _records(data: bytes | bytearray) -> Iterator[SnapshotRecord]:
    for batch in _BATCHES.decode(data):
        yield from _RECORDS.decode(decompress(batch))


async def write(bus: Bus, state: State, bookmark: Bookmark, journal_bytes: int, positions: Offsets) -> Manifest:
    """Store the state, which is the one at `bookmark`."""
    data = _encode(state)
    manifest = Manifest(crc32(data), bookmark.sequence, state.now_ms, bookmark.offset, journal_bytes, positions)
    chunks: list[Chunk | Manifest] = [Chunk(manifest.id, index, piece) for index, piece in enumerate(pieces(data))]
    manifest.first_offset = (await bus.ends(topics.SNAPSHOTS))[SNAPSHOTS]
    manifest.chunks, manifest.size = len(chunks), len(data)
    manifest.checksum = _checksum(manifest)
    for piece in [*chunks, manifest]:
        await bus.send(topics.SNAPSHOTS, [(None, msgspec.msgpack.encode(SnapshotPiece(FORMAT, piece)))])
    return manifest


def _checksum(manifest: Manifest) -> int:
    return crc32(msgspec.msgpack.encode(msgspec.structs.replace(manifest, checksum=0)))


def _piece(record: Record) -> Chunk | Manifest:
    piece = unpack(record, SnapshotPiece).piece
    if isinstance(piece, Manifest) and piece.checksum != _checksum(piece):
        raise JournalError(f"snapshots, offset {record.offset}: the checksum is wrong")
    return piece


async def manifests(bus: Bus) -> AsyncGenerator[tuple[Manifest, int], None]:
    """Each snapshot's manifest and its offset, the newest first."""
    offset, start = (await bus.ends(topics.SNAPSHOTS))[SNAPSHOTS], (await bus.starts(topics.SNAPSHOTS))[SNAPSHOTS]
    warned = False
    while (offset := offset - 1) >= start:
        try:
            found = [_piece(record) async for record in _between(bus, offset, offset + 1)]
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
        async for record in _between(bus, manifest.first_offset, offset):
            with suppress(JournalError):
                piece = _piece(record)
                if isinstance(piece, Chunk) and (piece.id, piece.index) == (manifest.id, chunks):
                    data += piece.data
                    chunks += 1
    fault = "its checksum is wrong"
    if crc32(data) == manifest.id:
        try:
            return await asyncio.to_thread(restore, _records(data))
        except Exception as error:
            fault = f"this release cannot read it ({error})"
    log.warning("passing over the snapshot of entry %d: %s", manifest.sequence, fault)
    return None


async def _between(bus: Bus, start: int, end: int) -> AsyncIterator[Record]:
    reader = await bus.reader({SNAPSHOTS: start})
    try:
        async for records in read_to(reader, {SNAPSHOTS: end}):
            for record in records:
                if record.offset < end:
                    yield record
    finally:
        await reader.close()
