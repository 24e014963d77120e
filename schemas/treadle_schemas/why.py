"""The answers of `why`. Times are in seconds since the epoch."""

from typing import Literal

from msgspec import Struct

from treadle_schemas.values import Locality, WaitCode


class Removal(Struct):
    """So many of the nodes that were left fail the constraint in `field`."""

    field: str
    nodes: int
    words: str


class Ahead(Struct):
    """A request that comes first. If it `holds`, room that both could use is kept for it."""

    app: str
    request: str
    queue: str
    priority: int
    waiting: int
    holds: bool


class Change(Struct):
    """What to do so that the request finds room now. `fields` are those of the request or the configuration."""

    fields: list[str]
    words: str


StartSource = Literal["hold", "preemption", "reservation", "locality_wait", "max_runtime"]


class Wait(Struct):
    """Why some of a request's containers wait. Of the live `nodes`, the constraints have `removed` some, in turn."""

    code: WaitCode
    field: str | None
    message: str
    waiting: int
    nodes: int
    removed: list[Removal]
    ahead_count: int
    ahead: list[Ahead]
    """The first few."""
    expected_start: float | None
    expected_from: StartSource | None
    change: Change | None
    """The smallest."""
    other_changes: list[Change]


class Choice(Struct):
    """Why a container got its node: of the live `nodes` some were `removed`, and `rule` chose among the rest."""

    container: str
    node: str
    time: float
    nodes: int
    removed: list[Removal]
    candidates: int
    rule: Literal["reservation", "preemption", "named", "only", "packing", "tightest"]
    locality: Locality | None
    preferred: bool | None
    """Whether the node met `prefer`, if the request has one."""
    free: dict[str, int | float]
    """On the node, just before."""
    message: str
