"""Reading the leader's beats. They are a hint of who leads; what keeps two leaders apart is the fence."""

import time
from contextlib import suppress
from typing import Final

from treadle.bus import Bus, PositionExpired, Record, read_to
from treadle.journal.records import JournalError, unpack
from treadle_schemas import topics
from treadle_schemas.journal import FORMAT, Beat

LEASE: Final = (topics.LEASE, 0)
BEAT_SECONDS: Final = 0.5
LEASE_SECONDS: Final = 2.0

# On Kafka, markers and aborted beats take offsets too.
_LOOK_BACK_OFFSETS: Final = 32


def read_beat(record: Record) -> Beat:
    """A beat that cannot be read, such as a newer release's, still says that somebody leads."""
    try:
        return unpack(record, Beat)
    except JournalError:
        return Beat(FORMAT, "an unknown scheduler")


async def last_beat(bus: Bus, end: int) -> Record | None:
    """The newest record of `lease`, which ends at `end`."""
    start = max((await bus.starts(topics.LEASE))[LEASE], end - _LOOK_BACK_OFFSETS)
    if start >= end:
        return None
    last, reader = None, await bus.reader({LEASE: start})
    try:
        with suppress(PositionExpired):
            async for records in read_to(reader, {LEASE: end}):
                last = records[-1]
    finally:
        await reader.close()
    return last


async def current_leader(bus: Bus) -> Beat | None:
    """The latest beat of the scheduler that leads, if one does."""
    ends = await bus.ends(topics.LEASE)
    last = await last_beat(bus, ends[LEASE])
    if last is None or (beat := read_beat(last)).resigned:
        return None
    if abs(time.time() - last.time) < LEASE_SECONDS:
        return beat
    # The beat looks old, but the two machines' clocks may differ.
    reader = await bus.reader(ends)
    try:
        records = await reader.read(2 * BEAT_SECONDS) or await reader.read(0)
    finally:
        await reader.close()
    return beat if records and not (beat := read_beat(records[-1])).resigned else None
