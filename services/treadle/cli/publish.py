"""`treadle publish`."""

import math

import click

from treadle.bus import open_bus
from treadle.cli.options import bus_options, run
from treadle.cli.terminal import printable
from treadle.errors import Refused
from treadle.files import name_of
from treadle_schemas.inputs import Unreadable


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "--play",
    "speed",
    metavar="SPEED",
    type=float,
    help="Act the file out, SPEED times as fast as it is written: keep to `at`, repeat heartbeats, confirm stops, "
    "and release containers after `runtime`.",
)
@bus_options
def publish(file: str, speed: float | None, bus_url: str, cluster: str) -> None:
    """Send each line of an event file to its topic, in order, without `at`, `runtime` and `node_lost`.

    FILE may be gzipped, or - for standard input. A line that is no valid input is named on standard error, the others
    are sent all the same, and the exit code is 1. What the scheduler makes of them appears on `outcomes`.
    """
    if speed is not None and not 0 < speed < math.inf:
        raise click.BadParameter("give a number above 0, such as 1 for real time", param_hint="--play")
    refused = 0

    def refuse(number: int, fault: Unreadable) -> None:
        nonlocal refused
        refused += 1
        click.echo(printable(f"{name_of(file)}:{number}: {fault.message}"), err=True)

    async def send() -> int:
        async with open_bus(bus_url, cluster) as bus:
            if speed is None:
                from treadle.replay.publishing import publish

                return await publish(bus, file, refuse)
            from treadle.replay.eventfile import read_batches
            from treadle.replay.play import play

            return await play(bus, read_batches(file), speed, refuse)

    sent = run(send())
    summary = f"sent {sent:,} {'line' if sent == 1 else 'lines'}"
    if refused:
        raise Refused(f"{summary}; {refused:,} more {'is' if refused == 1 else 'are'} not valid")
    click.echo(summary, err=True)
