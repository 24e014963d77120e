"""A partial state, as it is stored."""

from treadle.core.snapshot_records import SnapshotRecord
from treadle_schemas.terms import Amounts, Record


class Small(Record):
    records: list[SnapshotRecord]
    nodes: list[tuple[str, int, Amounts, list[int]]]
    """Those with unseen containers: how many, the free room, and the free part of each device."""
    queues: list[tuple[str, int, Amounts, dict[str, Amounts]]]
    """The unseen containers, the use, and each user's."""
    requests: list[tuple[str, str, int]]
