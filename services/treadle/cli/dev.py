"""`treadle dev`: a whole cluster in one process."""

import asyncio
import logging
import os
import shlex
import tempfile
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import click
from click.core import ParameterSource

from treadle.agent import service
from treadle.bus import Bus, open_bus
from treadle.bus.connect import DEFAULT_CLUSTER, default_url
from treadle.cli.gateway import listen_option
from treadle.cli.options import bus_options, serve
from treadle.cli.terminal import printable
from treadle.cli.values import labels_of, resource_options, resources_of
from treadle.gateway.listening import Listener, listen

_TRY = ("run -- echo hello", "submit -n 20 -- sleep 10", "ls", "nodes", "history")
_TRY_IN_DEMO = ("nodes", "queues", "ls", "plan", "history")


@click.command()
@listen_option
@click.option("--demo", is_flag=True, help="Show a simulated fleet in a throw-away cluster. No command is run.")
@click.option("--label", "labels", metavar="KEY=VALUE", multiple=True, callback=labels_of, help="Label the local node.")
@resource_options("Offer")
@click.option("-v", "--verbose", is_flag=True, help="Print the services' logs.")
@bus_options
def dev(bus_url: str, cluster: str, address: str | None, demo: bool, verbose: bool, **flags: Any) -> None:
    """Start a scheduler, the audit store, the web page, and an agent that runs commands on this machine.

    The cluster's history stays in the data folder. Ctrl-C ends the commands that run, and the next `dev` runs them
    again.

    \b
    Examples:
      treadle dev
      treadle dev --demo --listen 127.0.0.1:8080
    """
    agent = service.Options(run=True, kill_on_exit=True, resources=resources_of(flags), labels=flags["labels"])
    if bus_url.startswith("sqlite:"):  # No other machine can join, and a host's name does not always resolve.
        agent.address = "127.0.0.1"
    with ExitStack() as stack:
        if demo:
            if click.get_current_context().get_parameter_source("bus_url") is ParameterSource.COMMANDLINE:
                raise click.UsageError("--demo makes a bus of its own, so that it touches no real cluster; drop --bus")
            os.environ["TREADLE_HOME"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="treadle-demo-"))
            bus_url = default_url()
        listener = listen(address)

        async def main() -> None:
            logging.getLogger("treadle").setLevel(logging.INFO if verbose else logging.WARNING)
            async with open_bus(bus_url, cluster, patient=True) as bus:
                await _serve_all(bus, listener, None if demo else agent)

        serve(main())


async def _serve_all(bus: Bus, listener: Listener, local: service.Options | None) -> None:
    from treadle import scheduler
    from treadle.projection import project
    from treadle.projection.usage import roll_up_usage

    ready = asyncio.Event()

    async def nodes() -> None:
        if local:
            await service.serve(bus, local, ready)
        else:
            from treadle.replay.demo import run_fleet

            ready.set()
            await run_fleet(bus)

    async def gateway() -> None:
        # The socket accepts already. Importing the web framework takes longer than starting all the rest.
        await ready.wait()
        click.echo(_greeting(bus, listener, demo=not local))
        serving = await asyncio.to_thread(import_module, "treadle.gateway.serving")
        await serving.serve(bus, listener, demo=not local)

    await service.together(scheduler.serve(bus), nodes(), project(bus), roll_up_usage(bus), gateway())


def _greeting(bus: Bus, listener: Listener, *, demo: bool) -> str:
    settings = {
        "TREADLE_HOME": os.environ.get("TREADLE_HOME"),
        "TREADLE_BUS": bus.url if bus.url != default_url() or "TREADLE_BUS" in os.environ else None,
        "TREADLE_CLUSTER": bus.cluster if bus.cluster != DEFAULT_CLUSTER else None,
    }
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in settings.items() if value)
    lines = [f"Treadle is ready{', with a simulated fleet' * demo}. Sign in to its page:", "", f"  {listener.link}", ""]
    lines += ["In another terminal, try:", "", *[f"  export {exports}"] * bool(exports)]
    lines += [f"  treadle {words}" for words in (_TRY_IN_DEMO if demo else _TRY)]
    return printable("\n".join([*lines, "", "Ctrl-C stops it."]), lines=True)
