"""Pages of events. A page costs about the page, whatever the length of the journal."""

from collections.abc import Sequence
from typing import Any, Final

import msgspec

from treadle.errors import TreadleError
from treadle.projection.database import Database
from treadle.projection.events import Event, Filter
from treadle.projection.rows import to_json
from treadle.projection.sources import BLOCK_BITS, OTHER, SOURCES, Source
from treadle.projection.wording import cause_words, sentence

_MOST_BLOCKS: Final = 256


async def page(
    database: Database, wanted: Filter, before: int | None = None, after: int | None = None, limit: int = 50
) -> list[Event]:
    """Oldest first: the first `limit` events after a step if `after` is given, else the last before `before`."""
    if wanted.request is not None and wanted.app is None:
        raise TreadleError("request: ids are an app's own; name the app too")
    last_step = "SELECT coalesce((SELECT step FROM entries WHERE time_ms <= ? ORDER BY time_ms DESC, entry DESC), 0)"
    # The upper bound is fixed first, so that a commit between two of the queries below cannot leave a hole.
    [(high,)] = await database.read(last_step, (2**62 if wanted.to_ms is None else wanted.to_ms,))
    [(low,)] = await database.read(last_step, (-1 if wanted.from_ms is None else wanted.from_ms - 1,))
    low, high = max(low, min(after or 0, high)) + 1, high if before is None else min(high, max(0, before - 1))
    order = "DESC" if after is None else "ASC"
    bound = msgspec.structs.asdict(wanted) | {"types": to_json(wanted.types), "low": low, "high": high, "limit": limit}
    bound["number"] = _number(wanted.container)
    if wanted.container or wanted.request or wanted.node or not (wanted.app or wanted.by or wanted.queue):
        steps = await _steps(database, wanted, bound, order, in_blocks=False)
    else:
        steps = await _steps_in_blocks(database, wanted, bound, order)
    return await events_at(database, steps[:limit])


def _number(container: str | None) -> int:
    digits = (container or "")[1:]
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 19 else 0


async def _steps_in_blocks(database: Database, wanted: Filter, bound: dict[str, Any], order: str) -> list[int]:
    """Looks only at the blocks that mention the app, the author and the queue: a few at first, then more."""
    first, *others = [name for name in ("app", "by", "queue") if getattr(wanted, name)]
    also = "".join(f" AND EXISTS (SELECT 1 FROM mentions WHERE name = :{name} AND block = m.block)" for name in others)
    sql = f"SELECT block FROM mentions m WHERE name = :{first} AND block BETWEEN :first AND :last{also}"
    left = {"first": bound["low"] >> BLOCK_BITS, "last": bound["high"] >> BLOCK_BITS}
    steps: list[int] = []
    count = 1
    while len(steps) < bound["limit"]:
        blocks = [
            block for (block,) in await database.read(f"{sql} ORDER BY block {order} LIMIT {count}", bound | left)
        ]
        if not blocks:
            break
        steps += await _steps(database, wanted, bound | {"blocks": to_json(blocks)}, order, in_blocks=True)
        left |= {"last": blocks[-1] - 1} if order == "DESC" else {"first": blocks[-1] + 1}
        count = min(2 * count, _MOST_BLOCKS)
    return steps


async def _steps(database: Database, wanted: Filter, bound: dict[str, Any], order: str, in_blocks: bool) -> list[int]:
    queries = [query for source in SOURCES if (query := _query(source, wanted, order, in_blocks))]
    found = await database.read(" UNION ALL ".join(f"SELECT * FROM ({query})" for query in queries), bound)
    return sorted((step for (step,) in found), reverse=order == "DESC")


def _query(source: Source, wanted: Filter, order: str, in_blocks: bool) -> str | None:
    """SQL for a source's steps. A plus before a column keeps SQLite from using its index, so one index is left."""
    columns = {"app": source.app, "request": source.request, "container": source.container, "node": source.node}
    columns = {name: sql for name, sql in (columns | {"by": source.author}).items() if getattr(wanted, name)}
    if "NULL" in columns.values() or (
        wanted.types and source is not OTHER and source.type.strip("'") not in wanted.types
    ):
        return None
    tests = [f"+{sql} = :{name}" for name, sql in columns.items()]
    if wanted.queue:
        tests.append(f"substr(+{source.queue} || '.', 1, length(:queue) + 1) = :queue || '.'")
    if wanted.types and source is OTHER:
        tests.append("e.type IN (SELECT value FROM json_each(:types))")
    tables, step, key = source.tables, f"+{source.step}", source.step
    if index := _by_index(source, wanted):
        tests.append(index)
        key = {"c.placed": "c.number", "e.step": "e.step"}.get(source.step, step)  # An index has these in order.
    elif in_blocks:
        tables = f"json_each(:blocks) b CROSS JOIN {tables}"
        tests.append(f"{source.step} BETWEEN b.value << {BLOCK_BITS} AND ((b.value + 1) << {BLOCK_BITS}) - 1")
        key = step
    else:
        step = source.step
    tests.append(f"{step} BETWEEN :low AND :high")
    return f"SELECT {source.step} FROM {tables} WHERE {' AND '.join(tests)} ORDER BY {key} {order} LIMIT :limit"


def _by_index(source: Source, wanted: Filter) -> str | None:
    if wanted.container:
        return "e.container = :container" if source is OTHER else "c.number = :number"
    if wanted.request and (source is OTHER or source.container == "NULL"):
        return f"{source.app} = :app AND {source.request} = :request"
    if wanted.request:
        return "c.request IN (SELECT number FROM requests WHERE app = :app AND id = :request)"
    return f"{source.node} = :node" if wanted.node else None


async def events_at(database: Database, steps: Sequence[int]) -> list[Event]:
    """With their causes in words, and the causes of those: a release woke this one, and a cancel caused that."""
    events = await _plain_events(database, steps)
    known = {event.step: event for event in events}
    for _ in range(3):
        missing = {event.cause_step for event in known.values() if event.cause_step} - known.keys()
        known |= {event.step: event for event in await _plain_events(database, list(missing))}
    for step in sorted(known):
        event = known[step]
        cause = known.get(event.cause_step or 0)
        event.cause = cause_words(event, cause)
    return events


async def _plain_events(database: Database, steps: Sequence[int]) -> list[Event]:
    sql = " UNION ALL ".join(
        source.select(f"{source.step} IN (SELECT value FROM json_each(:steps))") for source in SOURCES
    )
    events = []
    for step, time_ms, type, *subjects, cause, text in (
        await database.read(sql, {"steps": to_json(steps)}) if steps else ()
    ):
        detail = {name: value for name, value in msgspec.json.decode(text).items() if value is not None}
        app, request, container, node, queue, by, note = subjects
        event = Event(
            step, time_ms / 1000, type, app, request, container, node, queue, by, note, "", None, cause, detail
        )
        event.message = sentence(event)
        events.append(event)
    return sorted(events, key=lambda event: event.step)
