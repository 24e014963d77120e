"""What the scheduler publishes. Readers ignore fields and types that they don't know."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from treadle_schemas import topics
from treadle_schemas.values import EndReason, Locality, Places, RejectCode, Source, Status, WaitCode


class Announcement(Struct, omit_defaults=True, gc=False):
    """`time` is in seconds since the epoch. `seq` is unique in the cluster and rises in the order of the decisions."""

    time: float
    seq: int


class Allocated(Announcement, tag="allocated"):
    """A container has room on a node. Resources are in cores, bytes and devices."""

    container: str
    app: str
    request: str
    index: int
    attempt: int
    node: str
    rack: str
    resources: dict[str, int | float]
    address: str | None = None
    gpus: tuple[int, ...] | None = None
    locality: Locality | None = None
    user: str | None = None
    peers: list[str] | None = None
    command: tuple[str, ...] | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None
    count: int | None = None
    """The request's `count`, where there is a `command`."""


class Stopping(Announcement, tag="stopping"):
    """A container must stop. Its room stays taken until that is confirmed, or `deadline` passes."""

    container: str
    app: str
    request: str
    node: str
    reason: EndReason
    deadline: float


class Released(Announcement, tag="released"):
    """A container has ended, and its room is free."""

    container: str
    app: str
    request: str
    index: int
    attempt: int
    node: str
    reason: EndReason
    requeued: bool
    exit_code: int | None = None


class Accepted(Announcement, tag="accepted"):
    """A request is recorded."""

    app: str
    request: str


class Finished(Announcement, tag="finished"):
    """Nothing of a request runs or waits any more."""

    app: str
    request: str
    status: Status


class Waiting(Announcement, tag="waiting"):
    """Why some of a request's containers are left over. Sent when the reason changes."""

    app: str
    request: str
    code: WaitCode
    message: str
    field: str | None = None


class Rejected(Announcement, tag="rejected"):
    """An input changed nothing. `message` names the field and the fix."""

    code: RejectCode
    message: str
    source: Source
    field: str | None = None
    app: str | None = None
    request: str | None = None
    ref: str | None = None


class Applied(Announcement, tag="applied"):
    """The input with this `ref` took effect. It follows the input's other outputs; `node` is that of a `sync`."""

    ref: str
    app: str | None = None
    node: str | None = None
    remark: str | None = None
    """Set if the input was valid, but names something that the scheduler has never heard of."""


class RequestState(Struct, omit_defaults=True, gc=False):
    """A request that has not finished. `code` and `message` say why containers wait, if some do."""

    app: str
    request: str
    count: int
    waiting: int
    running: int
    code: WaitCode | None = None
    message: str | None = None


class State(Announcement, tag="state"):
    """One part of the answer to `sync`. `stopping` repeats the stops that await confirmation.

    The first part for an app has its `allow` and `deny` lists.
    """

    ref: str | None
    requests: list[RequestState]
    containers: list[Allocated]
    last: bool
    stopping: list[Stopping] = []
    app: str | None = None
    node: str | None = None
    allow: Places | None = None
    deny: Places | None = None


class PlannedStage(Struct, gc=False):
    """When a stage's containers are promised."""

    stage: int
    start: float
    end: float


class Reserved(Announcement, tag="reserved"):
    """A reservation is granted."""

    app: str
    reservation: str
    stages: list[PlannedStage]


class ReservationMoved(Announcement, tag="reservation_moved"):
    """A reservation has new times."""

    app: str
    reservation: str
    stages: list[PlannedStage]


class ReservationDropped(Announcement, tag="reservation_dropped"):
    """A reservation can no longer be kept."""

    app: str
    reservation: str
    message: str


class Drained(Announcement, tag="drained"):
    """A draining node is empty."""

    node: str


Allocation = Allocated | Stopping | Released
Outcome = (
    Accepted
    | Finished
    | Waiting
    | Rejected
    | Applied
    | State
    | Reserved
    | ReservationMoved
    | ReservationDropped
    | Drained
)
Output = Allocation | Outcome


def route(output: Output) -> tuple[str, str]:
    """An output's topic, and the key that chooses its partition: its node, its app, or "" if it has neither."""
    if isinstance(output, (Allocated, Released, Stopping)):
        return topics.ALLOCATIONS, output.node
    if isinstance(output, Drained):
        return topics.OUTCOMES, output.node
    if isinstance(output, (State, Applied)):
        return topics.OUTCOMES, output.app or output.node or ""
    return topics.OUTCOMES, output.app or ""


HIDDEN: Final = "(hidden)"


def redacted(output: Output) -> Output:
    """The output as it may be shown: with the names in `env`, and never their values."""
    if isinstance(output, State):
        return replace(output, containers=[_without_values(container) for container in output.containers])
    return _without_values(output) if isinstance(output, Allocated) else output


def _without_values(container: Allocated) -> Allocated:
    return replace(container, env=dict.fromkeys(container.env, HIDDEN)) if container.env else container
