"""`treadle run`."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import click
import msgspec

from treadle.cli import jobs, options
from treadle.cli.request_flags import COMMAND_LINE, fields_of, request_options
from treadle.cli.sending import say
from treadle.cli.streaming import Printer, stream
from treadle.cli.tables import print_json
from treadle.client import App, Client, LogReader, NoScheduler, RequestHandle, connect
from treadle.errors import TreadleError
from treadle.journal import current_leader
from treadle_schemas.inputs import Cancel, Request
from treadle_schemas.outputs import Allocated, Finished, Output, Released, Stopping, Waiting, redacted

TIMED_OUT = 124
_LOOK_OUT_SECONDS = 3
_STOPS = {
    "cancelled": "it was cancelled",
    "preempted": "it was preempted",
    "node_lost": "its node was lost",
    "drained": "its node is being drained",
    "timeout": "it reached its max_runtime",
    "gang_broken": "another container of its gang ended",
}


@click.command(context_settings=COMMAND_LINE)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@request_options
@click.option("-q", "--quiet", is_flag=True, help="Print only what the command prints.")
@click.option("--json", "as_json", is_flag=True, help="Print events and output as JSON Lines.")
@options.bus_options
def run(bus_url: str, cluster: str, command: tuple[str, ...], quiet: bool, as_json: bool, **flags: Any) -> None:
    """Run a command on the cluster, print its output as it comes, and exit with its status.

    While it waits, it says why. Ctrl-C cancels it. No shell reads the command, it gets no standard input, and of your
    variables only those named with --env. A container gets 1 core unless you say otherwise.

    \b
    Examples:
      treadle run -- hostname
      treadle run --gpu 1 --memory 16Gi --where 'gpu.model = A100' -- python train.py
      treadle run -n 4 --gang -- sh -c 'echo rank $TREADLE_INDEX of $TREADLE_PEERS'
    """
    request = jobs.from_flags(fields_of(flags, command))

    async def main() -> int:
        if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # A closed terminal cancels it too, except under nohup.
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, os.kill, os.getpid(), signal.SIGTERM)
        async with connect(bus_url, cluster) as client:
            app = await App.open(client, request.app, sync=flags["id"] is not None)
            return await _Run(client, request, quiet, as_json).to_the_end(app)

    raise SystemExit(options.run(main()))


class _Run:
    def __init__(self, client: Client, request: Request, quiet: bool, as_json: bool) -> None:
        self._client, self._request, self._quiet, self._as_json = client, request, quiet, as_json
        self._status = 0
        self._waited = self._started = False
        self._stopping: set[str] = set()

    async def to_the_end(self, app: App) -> int:
        request = self._request
        printer = Printer((lambda log: str(log.index)) if request.count > 1 else None, as_json=self._as_json, raw=True)
        async with await LogReader.open(self._client.bus, request.app, request.id, from_end=True) as reader:
            streaming = None
            lookout = asyncio.create_task(self._mention_outages())
            try:
                handle = await app.request(**msgspec.to_builtins(request))
                streaming = asyncio.create_task(stream(self._narrate(handle), reader, printer))
                await asyncio.shield(streaming)
            except (asyncio.CancelledError, NoScheduler, OSError) as error:
                if not isinstance(error, NoScheduler) or error.sent:
                    await self._cancel(streaming)
                raise
            finally:
                lookout.cancel()
        return self._status

    async def _mention_outages(self) -> None:
        """Work goes on through an outage, so this does not give up. But silence must not look like progress."""
        misses = 0
        while True:
            await asyncio.sleep(_LOOK_OUT_SECONDS)
            misses += 1
            with suppress(TreadleError):
                if await current_leader(self._client.bus):
                    misses = 0
            if misses == 2:  # One may be a takeover.
                self._say("no scheduler is running; waiting for one (Ctrl-C cancels)")

    async def _cancel(self, streaming: asyncio.Task[None] | None) -> None:
        # Posted even with no scheduler, or the command would start when nobody watches it any more.
        await self._client.post(Cancel(app=self._request.app, id=self._request.id, note="`treadle run` was ended"))
        if streaming and not streaming.done() and await current_leader(self._client.bus):
            with suppress(OSError):  # The terminal may be gone.
                self._say("cancelled; waiting for it to stop (Ctrl-C again leaves at once)")
                self._quiet = True
                await streaming

    async def _narrate(self, handle: RequestHandle) -> AsyncIterator[Output]:
        async for event in handle.events():
            if self._as_json:
                print_json(redacted(event), indent=-1)
            self._note(event)
            yield event

    def _note(self, event: Output) -> None:
        if isinstance(event, Waiting):
            self._waited = True
            self._say(f"{event.app}/{event.request} waits: {event.message}")
        elif isinstance(event, Allocated):
            self._started = True
            if self._request.count == 1 and (self._waited or event.attempt > 1):
                self._say(f"started on {event.node}" + (f", attempt {event.attempt}" if event.attempt > 1 else ""))
        elif isinstance(event, Stopping):
            self._stopping.add(event.container)
            self._say(f"stopping {event.container} on {event.node}: {_STOPS.get(event.reason, event.reason)}")
        elif isinstance(event, Released):
            self._released(event)
        elif isinstance(event, Finished):
            if event.status == "cancelled" and not self._stopping:
                self._say(f"{event.app}/{event.request} was cancelled")
            elif not self._started:
                self._say(f"{event.app}/{event.request} {event.status} already; to run it again, give another --id")
            self._status = 0 if event.status == "succeeded" else self._status or 1

    def _released(self, event: Released) -> None:
        if event.reason == "finished":
            return
        if event.container not in self._stopping and (
            event.reason != "failed" or event.requeued or self._request.count > 1
        ):
            fate = _STOPS.get(event.reason, f"it exited with {event.exit_code}")
            self._say(f"index {event.index} on {event.node}: {fate}" + ("; it runs again" if event.requeued else ""))
        if not event.requeued and not self._status and event.reason != "gang_broken":
            code = event.exit_code or 0
            self._status = TIMED_OUT if event.reason == "timeout" else code if 0 <= code < 256 else 1

    def _say(self, words: str) -> None:
        if not (self._quiet or self._as_json):
            say(words)
