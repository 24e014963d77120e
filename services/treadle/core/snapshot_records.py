"""What a snapshot is made of. Times that never come are stored as `NEVER`."""

from treadle.core.books.mix import MixRecord
from treadle.core.plan.timeline import PlanRecord
from treadle_schemas import facts
from treadle_schemas.config import Config
from treadle_schemas.terms import Record, Spot
from treadle_schemas.values import EndReason, WaitCode


class Header(Record, tag="header"):
    now_ms: int
    seq: int
    accepted: int
    allocated: int
    paused: bool
    config: Config
    version: int
    resting: dict[str, int]


class NodeRecord(Record, tag="node"):
    name: str
    slot: int
    described: facts.Described | None
    overrides: dict[str, str | None]
    live: bool
    silent: bool
    overdue: bool
    draining: bool
    drained: bool
    drain_deadline_ms: int


class Progress(Record):
    """How a request has fared, if it has not simply started all its containers once."""

    unstarted: int
    again: list[tuple[int, int, int]]
    withdrawn: bool
    failed: bool
    cancelled: bool
    blockers: int
    attempt: int
    failures: int
    broken: EndReason | None
    restart: bool
    peers: list[str] | None
    reason: tuple[WaitCode, str | None, str] | None


class RequestRecord(Record, tag="request"):
    accepted: facts.Accepted
    number: int
    accepted_ms: int
    count: int
    next_index: int
    estimate_ms: int
    level: int
    progress: Progress | None = None


class ContainerRecord(Record, tag="container"):
    request: int
    spot: Spot
    seq: int
    start_ms: int
    end_ms: int
    failures: int = 0
    stop: tuple[EndReason, int, int, int] | None = None
    """The reason, the deadline, and the time and `seq` of `stopping`."""
    dismissed: bool = False


class HoldRecord(Record, tag="hold"):
    held: facts.Held
    since_ms: int


class ParkedRecord(Record, tag="parked"):
    request: int
    on: tuple[str, ...]
    awake: bool


class FreedRecord(Record, tag="freed"):
    node: str


class RuntimesRecord(Record, tag="runtimes"):
    user: str
    last_two_ms: tuple[int, int]


class Footer(Record, tag="footer"):
    records: int


SnapshotRecord = (
    Header
    | NodeRecord
    | facts.Restricted
    | RequestRecord
    | ContainerRecord
    | HoldRecord
    | ParkedRecord
    | FreedRecord
    | facts.Done
    | RuntimesRecord
    | MixRecord
    | PlanRecord
    | Footer
)
