"""The operator's commands: `label`, `drain`, `undrain`, `forget`, `pause` and `resume`."""

from typing import Any

import click

from treadle.cli.options import bus_options, run
from treadle.cli.sending import note_option, report, say, send
from treadle.cli.tables import json_option
from treadle.cli.values import labels_of
from treadle.client import Answer, connect
from treadle.client.records import OUTPUTS, known
from treadle_schemas import topics
from treadle_schemas.inputs import Drain, Forget, Label, Pause, Resume, Undrain
from treadle_schemas.outputs import Drained


def _command(function: Any) -> click.Command:
    return click.command()(note_option(json_option(bus_options(function))))


@_command
@click.argument("node")
@click.argument("labels", metavar="[KEY=VALUE]...", nargs=-1, callback=labels_of)
@click.option("--remove", metavar="KEY", multiple=True, help="Hide this label, whatever the node reports.")
@click.option("--reset", metavar="KEY", multiple=True, help="Let the node's own report hold again.")
def label(
    bus_url: str,
    cluster: str,
    node: str,
    labels: dict[str, str],
    remove: tuple[str, ...],
    reset: tuple[str, ...],
    note: str | None,
    as_json: bool,
) -> None:
    """Set or hide a node's labels. Your word beats the node's own, and outlives its loss.

    \b
    Examples:
      treadle label n1 team=ml maintenance
      treadle label n1 --remove spot --reset team
    """
    if not (labels or remove or reset):
        raise click.UsageError("give KEY=VALUE, --remove or --reset; `treadle nodes` shows the labels")
    message = Label(node=node, set={**labels}, remove=remove, reset=reset, note=note)
    report(send(bus_url, cluster, message), as_json, f"{node}: labelled")


@_command
@click.argument("node")
@click.option("--timeout", metavar="DURATION", help="Stop what still runs after this long. Default: never.")
@click.option("--wait", is_flag=True, help="Return when the node is empty.")
@click.option("--start", metavar="INSTANT", help="With --end, a maintenance window, such as +2h.")
@click.option("--end", metavar="INSTANT")
def drain(bus_url: str, cluster: str, wait: bool, as_json: bool, **fields: Any) -> None:
    """Place nothing more on a node, until `undrain`.

    \b
    Examples:
      treadle drain n1 --timeout 1h --wait && ssh n1 reboot
      treadle drain n1 --start 2030-01-31T08:00:00Z --end 2030-01-31T10:00:00Z
    """
    message = Drain(**fields)
    if not wait:
        words = "draining" if message.start is None else "maintenance window planned"
        report(send(bus_url, cluster, message), as_json, f"{message.node}: {words}")
    elif message.start is not None:
        raise click.UsageError("--wait is for a drain that begins now; leave out --start")
    else:
        report(run(_drain_and_wait(bus_url, cluster, message)), as_json, f"{message.node}: drained")


async def _drain_and_wait(bus_url: str, cluster: str, message: Drain) -> Answer:
    async with connect(bus_url, cluster) as client:
        partition = await client.bus.partition_of(topics.OUTCOMES, message.node)
        reader = await client.bus.reader({partition: (await client.bus.ends(topics.OUTCOMES))[partition]})
        [answer] = await client.send_all([message])
        # A node that was drained before does not say so again.
        if not answer.rejected and (left := (await client.state(node=message.node)).containers):
            say(f"waiting for {len(left):,} container{'s' * (len(left) > 1)} on {message.node}")
            while not answer.outputs:
                arrived = known(OUTPUTS, await reader.read(60), message.node)
                answer.outputs = [o for o in arrived if isinstance(o, Drained) and o.node == message.node]
        return answer


@_command
@click.argument("node")
def undrain(bus_url: str, cluster: str, node: str, note: str | None, as_json: bool) -> None:
    """End a node's drain, and withdraw its maintenance windows.

    \b
    Example:
      treadle undrain n1
    """
    report(send(bus_url, cluster, Undrain(node=node, note=note)), as_json, f"{node}: back in service")


@_command
@click.argument("node")
def forget(bus_url: str, cluster: str, node: str, note: str | None, as_json: bool) -> None:
    """Drop all that is known of a lost or drained node, its labels and its drain too. Its history stays.

    \b
    Example:
      treadle forget n1 --note 'returned to the vendor'
    """
    report(send(bus_url, cluster, Forget(node=node, note=note)), as_json, f"{node}: forgotten")


@_command
def pause(bus_url: str, cluster: str, note: str | None, as_json: bool) -> None:
    """End placement, preemption and verdicts of node loss, until `resume`. What runs goes on.

    \b
    Example:
      treadle pause --note 'network maintenance'
    """
    report(send(bus_url, cluster, Pause(note=note)), as_json, "paused; `treadle resume` ends it")


@_command
def resume(bus_url: str, cluster: str, note: str | None, as_json: bool) -> None:
    """End a pause.

    \b
    Example:
      treadle resume
    """
    report(send(bus_url, cluster, Resume(note=note)), as_json, "resumed")
