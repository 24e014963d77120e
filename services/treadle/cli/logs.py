"""`treadle logs`."""

import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import closing

import click

from treadle.cli.options import bus_options, run
from treadle.cli.request_flags import app_and_id
from treadle.cli.sending import say
from treadle.cli.streaming import Printer, stream
from treadle.cli.values import DURATION
from treadle.client import App, Client, LogReader, connect
from treadle_schemas.logs import Log
from treadle_schemas.outputs import Accepted, Finished, Output


@click.command()
@click.argument("app", required=False)
@click.argument("id", required=False)
@click.option("-c", "--container", metavar="ID", help="Only this container.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the requests have finished.")
@click.option("--since", type=DURATION, help="Only what was sent in the last so long. Quicker on a busy cluster.")
@click.option("--prefix/--no-prefix", default=None, help="Begin each line with its container. Default: if several.")
@click.option("--raw", is_flag=True, help="Pass control characters on to a terminal too.")
@click.option("--json", "as_json", is_flag=True, help="Print the records as JSON Lines.")
@bus_options
def logs(
    bus_url: str,
    cluster: str,
    app: str | None,
    id: str | None,
    container: str | None,
    follow: bool,
    since: float | None,
    prefix: bool | None,
    raw: bool,
    as_json: bool,
) -> None:
    """Print what the containers of an app, or of one request, printed.

    Their standard error goes to standard error.

    \b
    Examples:
      treadle logs etl
      treadle logs -f etl maps
    """
    if app is None and container is None:
        raise click.UsageError("name an app, as `treadle ls` shows it, or a --container")
    app, id = app_and_id(app, id) if app else (None, None)

    def printer(several: bool) -> Printer:
        def name(log: Log) -> str:
            attempt = f" attempt {log.attempt}" if log.attempt > 1 else ""
            return f"{log.index}{attempt}" if id else f"{log.request} {log.index}{attempt}"

        wanted = several if prefix is None else prefix
        return Printer(
            name if wanted else None, as_json=as_json, raw=raw or not (sys.stdout.isatty() or sys.stderr.isatty())
        )

    async def main() -> None:
        start = since and time.time() - since
        async with connect(bus_url, cluster) as client:
            if app and not container:
                return await _print_app(client, app, id, start, follow, printer)
            with closing(printer(False)) as single:
                async for log in client.logs(app, id, container=container, since=start, follow=follow):
                    single.print(log)

    run(main())


async def _print_app(
    client: Client, name: str, id: str | None, since: float | None, follow: bool, printer_for: Callable[[bool], Printer]
) -> None:
    app = await App.open(client, name, sync=follow)
    counts = {found.id: found.count for found in app.found.values() if id in (None, found.id)}
    async with await LogReader.open(client.bus, name, id, since=since) as reader:
        backlog = reader.so_far()
        first = await _look_ahead(backlog)
        with closing(printer_for(sum(counts.values()) > 1 or len({log.container for log in first}) > 1)) as printer:
            for log in first:
                printer.print(log)
            async for log in backlog:
                printer.print(log)
            if counts:
                await stream(_until_finished(app, set(counts), whole_app=id is None), reader, printer)
            elif not first:
                say(f"no output of {name}/{id or '*'} is on the bus; `treadle ls` shows what there is")


async def _look_ahead(backlog: AsyncIterator[Log]) -> list[Log]:
    """Enough of the records to tell whether they are one container's."""
    first: list[Log] = []
    size = 0
    async for log in backlog:
        first.append(log)
        size += 500 + len(log.text) + len(log.data)
        if log.container != first[0].container or size > 1 << 26:
            break
    return first


async def _until_finished(app: App, unfinished: set[str], *, whole_app: bool) -> AsyncIterator[Output]:
    async for event in app.events():
        if isinstance(event, Accepted) and whole_app:
            unfinished.add(event.request)
        if getattr(event, "request", None) in unfinished:
            yield event
        if isinstance(event, Finished):
            unfinished.discard(event.request)
            if not unfinished:
                return
