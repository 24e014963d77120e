"""The scheduler's memory on the bus: entries, snapshots and the lease. Write, read, follow."""

from treadle.journal.entries import Bookmark, EntryReader, raw_inputs, received
from treadle.journal.follower import Follower, state_at, take_snapshot
from treadle.journal.lease import current_leader
from treadle.journal.records import JournalError, Trimmed
from treadle_schemas.journal import Beat, Entry

__all__ = [
    "Beat",
    "Bookmark",
    "Entry",
    "EntryReader",
    "Follower",
    "JournalError",
    "Trimmed",
    "current_leader",
    "raw_inputs",
    "received",
    "state_at",
    "take_snapshot",
]
