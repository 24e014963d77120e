"""The scheduler's own records, on `journal`, `snapshots` and `lease`.

Each is a MessagePack array that starts with its format version, so that any release can tell a newer one.
"""

from typing import Final

from msgspec import Raw, Struct

from treadle_schemas.facts import AnyFact
from treadle_schemas.inputs import Unreadable

FORMAT: Final = 1

Offsets = list[tuple[str, int, int]]
"""For each topic and partition, the next offset to read."""


class Stored(Struct, array_like=True, gc=False):
    """A record on the bus. A new field goes last, with a default."""

    format: int


class Part(Stored):
    """One record of `journal`: piece `index` of the `count` that make an encoded entry."""

    sequence: int
    index: int
    count: int
    checksum: int
    """CRC-32 of the whole entry."""
    data: memoryview


class RawInput(Struct, array_like=True, omit_defaults=True, gc=False):
    """An input as it was sent. If `refusal` is set, the core was given that instead."""

    topic: str
    partition: int
    offset: int
    data: bytes
    refusal: Unreadable | None = None


class Entry(Struct, array_like=True, gc=False):
    """One call of `decide`: what went in, and the facts that came out."""

    sequence: int
    time_ms: int
    policy: int
    upto: int
    """The last phase that ran."""
    positions: Offsets
    """Where reading goes on after this entry."""
    inputs: Raw
    """A list of `RawInput`. Recovery has no use for them, so they stay encoded until somebody asks."""
    marks: list[int]
    """`facts[marks[i]:marks[i + 1]]` came from input `i`."""
    facts: list[AnyFact]
    more: bool = False
    """The budget ran out, so the next call followed at once."""


class Chunk(Struct, array_like=True, tag="chunk", gc=False):
    """A piece of the snapshot with this `id`, which is the CRC-32 of all its chunks."""

    id: int
    index: int
    data: memoryview


class Manifest(Struct, array_like=True, tag="manifest", gc=False):
    """Written after a snapshot's chunks. It holds the state after entry `sequence`."""

    id: int
    sequence: int
    time_ms: int
    journal_offset: int
    """Where the next entry is."""
    journal_bytes: int
    """How much had been written to `journal` by then, in all."""
    positions: Offsets
    first_offset: int = 0
    """On `snapshots`, no chunk stands before this."""
    chunks: int = 0
    size: int = 0
    checksum: int = 0
    """CRC-32 of this manifest, with a checksum of 0."""


class SnapshotPiece(Stored):
    """One record of `snapshots`."""

    piece: Chunk | Manifest


class Beat(Stored):
    """One record of `lease`: the leader is alive, or has `resigned`. Its counters run from `since_ms`."""

    leader: str
    time_ms: int = 0
    since_ms: int = 0
    resigned: bool = False
    sequence: int = 0
    positions: Offsets = []
    """As in an entry, but also past the heartbeats that changed nothing since."""
    lag: int = 0
    """About how many input records wait."""
    inputs: int = 0
    decisions: int = 0
    commits: int = 0
    commit_seconds: float = 0.0
    last_commit_seconds: float = 0.0
    braked: int = 0
    """Silent nodes whose verdict the brake holds back."""
    fault: str | None = None
    """Why nothing is placed, after an internal error."""
