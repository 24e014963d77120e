"""What the commands print and the gateway serves. Amounts are in cores, bytes and devices; times are in seconds."""

from typing import Generic, Literal, TypeAlias, TypeVar

from msgspec import Struct

from treadle_schemas.values import EndReason, Locality, Places, Status, WaitCode

Row = TypeVar("Row")
Resources: TypeAlias = dict[str, int | float]
NodeStatus: TypeAlias = Literal["ready", "unhealthy", "silent", "busy", "draining", "drained", "lost", "expected"]


class Page(Struct, Generic[Row]):
    """While more follows, `next` is what to pass as `after`."""

    items: list[Row]
    next: str | None = None
    total: int | None = None


class NodeRow(Struct):
    """A `busy` node still runs a released container. An `expected` one has labels, but has sent no heartbeat."""

    node: str
    rack: str
    status: NodeStatus
    address: str | None
    labels: dict[str, str]
    total: Resources
    free: Resources
    containers: int
    devices: list[float]
    """The free part of each GPU."""


class LabelRow(Struct):
    """The live nodes with one value of a label."""

    key: str
    value: str
    nodes: int
    total: Resources
    free: Resources
    exclusive: bool


class QueueRow(Struct):
    """`running` counts containers and `waiting` requests, those of its children too. `share` is the dominant one."""

    queue: str
    leaf: bool
    weight: float
    share: float
    used: Resources
    guarantee: Resources
    max: Resources
    user_max: Resources
    running: int
    waiting: int


class AppRow(Struct):
    """`running` and `waiting` count containers. They are null for an app with more than 10,000 live requests."""

    app: str
    requests: int
    running: int | None
    waiting: int | None
    allow: Places | None
    deny: Places | None


class Used(Struct):
    """What a container's node has reported of it: means and peaks."""

    cpu: float
    cpu_peak: float
    memory: float
    memory_peak: float


class RequestRow(Struct):
    """`running` and `waiting` count containers. `code`, `field` and `message` are those of its last `waiting`."""

    app: str
    request: str
    status: Literal["waiting", "running"] | Status | Literal["unknown"]
    queue: str
    user: str | None
    priority: int
    count: int
    running: int
    waiting: int
    resources: Resources
    accepted: float
    finished: float | None = None
    where: str | None = None
    code: WaitCode | None = None
    field: str | None = None
    message: str | None = None
    command: tuple[str, ...] | None = None
    env: list[str] | None = None
    """The names only."""
    used: Used | None = None
    """By each of its latest containers. Only the audit store knows it."""


class ContainerRow(Struct):
    """`reason` says why it is stopping, or has ended. Only the audit store knows what it `used`."""

    container: str
    app: str
    request: str
    index: int
    attempt: int
    node: str
    status: Literal["running", "stopping", "ended"]
    resources: Resources
    started: float
    gpus: tuple[int, ...] | None = None
    locality: Locality | None = None
    reason: EndReason | Literal["unknown"] | None = None
    ended: float | None = None
    exit_code: int | None = None
    used: Used | None = None


class DemandRow(Struct):
    """Waiting containers of one shape, constraint and reason. The oldest has waited `since`."""

    resources: Resources
    queue: str
    where: str | None
    nodes: tuple[str, ...]
    racks: tuple[str, ...]
    gang: bool
    code: WaitCode | None
    field: str | None
    requests: int
    containers: int
    since: float


class Summary(Struct):
    """`running` counts containers and `waiting` requests. `version` is the configuration's."""

    time: float
    paused: bool
    version: int
    nodes: dict[NodeStatus, int]
    total: Resources
    used: Resources
    running: int
    waiting: int
