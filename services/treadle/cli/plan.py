"""`treadle plan`."""

import time
from typing import Final

import click

from treadle.cli.auditing import ask, shown_time
from treadle.cli.options import bus_options
from treadle.cli.tables import json_option, print_json, print_table
from treadle.cli.times import at_option, time_option
from treadle.core.plan.view import view
from treadle.core.values.quantities import Invalid, duration_in_words
from treadle.errors import TreadleError
from treadle.projection.wording import resources_in_words
from treadle_schemas.plan_view import Plan, Quantities, StageRow

TABLE_ROWS: Final = 200
NODES_SHOWN: Final = 3


@click.command()
@click.option("--where", metavar="EXPR", help="Only the nodes that match, and what is promised on them.")
@click.option("--by", metavar="KEY", help="One group of nodes for each value of this label.")
@click.option("--partitions", is_flag=True, help="One group for the nodes that no reservation tells apart.")
@time_option("--until", "until_ms", help="So far ahead, as in +2d. Default: a day, or to the last window's end.")
@at_option
@json_option
@bus_options
def plan(
    bus_url: str,
    cluster: str,
    where: str | None,
    by: str | None,
    partitions: bool,
    until_ms: int | None,
    at_ms: int | None,
    as_json: bool,
) -> None:
    """Show capacity, promises and free room over time, with the reservations and maintenance windows.

    Free room is what can still be reserved. Work that runs on it now does not count, as it would be stopped in time.

    \b
    Examples:
      treadle plan --where 'gpu.model = A100 & ib'
      treadle plan --by rack --until +12h
    """
    if by is not None and partitions:
        raise click.UsageError("give --by or --partitions, not both")
    now_ms = time.time_ns() // 1_000_000 if at_ms is None else at_ms
    if until_ms is not None and until_ms <= now_ms:
        raise click.BadParameter("it has passed; write a later time, such as +2d", param_hint="--until")
    state = ask(bus_url, cluster, lambda store: store.state(at_ms))
    try:
        found = view(state, where, by, partitions, until_ms, now_ms)
    except Invalid as error:
        raise TreadleError(f"--{error}") from None
    if as_json:
        print_json(found)
        return
    tables = [rows for rows in (_groups(found), _spans(found), _stages(found), _windows(found)) if rows]
    for number, rows in enumerate(tables):
        header = [name for name in rows[0] if any(row[name] is not None for row in rows)]
        click.echo("\n" if number else "", nl=False)
        print_table(header, [[row[name] for name in header] for row in rows[:TABLE_ROWS]])
        if len(rows) > TABLE_ROWS:
            click.echo(f"and {len(rows) - TABLE_ROWS:,} more; narrow it with --where or --until, or use --json")
    if not found.reservations and not found.maintenance:
        click.echo("\nnothing is promised; see `treadle reserve --help`", err=True)


def _words(resources: Quantities) -> str | None:
    return resources_in_words({name: amount for name, amount in resources.items() if amount}) or None


def _groups(found: Plan) -> list[dict[str, object]]:
    return [{"group": group.name, "nodes": group.nodes, "capacity": _words(group.capacity)} for group in found.groups]


def _spans(found: Plan) -> list[dict[str, object]]:
    return [
        {
            "group": group.name if len(found.groups) > 1 else None,
            "from": shown_time(span.start),
            "to": shown_time(span.end),
            "promised": _words(span.promised),
            "maintenance": _words(span.maintenance),
            "free": _words(span.free) or "nothing",
        }
        for group in found.groups
        for span in group.spans
    ]


def _nodes(stage: StageRow) -> str | None:
    names = sorted(stage.nodes)
    more = f" and {len(names) - NODES_SHOWN:,} more" if len(names) > NODES_SHOWN else ""
    return ", ".join(names[:NODES_SHOWN]) + more or None


def _stages(found: Plan) -> list[dict[str, object]]:
    stages = [(row, stage) for row in found.reservations for stage in row.stages]
    staged = any(stage.stage for _, stage in stages)
    return [
        {
            "reservation": f"{row.app}/{row.id}",
            "stage": stage.stage if staged else None,
            "state": stage.state,
            "start": shown_time(stage.start),
            "end": shown_time(stage.end),
            "every": row.every and duration_in_words(round(row.every * 1000)),
            "queue": row.queue,
            "count": stage.count,
            "each": _words(stage.resources),
            "where": stage.where,
            "nodes": _nodes(stage),
        }
        for row, stage in sorted(stages, key=lambda pair: pair[1].start)
    ]


def _windows(found: Plan) -> list[dict[str, object]]:
    windows = sorted(found.maintenance, key=lambda row: (row.start, row.node))
    return [{"maintenance": row.node, "start": shown_time(row.start), "end": shown_time(row.end)} for row in windows]
