"""An event of the history, and the ways to ask for some."""

from typing import Any

import msgspec


class Filter(msgspec.Struct, frozen=True):
    """All that is set must hold. `request` is one of `app`, `queue` includes its children, and both times count."""

    app: str | None = None
    request: str | None = None
    container: str | None = None
    node: str | None = None
    queue: str | None = None
    by: str | None = None
    from_ms: int | None = None
    to_ms: int | None = None
    types: tuple[str, ...] = ()


class Event(msgspec.Struct):
    """An input or a decision. `cause` says in words what led to it; `cause_step` is that event, if it is one."""

    step: int
    time: float
    type: str
    app: str | None
    request: str | None
    container: str | None
    node: str | None
    queue: str | None
    by: str | None
    note: str | None
    message: str
    cause: str | None
    cause_step: int | None
    detail: dict[str, Any]
