"""What the commands that read the audit store have in common."""

import asyncio
import gc
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Final, TypeVar

import click

from treadle.bus import open_bus
from treadle.cli.options import run
from treadle.projection import Store, open_store

NOTICE_SECONDS: Final = 3
_NOTICE: Final = "bringing the audit store up to date; `treadle projection` keeps it so"

Answer = TypeVar("Answer")


def ask(bus_url: str, cluster: str, question: Callable[[Store], Awaitable[Answer]]) -> Answer:
    """Puts the question to a store that is current."""

    async def main() -> Answer:
        async with open_bus(bus_url, cluster) as bus, open_store(bus) as store:
            notice = asyncio.get_running_loop().call_later(NOTICE_SECONDS, lambda: click.echo(_NOTICE, err=True))
            await store.catch_up()
            notice.cancel()
            return await question(store)

    collect_seldom()
    answer = run(main())
    gc.freeze()  # The process is about to end, and need not take a state apart first.
    return answer


def collect_seldom() -> None:
    """A state is many objects that live long, and by default the collector searches them again and again."""
    gc.freeze()
    gc.set_threshold(700_000, 5, 5)


def shown_time(seconds: float | None, timespec: str = "seconds") -> str | None:
    """In a form that `--at` takes."""
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")
