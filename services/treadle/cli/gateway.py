"""`treadle gateway`."""

import gc
import sys

import click

from treadle.bus import open_bus
from treadle.cli import options
from treadle.gateway.listening import DEFAULT_LISTEN, listen

listen_option = click.option(
    "--listen",
    "address",
    metavar="HOST:PORT",
    envvar="TREADLE_LISTEN",
    show_envvar=True,
    help=f"Where to serve HTTP. Port 0 is any that is free. Default: {DEFAULT_LISTEN}.",
)


@click.command()
@options.bus_options
@listen_option
def gateway(bus_url: str, cluster: str, address: str | None) -> None:
    """Serve REST, metrics and the web page.

    Callers need a token: TREADLE_TOKEN, else the file `token` in the data folder. TREADLE_READ_TOKEN, else the file
    `read-token`, may only read. History and charts need `treadle projection` on the same data folder.
    """
    listener = listen(address or DEFAULT_LISTEN)
    # Logs are kept and shared, so only a terminal sees the token.
    click.echo(f"Treadle's gateway: {listener.link if sys.stdout.isatty() else listener.url}")

    from treadle.gateway.serving import serve

    async def main() -> None:
        async with open_bus(bus_url, cluster, patient=True) as bus:
            await serve(bus, listener)

    gc.set_threshold(50_000, 5, 5)  # By default the collector searches the whole state again and again.
    options.serve(main())
