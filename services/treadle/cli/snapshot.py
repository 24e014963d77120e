"""`treadle snapshot`."""

import gc

import click

from treadle.bus import open_bus
from treadle.cli.options import bus_options, run


@click.command()
@bus_options
def snapshot(bus_url: str, cluster: str) -> None:
    """Write a snapshot of the state now.

    The leader has one written whenever the journal has grown enough, so this is needed only before a `trim`.
    It reads the journal, and does not disturb the scheduler.
    """
    from treadle.journal import take_snapshot

    async def main() -> str:
        async with open_bus(bus_url, cluster) as bus:
            if manifest := await take_snapshot(bus):
                return f"snapshot of entry {manifest.sequence}: {manifest.size:,} bytes"
            return "the journal is empty, so there is nothing to write"

    gc.disable()  # It would search the growing state again and again, and the process ends soon.
    click.echo(run(main()))
