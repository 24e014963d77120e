"""`treadle projection`."""

import click

from treadle.bus import open_bus
from treadle.cli.auditing import collect_seldom
from treadle.cli.options import bus_options, run, serve
from treadle.projection import open_store


@click.command()
@bus_options
@click.option("--once", is_flag=True, help="Catch up, print the store's path, and exit.")
@click.option("--rebuild", is_flag=True, help="Begin from nothing. The old store is kept beside the new one.")
def projection(bus_url: str, cluster: str, once: bool, rebuild: bool) -> None:
    """Keep the audit store: fold the journal into a SQLite file in the data folder.

    The commands that read the store bring it up to date themselves, so this service only spares them that wait.
    A second one on the same store stands by.
    """

    async def main() -> None:
        async with open_bus(bus_url, cluster, patient=not once) as bus, open_store(bus) as store:
            if once or rebuild:
                await store.catch_up(rebuild)
            if once:
                click.echo(store.path)
            else:
                await store.keep_up()

    collect_seldom()
    (run if once else serve)(main())
