"""`treadle scheduler`."""

import click

from treadle.bus import open_bus
from treadle.cli import options


@click.command()
@options.bus_options
@click.option(
    "--accept-gap",
    "accepted_gaps",
    metavar="TOPIC:OFFSET",
    multiple=True,
    help="Go on although inputs expired unread there. The scheduler names the value when it stops.",
)
def scheduler(bus_url: str, cluster: str, accepted_gaps: tuple[str, ...]) -> None:
    """Decide what runs where.

    Start as many as you like: one leads, and the others follow its journal, ready to take over.
    On SIGINT or SIGTERM the leader hands over at once.
    """
    from treadle.scheduler import serve

    async def main() -> None:
        async with open_bus(bus_url, cluster, patient=True) as bus:
            await serve(bus, accepted_gaps=accepted_gaps)

    options.serve(main())
