"""`treadle cancel`."""

import click

from treadle.cli.options import bus_options
from treadle.cli.request_flags import app_and_id
from treadle.cli.sending import note_option, report, send
from treadle.cli.tables import json_option
from treadle_schemas.inputs import Cancel


@click.command()
@click.argument("app")
@click.argument("id", required=False)
@click.option("-c", "--container", "containers", metavar="ID", multiple=True, help="Stop only this container.")
@click.option("--keep-running", is_flag=True, help="Withdraw only what waits.")
@note_option
@json_option
@bus_options
def cancel(
    bus_url: str,
    cluster: str,
    app: str,
    id: str | None,
    containers: tuple[str, ...],
    keep_running: bool,
    note: str | None,
    as_json: bool,
) -> None:
    """Withdraw a request, or all of an app's, and stop its containers.

    \b
    Examples:
      treadle cancel etl maps
      treadle cancel etl --keep-running --note 'bad input'
    """
    app, id = app_and_id(app, id)
    message = Cancel(app=app, id=id, containers=containers or None, keep_running=keep_running, note=note)
    what = ", ".join(containers) or (f"{app}/{id}" if id else f"all requests of {app}")
    report(send(bus_url, cluster, message), as_json, f"{what}: cancelled")
