"""What nodes, operators and applications publish."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from treadle_schemas import limits, topics
from treadle_schemas.config import Config
from treadle_schemas.values import (
    Affinity,
    Count,
    Dependency,
    Duration,
    Expression,
    Instant,
    Integer,
    LabelValue,
    Name,
    Natural,
    Note,
    Places,
    Quantity,
    RejectCode,
    Relax,
    Resources,
    Role,
    Spread,
)

Labels = Annotated[dict[Name, LabelValue], Meta(max_length=limits.LABELS_ON_A_NODE)]


class Exit(Struct, gc=False):
    """A container whose process has ended."""

    container: Name
    exit_code: Integer = 0


class Heartbeat(Struct, tag="heartbeat", kw_only=True, omit_defaults=True, gc=False):
    """A node's whole description. The first one registers it."""

    node: Name
    resources: Resources
    rack: Name = "default"
    address: Name | None = None
    labels: Labels = {}
    healthy: bool = True
    boot: Name | int | None = None
    seen: Natural | None = None
    running: list[Name] | None = None
    exited: list[Exit] = []
    runs: bool = True
    usage: dict[Name, dict[Name, Quantity]] = {}


class Command(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Any input but a heartbeat. `by` and `note` go to the audit; `ref` asks for `applied` or `rejected`."""

    by: Name | None = None
    note: Note | None = None
    ref: Name | None = None


class Label(Command, tag="label", kw_only=True):
    """An operator's word on a node's labels: `set` overrides, `remove` hides, `reset` hands back to the node."""

    node: Name
    set: Labels = {}
    remove: tuple[Name, ...] = ()
    reset: tuple[Name, ...] = ()


class Drain(Command, tag="drain", kw_only=True):
    """Ends placement on a node. With `start` and `end` it is a maintenance window."""

    node: Name
    timeout: Duration | None = None
    start: Instant | None = None
    end: Instant | None = None


class Undrain(Command, tag="undrain", kw_only=True):
    """Ends a node's drain, and withdraws its maintenance windows."""

    node: Name


class Forget(Command, tag="forget", kw_only=True):
    """Drops all that is known of a lost node."""

    node: Name


class Configure(Command, tag="configure", kw_only=True):
    """Replaces the whole configuration, or nothing."""

    config: Config
    if_version: Natural | None = None


class Pause(Command, tag="pause", kw_only=True):
    """Ends placement, preemption and verdicts of node loss until `resume`."""


class Resume(Command, tag="resume", kw_only=True):
    """Ends a pause."""


class Request(Command, tag="request", kw_only=True):
    """Asks for `count` containers. Sent again with the same meaning, it starts nothing."""

    app: Name
    id: Name
    resources: Resources
    count: Count = 1
    nodes: tuple[Name, ...] | None = None
    racks: tuple[Name, ...] | None = None
    after: tuple[Dependency, ...] = ()
    owner: Name | None = None
    command: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    cwd: str | None = None
    env: dict[Name, str] | None = None
    # From here on stand the fields that many requests have in common; the core reads them as one key.
    queue: Name = "default"
    user: Name | None = None
    priority: Integer = 0
    role: Role = "task"
    where: Expression | None = None
    prefer: Expression | None = None
    relax: Relax = "none"
    deny: Places | None = None
    gang: bool = False
    same: Name | None = None
    spread: Spread | None = None
    near: Affinity | None = None
    avoid: Affinity | None = None
    max_runtime: Duration | None = None
    max_running: Count | None = None
    reservation: Name | None = None
    stage: Natural = 0
    reservation_app: Name | None = None
    requeue: bool = True
    retries: Natural = 0
    grace: Duration = 30


class Resize(Command, tag="resize", kw_only=True):
    """Changes a request's `count`. Shrinking withdraws only containers that wait."""

    app: Name
    id: Name
    count: Count


class Release(Command, tag="release", kw_only=True):
    """Says that a container has ended, or confirms its stop. A null `exit_code` means that none is known."""

    app: Name
    container: Name
    exit_code: Integer | None = 0


class Cancel(Command, tag="cancel", kw_only=True):
    """Withdraws a request, or all of an app's, and stops its containers. With `containers`, stops only those."""

    app: Name
    id: Name | None = None
    keep_running: bool = False
    containers: tuple[Name, ...] | None = None


class Restrict(Command, tag="restrict", kw_only=True):
    """Replaces an app's allow and deny lists, for all its requests and reservations."""

    app: Name
    allow: Places | None = None
    deny: Places | None = None


class Stage(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Containers that a reservation promises together, for `duration`."""

    resources: Resources
    duration: Duration
    count: Count = 1
    where: Expression | None = None
    nodes: tuple[Name, ...] | None = None
    racks: tuple[Name, ...] | None = None
    deny: Places | None = None


class Reserve(Command, tag="reserve", kw_only=True):
    """Promises each stage's containers as early as fits between `earliest` and `deadline`."""

    app: Name
    id: Name
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1)]
    earliest: Instant | None = None
    deadline: Instant | None = None
    mode: Literal["all", "any", "order", "order_no_gap"] = "all"
    every: Duration | None = None
    queue: Name = "default"
    users: tuple[Name, ...] = ()


class Unreserve(Command, tag="unreserve", kw_only=True):
    """Withdraws a reservation."""

    app: Name
    id: Name


class Sync(Command, tag="sync", kw_only=True):
    """Asks for the `state` of one app or one node."""

    app: Name | None = None
    node: Name | None = None


class NodeLost(Command, tag="node_lost", kw_only=True):
    """The verdict that a node is gone. The scheduler's liveness makes it, or an event file; no topic takes it."""

    node: Name


class NodeSilent(Command, tag="node_silent", kw_only=True):
    """The verdict that a node takes nothing new until it is heard again. No topic takes it."""

    node: Name


class Unreadable(Struct, tag="unreadable", kw_only=True, omit_defaults=True):
    """Stands in for a record that is no valid input, with what could be read of it."""

    message: str
    code: RejectCode = "invalid"
    field: str | None = None
    app: str | None = None
    request: str | None = None
    ref: str | None = None


Input = (
    Heartbeat
    | Label
    | Drain
    | Undrain
    | Forget
    | Configure
    | Pause
    | Resume
    | Request
    | Resize
    | Release
    | Cancel
    | Restrict
    | Reserve
    | Unreserve
    | Sync
)
Verdict = NodeLost | NodeSilent
Message = Input | Verdict | Unreadable

BY_TOPIC: dict[str, tuple[type[Input], ...]] = {
    topics.HEARTBEATS: (Heartbeat,),
    topics.LABELS: (Label, Drain, Undrain, Forget),
    topics.CONFIG: (Configure, Pause, Resume),
    topics.REQUESTS: (Request, Resize, Release, Cancel, Restrict, Reserve, Unreserve, Sync),
}
TOPIC_OF: dict[str, str] = {str(t.__struct_config__.tag): topic for topic, types in BY_TOPIC.items() for t in types}
"""The topic for each `type`."""

FILE = ""
"""The `topic` of an input that came from a line of an event file; its `offset` is the line's number."""
VERDICTS = "verdicts"
"""The `topic` of a verdict that the scheduler itself made."""


class Received(Struct, gc=False):
    """An input, and where it stood."""

    topic: str
    partition: int
    offset: int
    message: Message
