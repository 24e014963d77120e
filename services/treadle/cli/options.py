"""What the commands that use a bus have in common: two options, and the way they run and stop."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import click
import uvloop

from treadle.bus.connect import DEFAULT_CLUSTER, default_url
from treadle.cli.terminal import printable

Command = TypeVar("Command", bound=Callable[..., Any])
Result = TypeVar("Result")

_ECHO_SECONDS = 0.5
"""One Ctrl-C may arrive twice: through the process group, and through a parent that passes it on."""


def bus_options(command: Command) -> Command:
    """Add `--bus` and `--cluster`, which the command receives as `bus_url` and `cluster`."""
    bus = click.option(
        "--bus",
        "bus_url",
        metavar="URL",
        envvar="TREADLE_BUS",
        show_envvar=True,
        callback=lambda _context, _option, url: url or default_url(),
        help="sqlite:PATH or kafka://host:port[,host:port]. Default: the embedded bus in the data folder.",
    )
    cluster = click.option(
        "--cluster",
        metavar="NAME",
        envvar="TREADLE_CLUSTER",
        show_envvar=True,
        default=DEFAULT_CLUSTER,
        show_default=True,
        help="The cluster, which prefixes its topics.",
    )
    return bus(cluster(command))


def run(main: Coroutine[Any, Any, Result]) -> Result:
    """Run a command. SIGINT or SIGTERM cancels it, lets it clean up, and exits with 128 plus the signal."""
    return _run(main, lambda number: 128 + number)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record), lines=True)


def serve(main: Coroutine[Any, Any, object]) -> None:
    """Run a service, with its log on standard error. SIGINT or SIGTERM is its ordinary end: it exits with 0."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("treadle").setLevel(logging.INFO)
    _run(main, lambda _number: 0)


def _run(main: Coroutine[Any, Any, Result], exit_code: Callable[[int], int]) -> Result:
    received: list[int] = []

    async def until_signalled() -> Result:
        task, first_at = asyncio.ensure_future(main), 0.0

        def stop(number: int) -> None:
            nonlocal first_at
            if not received:
                received.append(number)
                first_at = time.monotonic()
                task.cancel()
            elif time.monotonic() - first_at > _ECHO_SECONDS:  # A second signal does not wait for the clean-up.
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
        return await task

    try:
        return uvloop.run(until_signalled())
    except asyncio.CancelledError:
        if not received:
            raise
        raise SystemExit(exit_code(received[0])) from None
