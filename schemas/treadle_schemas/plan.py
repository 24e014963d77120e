"""The facts of the plan: reservations and maintenance windows."""

from typing import Literal

from treadle_schemas.terms import Amounts, Fact, Record
from treadle_schemas.values import Places

Mode = Literal["all", "any", "order", "order_no_gap"]
Step = Literal["near", "open", "lent", "empty", "over"]
"""What happens to a window. From `near` on, its nodes are cleared in time. A stage's unused room is `lent` to other
work; a node in maintenance becomes `empty`."""


class StageSpec(Record):
    """A stage, normalised."""

    resources: Amounts
    count: int
    duration_ms: int
    where: str | None = None
    places: Places | None = None
    deny: Places | None = None


class Promise(Record):
    """What a `reserve` asked for, normalised. `every_ms` is 0 unless it recurs."""

    stages: tuple[StageSpec, ...]
    mode: Mode
    earliest_ms: int
    deadline_ms: int | None
    every_ms: int
    queue: str
    users: tuple[str, ...]


class Planned(Record):
    """When a stage is promised, and how many of its containers on each node."""

    stage: int
    start_ms: int
    end_ms: int
    nodes: dict[str, int]


class ReservationFact(Fact):
    """A fact about one reservation."""

    app: str
    id: str


class Granted(ReservationFact, tag="granted"):
    promise: Promise
    planned: list[Planned]


class Regranted(ReservationFact, tag="regranted"):
    """The `reserve` came again, and is answered again."""


class Repacked(ReservationFact, tag="repacked"):
    """A stage keeps its times on other nodes. `nodes` has the counts that changed; 0 leaves a node."""

    stage: int
    nodes: dict[str, int]
    cause: str


class Moved(ReservationFact, tag="moved"):
    """The stages `left` lose their times and nodes, and those `planned` get new ones."""

    left: list[int]
    planned: list[Planned]
    cause: str


class Dropped(ReservationFact, tag="dropped"):
    message: str


class Unreserved(ReservationFact, tag="unreserved"):
    """Its app withdrew it."""


class StageAdvanced(ReservationFact, tag="stage_advanced"):
    stage: int
    step: Step


class Displaced(ReservationFact, tag="displaced"):
    """An older reservation has taken its room on these nodes, so it must be repaired in turn."""

    nodes: list[str]
    cause: str


class Reviewed(ReservationFact, tag="reviewed"):
    """After a change, the reservation was looked at. It stands, as the facts before this one have left it."""

    lingers: bool = False
    """It keeps claims on nodes that it may no longer use, because its containers run there."""


class MaintenancePlanned(Fact, tag="maintenance_planned"):
    node: str
    start_ms: int
    end_ms: int


class MaintenanceAdvanced(Fact, tag="maintenance_advanced"):
    node: str
    start_ms: int
    end_ms: int
    step: Step


class MaintenanceCancelled(Fact, tag="maintenance_cancelled"):
    """All of a node's windows."""

    node: str


PlanFact = (
    Granted
    | Regranted
    | Repacked
    | Moved
    | Dropped
    | Unreserved
    | StageAdvanced
    | Displaced
    | Reviewed
    | MaintenancePlanned
    | MaintenanceAdvanced
    | MaintenanceCancelled
)
