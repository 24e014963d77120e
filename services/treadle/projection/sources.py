"""The five places in the tables where events stand, each as the columns of the `history` view."""

from typing import Final

from msgspec import Struct
from msgspec.structs import asdict, replace

BLOCK_BITS: Final = 10
"""A block of `mentions` has the steps that are equal but for so many bits."""


class Source(Struct, frozen=True, kw_only=True):
    """SQL for each column."""

    tables: str
    step: str
    time_ms: str
    type: str
    app: str = "r.app"
    request: str = "r.id"
    container: str = "NULL"
    node: str = "NULL"
    queue: str = "s.queue"
    author: str = "NULL"
    note: str = "NULL"
    cause: str = "NULL"
    detail: str

    def select(self, condition: str) -> str:
        columns = ", ".join(f"{sql} AS {name}" for name, sql in asdict(self).items() if name != "tables")
        return f"SELECT {columns} FROM {self.tables} WHERE {condition}"


# SQLite leaves out a left join whose columns a query does not use.
_REQUESTS: Final = "requests r LEFT JOIN specs s USING (spec)"
_CONTAINERS: Final = "containers c LEFT JOIN requests r ON r.number = c.request LEFT JOIN specs s USING (spec)"

ACCEPTED: Final = Source(
    tables=_REQUESTS,
    step="r.accepted",
    time_ms="r.accepted_ms",
    type="'accepted'",
    author="r.author",
    note="r.note",
    detail="json_patch(json_set(s.fields, '$.count', r.count), coalesce(r.fields, '{}'))",
)
FINISHED: Final = Source(
    tables=_REQUESTS,
    step="r.finished",
    time_ms="r.finished_ms",
    type="'finished'",
    detail="json_object('status', r.status)",
)
ALLOCATED: Final = Source(
    tables=_CONTAINERS,
    step="c.placed",
    time_ms="c.placed_ms",
    type="'allocated'",
    container="c.container",
    node="c.node",
    cause="c.woken_by",
    detail="json_object('index', c.ordinal, 'attempt', c.attempt, 'gpus', json(c.gpus), 'locality', c.locality)",
)
RELEASED: Final = replace(
    ALLOCATED,
    step="c.ended",
    time_ms="c.ended_ms",
    type="'released'",
    author="c.ended_by",
    cause="(SELECT min(step) FROM events e WHERE e.container = c.container AND e.type = 'stopping')",
    detail="json_object('reason', c.reason, 'exit_code', c.exit_code, "
    "'requeued', json(iif(c.requeued, 'true', 'false')))",
)
OTHER: Final = Source(tables="events e", **{name: f"e.{name}" for name in Source.__struct_fields__ if name != "tables"})

SOURCES: Final = (ACCEPTED, ALLOCATED, RELEASED, FINISHED, OTHER)
HISTORY_VIEW: Final = "CREATE VIEW history AS " + " UNION ALL ".join(s.select(f"{s.step} NOT NULL") for s in SOURCES)
