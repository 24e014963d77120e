"""From the text of `--bus` to an open bus."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.bus.interface import Bus, BusDown, BusError
from treadle.home import home

if TYPE_CHECKING:
    from treadle.bus.embedded import EmbeddedBus
    from treadle.bus.kafka import KafkaBus

log = logging.getLogger(__name__)

DEFAULT_CLUSTER = "treadle"
_LONGEST_PAUSE_SECONDS = 5


def default_url() -> str:
    return f"sqlite:{home() / 'bus.db'}"


@asynccontextmanager
async def open_bus(url: str | None, cluster: str = DEFAULT_CLUSTER, *, patient: bool = False) -> AsyncIterator[Bus]:
    """Connect, and create missing topics. Leaving the block closes the bus's readers and writers too.

    If the bus is down, a command fails within seconds. A service is `patient`: it says so once, and waits.
    """
    bus = _choose(url or default_url(), cluster)
    try:
        await (_open_patiently(bus) if patient else bus.open())
        yield bus
    finally:
        # A signal may come just now, and an aiosqlite connection that stays open keeps the process from exiting.
        closing = asyncio.create_task(bus.close())
        try:
            await asyncio.shield(closing)
        finally:
            await closing


def _choose(url: str, cluster: str) -> "EmbeddedBus | KafkaBus":
    # The name becomes part of Kafka's topic names and of file names.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", cluster):
        raise BusError(
            f'--cluster: {cluster!r} is not a cluster name; use up to 100 of a-z, A-Z, 0-9, ".", "_" and "-", '
            "starting with a letter or digit"
        )
    if url.startswith("kafka://"):
        from treadle.bus.kafka import KafkaBus

        return KafkaBus(url, cluster)
    if url.startswith("sqlite:") and (path := url.removeprefix("sqlite:")):
        from treadle.bus.embedded import EmbeddedBus

        return EmbeddedBus(Path(path).expanduser().absolute(), cluster)
    # The text is not repeated, as a mistaken URL may hold a password.
    raise BusError("--bus: expected sqlite:PATH or kafka://host:port[,host:port]")


async def _open_patiently(bus: "EmbeddedBus | KafkaBus") -> None:
    failures = 0
    while True:
        try:
            await bus.open()
        except BusDown as error:
            if not failures:
                log.warning("%s; waiting for it", error)
            failures += 1
            await asyncio.sleep(min(0.25 * failures, _LONGEST_PAUSE_SECONDS))
        else:
            if failures:
                log.info("connected to %s", bus.url)
            return
