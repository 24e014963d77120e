"""Requests and containers at any moment, finished ones too. Each list has the newest `limit`, oldest first."""

from collections.abc import Sequence
from typing import Any, Final

import msgspec

from treadle.projection.database import Database
from treadle.projection.moments import Moment
from treadle.projection.past import AMONG, Past
from treadle.projection.rows import to_gpus, to_json
from treadle.views import ContainerRow, RequestRow, Used
from treadle.views.work import request_row

USAGE_OF_THE_LATEST: Final = 100
"""A request's usage is that of so many of its containers."""

_USED: Final = "sum(u.cpu) / sum(samples), max(cpu_peak), sum(u.memory) / sum(samples), max(memory_peak)"
_TESTS: Final = {
    "app": "r.app = :app",
    "request": "r.id = :request",
    "queue": "substr(s.queue || '.', 1, length(:queue) + 1) = :queue || '.'",
    "user": "s.user = :user",
    "node": "c.node = :node",
}


class Among(msgspec.Struct, frozen=True):
    """All that is set must hold. `node` is for containers. With `ended`, what had ended by then is listed too."""

    app: str | None = None
    request: str | None = None
    queue: str | None = None
    user: str | None = None
    node: str | None = None
    ended: bool = False


async def _newest(database: Database, sql: str, key: str, among: Among, step: int, limit: int | None) -> list[Any]:
    bound = msgspec.structs.asdict(among) | {"step": step, "limit": -1 if limit is None else limit}
    tests = "".join(f" AND {test}" for name, test in _TESTS.items() if bound[name] is not None)
    return (await database.read(f"{sql}{tests} ORDER BY {key} DESC LIMIT :limit", bound))[::-1]


async def requests(
    database: Database, then: Moment, among: Among, limit: int | None, past: Past | None = None
) -> tuple[list[RequestRow], list[int], Past | None]:
    """The rows, the requests' numbers, and the state if it took one: only that knows how a live request stands."""
    sql = """SELECT number, app, id, finished <= :step, status, queue, user, priority, coalesce(final_count, count),
        accepted_ms, finished_ms, s.fields, r.fields
        FROM requests r LEFT JOIN specs s USING (spec) WHERE +accepted <= :step"""
    if not among.ended:
        sql += " AND finished IS NULL" if then.is_now else " AND (finished IS NULL OR +finished > :step)"
    found = await _newest(database, sql, "number", among, then.step, limit)
    if live := [(app, id) for _, app, id, finished, *_ in found if not finished]:
        past = past or await then.past(database)
        await past.fetch_requests(live)
    used = await _used_by_requests(database, [number for number, *_ in found])
    rows = []
    for number, app, id, finished, *rest in found:
        request = None if finished or past is None else past.state.request(app, id)
        rows.append(_finished_row(app, id, rest) if request is None else request_row(request))
        rows[-1].used = used.get(number)
    return rows, [number for number, *_ in found], past


def _finished_row(app: str, id: str, row: Sequence[Any]) -> RequestRow:
    status, queue, user, priority, count, accepted_ms, finished_ms, spec, own = row
    fields = msgspec.json.decode(spec) | msgspec.json.decode(own or "{}")
    return RequestRow(
        *(app, id, status, queue, user, priority, count, 0, 0, fields["resources"]),
        accepted=accepted_ms / 1000,
        finished=finished_ms / 1000,
        where=fields.get("where"),
        command=tuple(fields["command"]) if "command" in fields else None,
        env=sorted(fields["env"]) if "env" in fields else None,
    )


async def containers(database: Database, then: Moment, among: Among, limit: int | None) -> list[ContainerRow]:
    stop = "FROM events e WHERE e.container = c.container AND type = 'stopping' AND +step <= :step"
    sql = f"""SELECT container, app, id, ordinal, attempt, node, s.fields, placed_ms, gpus, locality, ended <= :step,
        reason, ended_ms, exit_code, (SELECT json_extract(detail, '$.reason') {stop})
        FROM containers c JOIN requests r ON r.number = c.request LEFT JOIN specs s USING (spec)
        WHERE +placed <= :step"""
    if not among.ended:
        sql += " AND (ended IS NULL OR +ended > :step)"
    found = await _newest(database, sql, "c.number", among, then.step, limit)
    used = await _used_by_containers(database, [row[0] for row in found])
    rows = []
    for id, app, request, index, attempt, node, spec, placed_ms, gpus, locality, ended, *ending, stopping in found:
        resources = msgspec.json.decode(spec)["resources"]
        row = ContainerRow(id, app, request, index, attempt, node, "running", resources, placed_ms / 1000)
        row.gpus, row.locality, row.used = to_gpus(gpus), locality, used.get(id)
        if ended:
            row.status, row.reason, row.ended, row.exit_code = "ended", ending[0], ending[1] / 1000, ending[2]
        elif stopping:
            row.status, row.reason = "stopping", stopping
        rows.append(row)
    return rows


async def _used_by_containers(database: Database, ids: Sequence[str]) -> dict[str, Used]:
    sql = f"SELECT container, {_USED} FROM usage_sums u WHERE container {AMONG} GROUP BY container"
    return {id: _used(rest) for id, *rest in await database.read(sql, {"keys": to_json(ids)})}


async def _used_by_requests(database: Database, numbers: Sequence[int]) -> dict[int, Used]:
    latest = (
        f"SELECT container FROM containers WHERE request = k.value ORDER BY number DESC LIMIT {USAGE_OF_THE_LATEST}"
    )
    sql = (
        f"SELECT k.value, {_USED} FROM json_each(?) k CROSS JOIN usage_sums u WHERE container IN ({latest}) GROUP BY 1"
    )
    return {number: _used(rest) for number, *rest in await database.read(sql, (to_json(numbers),))}


def _used(row: Sequence[float]) -> Used:
    return Used(round(row[0], 3), round(row[1], 3), round(row[2]), round(row[3]))
