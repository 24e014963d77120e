"""`treadle history`."""

import asyncio
from typing import Any, Final

import click

from treadle.cli.auditing import ask, shown_time
from treadle.cli.options import bus_options
from treadle.cli.tables import json_option, print_json
from treadle.cli.terminal import printable
from treadle.cli.times import time_option
from treadle.errors import TreadleError
from treadle.projection import Event, Filter, Store
from treadle.projection.wording import TYPES, subject

FOLLOW_SECONDS: Final = 0.2
FOLLOW_PAGE: Final = 1000
STEP: Final = click.IntRange(0, 2**62)


@click.command()
@bus_options
@click.option("--app", metavar="APP")
@click.option("--request", "--id", metavar="ID", help="One request of the app; APP/ID names both.")
@click.option("--container", metavar="ID")
@click.option("--node", metavar="NAME")
@click.option("--queue", metavar="PATH", help="With its children.")
@click.option("--by", "--author", metavar="NAME", help="What this author sent, and what came of it at once.")
@click.option(
    "--type", "types", type=click.Choice(TYPES), metavar="TYPE", multiple=True, help="Such as label, or rejected."
)
@time_option("--from", "--since", "from_ms", help="From this time on: -1h, 2030-01-31T09:00:00Z, or seconds.")
@time_option("--to", "--until", "--at", "to_ms", help="Up to this time.")
@click.option("--limit", "-n", type=click.IntRange(1, 1_000_000), default=100, show_default=True, help="Events a page.")
@click.option("--before", type=STEP, metavar="STEP", help="The page that ends before this step.")
@click.option("--after", type=STEP, metavar="STEP", help="The page that begins after this step; 0 is the first.")
@click.option("--follow", "-f", is_flag=True, help="Go on as things happen. With --json, one object a line.")
@json_option
def history(
    bus_url: str,
    cluster: str,
    limit: int,
    before: int | None,
    after: int | None,
    follow: bool,
    as_json: bool,
    **only: Any,
) -> None:
    """Show what happened, and who did it: inputs with their authors and notes, decisions with their causes.

    It prints the latest page, oldest first. Values of `env` never show.
    """
    if only["request"] and not only["app"]:
        only["app"], slash, only["request"] = only["request"].partition("/")
        if not slash:
            raise TreadleError("--request: ids are an app's own; add --app, or write APP/ID")
    if follow and (before is not None or only["to_ms"] is not None):
        raise TreadleError("--follow has no end; leave out --before and --to")
    wanted = Filter(**only)

    async def one_page(store: Store) -> None:
        events = await store.history(wanted, before, after, limit + 1)
        page = events[-limit:] if after is None else events[:limit]
        if as_json:
            print_json(page)
        else:
            _print(page, False)
        if len(events) > limit:
            more = (
                f"earlier events: --before {page[0].step}" if after is None else f"later ones: --after {page[-1].step}"
            )
            click.echo(more, err=True)
        elif not events and not as_json:
            click.echo("no such events", err=True)

    async def every_page(store: Store) -> None:
        events, last = await store.history(wanted, None, after, limit), after or 0
        while True:
            _print(events, as_json)
            last = events[-1].step if events else last
            if len(events) < min(limit, FOLLOW_PAGE):
                await asyncio.sleep(FOLLOW_SECONDS)
                await store.catch_up()
            newest = await store.last_step()
            events = await store.history(wanted, None, last, FOLLOW_PAGE)
            last = last if events else max(last, newest)

    ask(bus_url, cluster, every_page if follow else one_page)


def line(event: Event) -> str:
    words = ": ".join(filter(None, [subject(event), event.message]))
    words += f" <- {event.cause}" if event.cause else ""
    # Where an input is the cause, its author has been named.
    words += f" [by {event.by}]" if event.by and not (event.cause or "").endswith(f" by {event.by}") else ""
    words += f' "{event.note}"' if event.note else ""
    return printable(f"{shown_time(event.time, 'milliseconds')}  {event.type:<10} {words}")


def _print(events: list[Event], as_json: bool) -> None:
    if as_json:
        for event in events:
            print_json(event, indent=-1)
    elif events:
        click.echo("\n".join(map(line, events)))
