"""Topics behind one small interface: Kafka for a fleet, a SQLite file for one machine."""

from treadle.bus.connect import open_bus
from treadle.bus.interface import (
    MAX_RECORD_BYTES,
    Bus,
    BusDown,
    BusError,
    Fenced,
    Message,
    Partition,
    PositionExpired,
    Positions,
    Reader,
    Record,
    RecordTooLarge,
    Writer,
)
from treadle.bus.reading import read_to

__all__ = [
    "MAX_RECORD_BYTES",
    "Bus",
    "BusDown",
    "BusError",
    "Fenced",
    "Message",
    "Partition",
    "PositionExpired",
    "Positions",
    "Reader",
    "Record",
    "RecordTooLarge",
    "Writer",
    "open_bus",
    "read_to",
]
