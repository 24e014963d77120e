"""Who held how much, for how long, and how much of it they used."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Final

import msgspec

from treadle.errors import TreadleError
from treadle.projection.database import Database
from treadle.projection.moments import Moment
from treadle_schemas.decode import suggest

HOUR_MS: Final = 3_600_000
GIB: Final = 1 << 30

_COLUMNS: Final = {"queue": "s.queue", "user": "s.user", "app": "r.app"}
_LABEL: Final = """(SELECT value FROM json_each(
    (SELECT labels FROM nodes n WHERE n.node = c.node AND step <= c.placed ORDER BY step DESC LIMIT 1)
) WHERE key = :{})"""
_SUM: Final = "(SELECT sum({}) / sum(samples) FROM usage_sums u WHERE u.container = c.container)"


class Account(msgspec.Struct):
    """What a group's containers held within the period. `other_hours` has the custom resources.

    The rest is of the containers whose nodes reported `usage`: what they used, and its part of what they held.
    """

    group: dict[str, str | None]
    containers: int
    core_hours: float
    gib_hours: float
    gpu_hours: float
    other_hours: dict[str, float]
    used_core_hours: float | None
    used_gib_hours: float | None
    cpu_efficiency: float | None
    memory_efficiency: float | None


async def accounts(database: Database, by: Sequence[str], from_ms: int | None, until: Moment) -> list[Account]:
    """`by` has "queue", "user", "app", and keys of labels, with or without "label:". The largest group comes first."""
    bound: dict[str, object] = {"from": from_ms or 0, "to": until.time_ms, "step": until.step}
    keys = []
    for position, name in enumerate(by):
        if name not in _COLUMNS:
            bound[f"label{position}"] = await _known_label(database, name.removeprefix("label:"))
        keys.append(f"{_COLUMNS.get(name) or _LABEL.format(f'label{position}')} AS key{position}")
    measured = bool(await database.read("SELECT 1 FROM usage_sums LIMIT 1"))
    cpu, memory = (_SUM.format(name) if measured else "NULL" for name in ("u.cpu", "u.memory"))
    each = f"""SELECT {", ".join(keys)}, spec, {cpu} AS cpu, {memory} AS memory,
            min(coalesce(ended_ms, :to), :to) - max(placed_ms, :from) AS ms
        FROM containers c LEFT JOIN requests r ON r.number = c.request LEFT JOIN specs s USING (spec)
        WHERE +placed <= :step AND coalesce(ended_ms, :to) >= :from LIMIT -1"""  # The limit has each column made once.
    group = ", ".join(f"key{position}" for position in range(len(by)))
    sql = f"""SELECT {group}, (SELECT fields FROM specs WHERE spec = e.spec), count(*), total(ms),
        count(cpu), total(ms * (cpu NOT NULL)), total(ms * cpu), total(ms * memory)
        FROM ({each}) e GROUP BY {group}, spec"""
    sums: dict[tuple[str | None, ...], _Sums] = defaultdict(_Sums)
    for *key, spec, count, ms, reported, reported_ms, cpu_ms, memory_ms in await database.read(sql, bound):
        found = sums[tuple(key)]
        found.containers += count
        found.reported += reported
        found.used.update(cpu=cpu_ms, memory=memory_ms)
        for name, value in msgspec.json.decode(spec)["resources"].items():
            found.held[name] += value * ms
            found.held_reported[name] += value * reported_ms
    rows = [found.account(dict(zip(by, key, strict=True))) for key, found in sums.items()]
    return sorted(rows, key=lambda row: (-row.gpu_hours, -row.core_hours))


async def _known_label(database: Database, key: str) -> str:
    if await database.read("SELECT 1 FROM nodes, json_each(labels) WHERE key = ? LIMIT 1", (key,)):
        return key
    known = [name for (name,) in await database.read("SELECT DISTINCT key FROM nodes, json_each(labels) ORDER BY 1")]
    raise TreadleError(f'--by: no node ever had the label "{key}"; {suggest(key, [*_COLUMNS, *known])}')


class _Sums:
    """By resource, in its unit times milliseconds."""

    def __init__(self) -> None:
        self.containers = self.reported = 0
        self.held, self.held_reported, self.used = Counter[str](), Counter[str](), Counter[str]()

    def account(self, group: dict[str, str | None]) -> Account:
        hours = {name: _hours(name, value) for name, value in self.held.items()}
        held = [hours.pop(name, 0.0) for name in ("cpu", "memory", "gpu")]
        used = [_hours(name, self.used[name]) if self.reported else None for name in ("cpu", "memory")]
        of = self.held_reported
        shares = [round(self.used[name] / of[name], 3) if of[name] else None for name in ("cpu", "memory")]
        return Account(group, self.containers, held[0], held[1], held[2], hours, used[0], used[1], shares[0], shares[1])


def _hours(name: str, unit_ms: float) -> float:
    return round(unit_ms / HOUR_MS / (GIB if name == "memory" else 1), 6)
