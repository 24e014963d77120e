"""`treadle usage`."""

import click

from treadle.bus import open_bus
from treadle.cli.options import bus_options, serve
from treadle.projection.usage import roll_up_usage


@click.command()
@bus_options
def usage(bus_url: str, cluster: str) -> None:
    """Roll up what containers really use, for `ls` and `accounting`.

    On Kafka this is a Faust worker: start as many as the fleet needs, and they share the heartbeats. It opens no port.
    """

    async def main() -> None:
        async with open_bus(bus_url, cluster, patient=True) as bus:
            await roll_up_usage(bus)

    serve(main())
