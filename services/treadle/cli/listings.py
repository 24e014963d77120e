"""`treadle ls`, `nodes`, `labels` and `queues`."""

import sys
from collections.abc import Callable, Sequence
from typing import Final, TypeVar

import click

from treadle import views
from treadle.cli.auditing import ask, shown_time
from treadle.cli.options import bus_options
from treadle.cli.tables import json_option, print_json, print_table
from treadle.cli.times import at_option
from treadle.core.values.quantities import Invalid, size_in_words
from treadle.errors import TreadleError
from treadle.projection import Among
from treadle.projection.wording import labels_in_words, resources_in_words
from treadle.views.rows import Resources

TABLE_ROWS: Final = 200
ALL: Final = sys.maxsize - 1

Row = TypeVar("Row")


def _print(rows: Sequence[Row], as_json: bool, cells: Callable[[Row], dict[str, object]], nothing: str) -> None:
    """A column that is empty in every row is left out."""
    if as_json:
        return print_json(rows)
    if not rows:
        return click.echo(nothing, err=True)
    table = [cells(row) for row in rows]
    header = [name for name in table[0] if any(row[name] not in (None, "") for row in table)]
    print_table(header, [[None if row[name] == "" else row[name] for name in header] for row in table])


@click.command()
@click.argument("app", required=False)
@click.argument("id", required=False)
@bus_options
@click.option("--containers", "-c", is_flag=True, help="List containers, not requests.")
@click.option("--all", "-a", "ended", is_flag=True, help="Those that have ended too.")
@click.option("--queue", metavar="PATH", help="Only this queue and its children.")
@click.option("--user", metavar="NAME", help="Only this user's.")
@click.option("--node", metavar="NAME", help="The containers on this node.")
@click.option(
    "--limit", "-n", type=click.IntRange(1, 2**62), help=f"The newest so many.  [default: {TABLE_ROWS}; JSON: all]"
)
@at_option
@json_option
def ls(
    app: str | None,
    id: str | None,
    bus_url: str,
    cluster: str,
    containers: bool,
    ended: bool,
    queue: str | None,
    user: str | None,
    node: str | None,
    limit: int | None,
    at_ms: int | None,
    as_json: bool,
) -> None:
    """List the requests that wait or run, or their containers: all, or one app's."""
    among = Among(app, id, queue, user, node, ended)
    limit = limit or (None if as_json else TABLE_ROWS)
    nothing = "nothing found" if ended else "nothing waits or runs; --all lists what has ended"
    if containers or node is not None:
        found = ask(bus_url, cluster, lambda store: store.containers(among, at_ms, limit and limit + 1))
        _print(_newest(found, limit), as_json, _container_cells, nothing)
    else:
        rows = ask(bus_url, cluster, lambda store: store.requests(among, at_ms, limit and limit + 1))
        _print(_newest(rows, limit), as_json, _request_cells, nothing)


def _newest(rows: list[Row], limit: int | None) -> list[Row]:
    if limit is None or len(rows) <= limit:
        return rows
    click.echo(f"the newest {limit:,}; --limit shows more", err=True)
    return rows[-limit:]


def _used(used: views.Used | None) -> str | None:
    return None if used is None else resources_in_words({"cpu": round(used.cpu, 2), "memory": used.memory})


def _request_cells(row: views.RequestRow) -> dict[str, object]:
    return {
        "app": row.app,
        "request": row.request,
        "status": row.status,
        "queue": row.queue,
        "user": row.user,
        "count": row.count,
        "running": row.running,
        "waiting": row.waiting,
        "asked": resources_in_words(row.resources),
        "used": _used(row.used),
        "accepted": shown_time(row.accepted),
        "reason": row.code,
    }


def _container_cells(row: views.ContainerRow) -> dict[str, object]:
    return {
        "container": row.container,
        "app": row.app,
        "request": row.request,
        "index": row.index,
        "attempt": row.attempt,
        "node": row.node,
        "status": row.status,
        "reason": row.reason,
        "exit": row.exit_code,
        "asked": resources_in_words(row.resources),
        "used": _used(row.used),
        "started": shown_time(row.started),
        "ended": shown_time(row.ended),
    }


def _room(total: Resources, free: Resources) -> dict[str, object]:
    """Free of total, for each resource."""
    cells: dict[str, object] = {"cpu free": None, "memory free": None, "gpu free": None}
    other = []
    for name, whole in total.items():
        amounts = [size_in_words(int(each)) if name == "memory" else f"{each:,}" for each in (free[name], whole)]
        if f"{name} free" in cells:
            cells[f"{name} free"] = " / ".join(amounts)
        else:
            other.append(f"{name} {' / '.join(amounts)}")
    return cells | {"other free": ", ".join(other)}


@click.command()
@bus_options
@click.option("--where", metavar="EXPR", help="Only the nodes that meet this label expression.")
@at_option
@json_option
def nodes(bus_url: str, cluster: str, where: str | None, at_ms: int | None, as_json: bool) -> None:
    """List the nodes, with their free room and labels."""

    def cells(row: views.NodeRow) -> dict[str, object]:
        named = {"node": row.node, "rack": row.rack, "status": row.status, "containers": row.containers}
        return named | _room(row.total, row.free) | {"labels": labels_in_words(row.labels)}

    state = ask(bus_url, cluster, lambda store: store.state(at_ms))
    try:
        rows = views.nodes(state, where, limit=ALL).items
    except Invalid as error:
        raise TreadleError(f"--{error}") from None
    _print(rows, as_json, cells, "no node meets that" if where else "no nodes; start one with `treadle agent`")


@click.command()
@click.argument("key", required=False)
@bus_options
@at_option
@json_option
def labels(key: str | None, bus_url: str, cluster: str, at_ms: int | None, as_json: bool) -> None:
    """List each value of each label, or of one, with the live nodes that have it and their free room."""

    def cells(row: views.LabelRow) -> dict[str, object]:
        named = {"key": row.key, "value": row.value, "nodes": row.nodes}
        return named | _room(row.total, row.free) | {"exclusive": "yes" if row.exclusive else None}

    state = ask(bus_url, cluster, lambda store: store.state(at_ms))
    _print(views.labels(state, key, limit=ALL).items, as_json, cells, "no such labels")


@click.command()
@bus_options
@at_option
@json_option
def queues(bus_url: str, cluster: str, at_ms: int | None, as_json: bool) -> None:
    """List the queues: their running containers, waiting requests, use and limits."""

    def cells(row: views.QueueRow) -> dict[str, object]:
        named = {"queue": row.queue, "weight": row.weight, "running": row.running, "waiting": row.waiting}
        amounts = {name: resources_in_words(getattr(row, name)) for name in ("used", "guarantee", "max", "user_max")}
        return named | {"share": f"{row.share:.0%}"} | amounts

    state = ask(bus_url, cluster, lambda store: store.state(at_ms))
    _print(views.queues(state, limit=ALL).items, as_json, cells, "")
