"""The structs of the modules that are compiled, as compiling would lose their annotations."""

import msgspec

from treadle.core.snapshot_records import Progress
from treadle_schemas.terms import Record
from treadle_schemas.values import Dependency


class Head(msgspec.Struct, gc=False):
    """What every input but a heartbeat may have."""

    type: str = ""
    by: str | None = None
    note: str | None = None


class Own(msgspec.Struct, omit_defaults=True, gc=False):
    """What a request has beside its spec. `env` has the names only."""

    nodes: tuple[str, ...] = ()
    racks: tuple[str, ...] = ()
    command: tuple[str, ...] | None = None
    cwd: str | None = None
    env: tuple[str, ...] = ()
    after: tuple[Dependency, ...] = ()
    owner: str | None = None


class Shelved(Record):
    """How a request stood when a checkpoint left it out."""

    count: int
    next_index: int
    estimate_ms: int
    level: int
    progress: Progress | None
    running: int
