"""The keyword arguments of `App.request` and `App.reserve`, for type checkers. They are the messages' own fields."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict

from treadle_schemas.inputs import Stage
from treadle_schemas.values import Affinity, Dependency, Duration, Instant, Places, Quantity, Relax, Role, Spread

Json = Mapping[str, Any]


class RequestFields(TypedDict, total=False):
    resources: Required[Mapping[str, Quantity]]
    count: int
    command: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    queue: str
    user: str
    priority: int
    role: Role
    where: str
    prefer: str
    nodes: Sequence[str]
    racks: Sequence[str]
    relax: Relax
    deny: Places | Json
    gang: bool
    same: str
    spread: Spread | Json
    near: Affinity | Json
    avoid: Affinity | Json
    max_runtime: Duration
    max_running: int
    after: Sequence[Dependency | Json]
    owner: str
    reservation: str
    stage: int
    reservation_app: str
    requeue: bool
    retries: int
    grace: Duration
    note: str


class ReserveFields(TypedDict, total=False):
    stages: Required[Sequence[Stage | Json]]
    earliest: Instant
    deadline: Instant
    mode: Literal["all", "any", "order", "order_no_gap"]
    every: Duration
    queue: str
    users: Sequence[str]
    note: str
