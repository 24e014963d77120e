"""`treadle agent`."""

from pathlib import Path
from typing import Any

import click

from treadle.cli.options import bus_options, serve
from treadle.cli.values import DURATION, SIZE, labels_of, resource_options, resources_of

_SCRIPT = click.Path(exists=True, dir_okay=False, executable=True, path_type=Path)


@click.command()
@click.option("--run", is_flag=True, help="Run the commands of containers placed here, as this account.")
@click.option("--node", metavar="NAME", help="Default: the host's name.")
@click.option("--rack", metavar="NAME", help="Default: default.")
@click.option("--address", metavar="HOST", help="Where a gang's peers reach this node. Default: the host's name.")
@click.option("--label", "labels", metavar="KEY=VALUE", multiple=True, callback=labels_of, help="Add a label.")
@resource_options("Offer")
@click.option("--label-script", type=_SCRIPT, help="A program that prints key=value lines. If it fails, labels stay.")
@click.option("--health-script", type=_SCRIPT, help="While this program fails or hangs, the node takes nothing new.")
@click.option("--script-interval", type=DURATION, help="The pause between runs of a script. Default: 5s.")
@click.option("--script-timeout", type=DURATION, help="When a script counts as hanging. Default: 10s.")
@click.option("--heartbeat", type=DURATION, help="The longest pause between heartbeats. Default: 1s.")
@click.option("--cgroup", type=click.Path(path_type=Path), help="A delegated cgroup v2 in which to limit memory.")
@click.option("--log-limit", "log_limit_bytes", type=SIZE, help="Output kept for each stream. Default: 128Mi.")
@click.option("--log-rate", "log_bytes_per_second", type=SIZE, help="Output sent each second. Default: 1Mi.")
@bus_options
def agent(bus_url: str, cluster: str, **flags: Any) -> None:
    """Describe this machine to the scheduler and, with --run, run its containers.

    It finds cores, memory and NVIDIA GPUs by itself. Stopping it leaves the containers running, and the next agent of
    the same name takes them over.

    \b
    Examples:
      treadle agent --run --bus kafka://kafka1:9092 --rack r1 --label team=ml
      treadle agent --run --cpu 30 --memory 120Gi --health-script ./check-disks
    """
    from treadle.agent import service
    from treadle.bus import open_bus

    resources = resources_of(flags)
    given: dict[str, Any] = {
        name: value.absolute() if isinstance(value, Path) else value for name, value in flags.items()
    }
    options = service.Options(
        resources=resources, **{name: value for name, value in given.items() if value is not None}
    )

    async def main() -> None:
        async with open_bus(bus_url, cluster, patient=True) as bus:
            await service.serve(bus, options)

    serve(main())
