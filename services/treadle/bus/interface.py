"""What every service may ask of a bus.

A bus holds topics, a topic holds partitions, and a partition is a log of byte records. Nobody has a consumer group:
whoever reads says where to start, and stores its own positions. Topics are named without the cluster's prefix.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Final, Protocol, TypeAlias

import msgspec

from treadle.errors import TreadleError, Unreachable

MAX_RECORD_BYTES: Final = 1_000_000
"""Key and value together. With its framing, such a record fits Kafka's default `message.max.bytes`."""

Partition: TypeAlias = tuple[str, int]
"""A topic, and the number of one of its partitions."""

Positions: TypeAlias = dict[Partition, int]
"""The next offset to read, by partition. Offsets rise, but Kafka skips some, so never count with them."""

Message: TypeAlias = tuple[str | None, bytes]
"""A key and a value. The key chooses the partition; without one it is the first."""


class Record(msgspec.Struct, frozen=True, gc=False):
    topic: str
    partition: int
    offset: int
    time: float
    """When it was stored, in seconds since the epoch, by the clock of the bus's machine."""
    value: bytes


class BusError(TreadleError):
    """The bus refuses, and will until somebody acts: a wrong setting, password or ACL, or a newer format."""


class RecordTooLarge(BusError):
    """A record is over `MAX_RECORD_BYTES`. Nothing of that call was sent."""


class PositionExpired(BusError):
    """A reader's position is not in the partition: the records were deleted, or the topic was made anew."""

    def __init__(self, partition: Partition, position: int, start: int, end: int) -> None:
        cause = "they expired or were trimmed" if position < start else "the topic was deleted and made again"
        super().__init__(
            f"{partition[0]}, partition {partition[1]}: cannot read from offset {position}, "
            f"as it holds offsets {start} to {end}: {cause}"
        )
        self.partition = partition
        self.position = position
        self.start = start
        self.end = end


class BusDown(Unreachable):
    """The bus did not answer in time, or its disk is full. Try again later. A write may or may not have happened."""


class Fenced(BusDown):
    """This writer is finished, and its last commit may or may not have happened. Fence again, then reread."""


class Reader(Protocol):
    """Reads committed records, in order within each partition. For one task at a time."""

    @property
    def positions(self) -> Positions:
        """A copy of where this reader would go on: just past all that `read` has returned."""

    async def read(self, timeout: float, limit: int = 5000, topics: Iterable[str] | None = None) -> list[Record]:
        """Return up to `limit` records *of each topic* as soon as there are any, or none after `timeout` seconds.

        Only `topics` are read, if given; the others wait where they are. The list is grouped by topic, in the
        order in which `topics`, or else the starting positions, name them. It may come back empty early, when
        the positions have moved past offsets that hold no record.

        Cancelling loses nothing. While the bus is down this returns nothing; a probe with `Bus.ends` tells
        the two apart. Raises `PositionExpired`.
        """

    def reached(self, ends: Mapping[Partition, int]) -> bool:
        """Has `read` returned everything before these positions? Partitions that it does not read don't count."""

    async def close(self) -> None: ...


class Writer(Protocol):
    """The cluster's one fenced writer. For one task at a time."""

    async def commit(self, messages: Mapping[str, Sequence[Message]]) -> Positions:
        """Append to several topics, durably, all or nothing. Returns the position after the last record of each.

        Raises `RecordTooLarge` before anything is sent. Every other failure is `Fenced`. After that, or after a
        cancellation, every later commit is `Fenced` too.
        """

    async def close(self) -> None: ...


class Bus(Protocol):
    """One cluster's topics. Any number of tasks may share it. Every call has a deadline, and then raises `BusDown`."""

    @property
    def url(self) -> str: ...

    @property
    def cluster(self) -> str: ...

    async def send(self, topic: str, messages: Sequence[Message]) -> Positions:
        """Append in order, and return once all is durable, with a position past it in each partition that it went to.

        Tasks that send at the same time share a write, and then the position is past the others' records too.
        """

    async def partition_of(self, topic: str, key: str) -> Partition:
        """Where records with this key go."""

    async def starts(self, *topics: str) -> Positions:
        """The oldest position of every partition of these topics."""

    async def ends(self, *topics: str, timeout: float | None = None) -> Positions:
        """The position past all that was acknowledged before this call. It always asks the bus, so it is a probe.

        A commit that has only just returned may be missing, unless a `fence` came after it.
        """

    async def positions_at(self, topic: str, time: float) -> Positions:
        """A position at or shortly before the first record with this time or a later one, else the end."""

    async def reader(self, positions: Mapping[Partition, int]) -> Reader:
        """Read exactly these partitions, from these positions."""

    async def fence(self) -> Writer:
        """Become the cluster's writer. No earlier one can commit again, and `ends` covers all that they committed."""

    async def trim(self, before: Mapping[Partition, int]) -> None:
        """Delete the records before these positions."""

    async def check_retention(self) -> None:
        """Raise `BusError`, with the fix, if the bus would delete from `journal` or `snapshots` by itself."""
