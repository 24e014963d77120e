"""`treadle config`."""

import click
import msgspec
import tomli_w

from treadle.bus import open_bus
from treadle.cli.options import bus_options, run
from treadle.cli.sending import note_option, report, send
from treadle.cli.tables import json_option, print_json
from treadle.cli.terminal import printable
from treadle.core.values.settings import Settings
from treadle.files import name_of
from treadle.journal import state_at
from treadle.replay.configfile import read_config
from treadle_schemas.inputs import Configure


@click.group()
def config() -> None:
    """Show, check or apply the cluster's configuration.

    \b
    Example:
      treadle config show > cluster.toml
      treadle config check cluster.toml && treadle config apply cluster.toml
    """


@config.command()
@json_option
@bus_options
def show(bus_url: str, cluster: str, as_json: bool) -> None:
    """Print the configuration in force, as a file that `apply` takes."""

    async def load() -> Settings:
        async with open_bus(bus_url, cluster) as bus:
            return (await state_at(bus)).settings

    settings = run(load())
    table = msgspec.to_builtins(msgspec.structs.asdict(settings.config))
    if as_json:
        print_json({"version": settings.version, "config": table})
    else:
        text = tomli_w.dumps({name: value for name, value in table.items() if value not in (None, {})})
        click.echo(printable(f"# version {settings.version}\n{text}", lines=True), nl=False)


@config.command()
@click.argument("file")
@json_option
def check(file: str, as_json: bool) -> None:
    """Check a TOML file as the scheduler would. It needs no cluster."""
    checked = read_config(file, allow_empty=False)
    if as_json:
        print_json({"config": checked})
    else:
        click.echo(printable(f"{name_of(file)}: valid; queues: {', '.join(sorted({'default', *checked.queues}))}"))


@config.command()
@click.argument("file")
@click.option("--if-version", type=int, help="Only if this version, as `show` prints it, is still in force.")
@note_option
@json_option
@bus_options
def apply(bus_url: str, cluster: str, file: str, if_version: int | None, note: str | None, as_json: bool) -> None:
    """Replace the whole configuration with a TOML file, or nothing if any of it is wrong."""
    message = Configure(config=read_config(file, allow_empty=False), if_version=if_version, note=note)
    report(send(bus_url, cluster, message), as_json, f"{name_of(file)}: applied")
