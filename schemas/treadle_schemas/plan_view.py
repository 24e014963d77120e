"""The plan as `treadle plan` and the gateway show it. Times are in seconds; resources in cores, bytes and devices."""

from typing import Literal

from msgspec import Struct

from treadle_schemas.plan import Mode

Quantities = dict[str, int | float]


class Span(Struct, gc=False):
    """A stretch of time in which nothing changes. `free` is what is neither promised nor in maintenance."""

    start: float
    end: float
    promised: Quantities
    maintenance: Quantities
    free: Quantities


class Group(Struct, gc=False):
    """Some live nodes that are not draining, over time."""

    name: str
    nodes: int
    capacity: Quantities
    spans: list[Span]


class StageRow(Struct, gc=False):
    """A stage's window: the next or current one, if it recurs. `resources` are one container's."""

    stage: int
    start: float
    end: float
    state: Literal["planned", "open", "over"]
    count: int
    resources: Quantities
    where: str | None
    nodes: dict[str, int]


class ReservationRow(Struct, gc=False):
    app: str
    id: str
    queue: str
    mode: Mode
    users: tuple[str, ...]
    earliest: float
    deadline: float | None
    every: float | None
    stages: list[StageRow]


class MaintenanceRow(Struct, gc=False):
    node: str
    start: float
    end: float


class Plan(Struct, gc=False):
    """Each group's spans cover the time from `time` to `until`."""

    time: float
    until: float
    groups: list[Group]
    reservations: list[ReservationRow]
    maintenance: list[MaintenanceRow]
