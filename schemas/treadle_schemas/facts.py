"""What the scheduler decided, as the journal keeps it. A fact's time is its entry's."""

from treadle_schemas.config import Config
from treadle_schemas.plan import PlanFact
from treadle_schemas.terms import Amounts, Fact, Launch, Record, Spec, Spot, Ties
from treadle_schemas.values import EndReason, Places, RejectCode, Source, Status, WaitCode

# The cluster


class Configured(Fact, tag="configured"):
    config: Config
    version: int


class Paused(Fact, tag="paused"):
    paused: bool


# Nodes


class Described(Fact, tag="described"):
    """A node joined, came back, or now says something else of itself."""

    node: str
    rack: str
    resources: Amounts
    labels: dict[str, str]
    address: str | None = None
    boot: str | None = None
    healthy: bool = True
    runs: bool = True
    haunted: bool = False
    """It still runs a container that the scheduler has released."""


class Labelled(Fact, tag="labelled"):
    """All that operators have said of a node's labels. None hides a label."""

    node: str
    overrides: dict[str, str | None]


class Draining(Fact, tag="draining"):
    node: str
    deadline_ms: int | None = None


class Drained(Fact, tag="drained"):
    node: str


class Undrained(Fact, tag="undrained"):
    node: str


class Silenced(Fact, tag="silenced"):
    """A node takes nothing new until it is described again. If `overdue`, only a pause keeps it from being lost."""

    node: str
    overdue: bool = False


class Lost(Fact, tag="lost"):
    node: str


class Forgotten(Fact, tag="forgotten"):
    node: str


# Requests


class Restricted(Fact, tag="restricted"):
    app: str
    allow: Places | None = None
    deny: Places | None = None


class Accepted(Fact, tag="accepted"):
    app: str
    id: str
    count: int
    spec: Spec
    nodes: tuple[str, ...] = ()
    racks: tuple[str, ...] = ()
    launch: Launch | None = None
    ties: Ties | None = None


class Done(Record, tag="done"):
    """No fact, but what the state keeps of a finished request for as long as its id is remembered."""

    accepted: Accepted
    status: Status
    time_ms: int


class RequestFact(Fact):
    """A fact about one known request."""

    app: str
    id: str


class Repeated(RequestFact, tag="repeated"):
    """The request came again, and is answered again."""


class Resized(RequestFact, tag="resized"):
    count: int


class Withdrawn(RequestFact, tag="withdrawn"):
    """Nothing more of the request starts. `cause` is set unless a `cancel` asked for it."""

    cause: str | None = None


class Relaxed(RequestFact, tag="relaxed"):
    """After `locality_wait`, a wider level is open: 1 is the named nodes' racks, 2 anywhere."""

    level: int


class Promoted(RequestFact, tag="promoted"):
    """After `promote_after`, the request goes before shorter ones."""


class Placed(RequestFact, tag="placed"):
    spots: list[Spot]


class Finished(RequestFact, tag="finished"):
    status: Status


# Containers


class Stopping(Fact, tag="stopping"):
    """`cause` names what the stop is for, in words, such as "request etl/maps"."""

    container: str
    reason: EndReason
    deadline_ms: int
    cause: str | None = None


class Dismissed(Fact, tag="dismissed"):
    """A container was cancelled while it was stopping for another reason. That reason stands."""

    container: str


class Ended(Fact, tag="ended"):
    container: str
    reason: EndReason
    exit_code: int | None = None
    requeued: bool = False


# Waiting


class Waiting(Fact, tag="waiting"):
    """These requests, each an (app, id), have a new reason to wait."""

    requests: list[tuple[str, str]]
    code: WaitCode
    message: str
    field: str | None = None


class Parked(RequestFact, tag="parked"):
    """The request and those like it are not tried again until something happens to what `on` names."""

    on: tuple[str, ...]


class Held(RequestFact, tag="held"):
    """Room for so many containers on each node is kept for the request; no nodes end its hold.

    `start_ms` is when the room will be free, if that is known. A hold with `victims` is firm: it keeps what
    those containers free, against every other request.
    """

    nodes: dict[str, int]
    start_ms: int | None = None
    victims: tuple[str, ...] = ()


class Rested(Fact, tag="rested"):
    """After a long search for victims in vain, a queue does not search again before `until_ms`."""

    queue: str
    until_ms: int


class Settled(Fact, tag="settled"):
    """All the room that had come free has been offered."""


# Answers


class Applied(Fact, tag="applied"):
    ref: str
    app: str | None = None
    node: str | None = None
    remark: str | None = None


class Rejected(Fact, tag="rejected"):
    code: RejectCode
    message: str
    source: Source
    field: str | None = None
    app: str | None = None
    request: str | None = None
    ref: str | None = None


class Synced(Fact, tag="synced"):
    """`sync` was answered, with so many requests and containers in each part."""

    parts: list[int]
    ref: str | None = None
    app: str | None = None
    node: str | None = None


AnyFact = (
    Configured
    | Paused
    | Described
    | Labelled
    | Draining
    | Drained
    | Undrained
    | Silenced
    | Lost
    | Forgotten
    | Restricted
    | Accepted
    | Repeated
    | Resized
    | Withdrawn
    | Relaxed
    | Promoted
    | Placed
    | Finished
    | Stopping
    | Dismissed
    | Ended
    | Waiting
    | Parked
    | Held
    | Rested
    | Settled
    | Applied
    | Rejected
    | Synced
    | PlanFact
)
