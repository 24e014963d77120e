"""The service: an HTTP server beside the task that follows the journal."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Final

import uvicorn

from treadle.bus import Bus
from treadle.client import Client
from treadle.gateway.access import HEADERS
from treadle.gateway.app import make_app
from treadle.gateway.listening import Listener
from treadle.gateway.mirror import Mirror
from treadle.projection import open_store

_GOODBYE_SECONDS: Final = 2


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command, which may run other services too."""
        yield


async def serve(bus: Bus, listener: Listener, ready: asyncio.Event | None = None, demo: bool = False) -> None:
    """Until cancelled. Raises `TreadleError` if the journal cannot be followed, rather than show a stale cluster."""
    with listener.socket:
        async with Mirror.open(bus) as mirror, Client(bus) as client, open_store(bus) as store:
            config = uvicorn.Config(
                make_app(listener.tokens, mirror, client, store, demo),
                headers=list(HEADERS.items()),
                server_header=False,
                access_log=False,
                log_config=None,
                lifespan="off",
                ws="none",
                timeout_graceful_shutdown=_GOODBYE_SECONDS,
            )
            server = _Server(config)
            serving = asyncio.create_task(server.serve([listener.socket]))
            following = asyncio.create_task(mirror.follow())
            if ready:
                ready.set()
            try:
                for ended in (await asyncio.wait([serving, following], return_when=asyncio.FIRST_COMPLETED))[0]:
                    ended.result()
            finally:
                server.should_exit = True
                mirror.feed.close()
                following.cancel()
                await asyncio.gather(serving, following, return_exceptions=True)
