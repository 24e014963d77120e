"""Containers' output on this terminal, for `run` and `logs`."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from treadle.cli.sending import say
from treadle.cli.tables import print_json
from treadle.cli.terminal import printable
from treadle.client import LogReader
from treadle_schemas.logs import Log
from treadle_schemas.outputs import Allocated, Output, Released

_LAST_WORDS_SECONDS = 10.0
_LONGEST_LINE_BYTES = 1 << 16
_HARMLESS = re.compile(r"(\x1b\[[0-9;]*m|[\n\r\t])")  # Colours, and progress bars that rewrite their own line.


class Printer:
    """With a `prefix` it prints whole lines, so that containers do not cut into each other's."""

    def __init__(self, prefix: Callable[[Log], str] | None, *, as_json: bool, raw: bool) -> None:
        self._prefix, self._as_json, self._raw = prefix, as_json, raw
        self._unfinished: dict[tuple[str, str], tuple[Log, bytes]] = {}

    def print(self, log: Log) -> None:
        if self._as_json:
            print_json(log, indent=-1)
        elif log.stream is None:
            self._flush([(log.container, "stdout"), (log.container, "stderr")])
        elif self._prefix is None:
            self._write(log, log.content)
        else:
            key = log.container, log.stream
            lines, newline, rest = (self._unfinished.pop(key, (log, b""))[1] + log.content).rpartition(b"\n")
            if newline:
                self._write_lines(log, lines)
            if rest:
                self._unfinished[key] = log, rest
            if len(rest) > _LONGEST_LINE_BYTES:
                self._flush([key])

    def close(self) -> None:
        self._flush(list(self._unfinished))

    def _flush(self, keys: list[tuple[str, str]]) -> None:
        for key in keys:
            if key in self._unfinished:
                self._write_lines(*self._unfinished.pop(key))

    def _write_lines(self, log: Log, lines: bytes) -> None:
        assert self._prefix
        prefix = f"[{printable(self._prefix(log))}] ".encode()
        self._write(log, prefix + lines.replace(b"\n", b"\n" + prefix) + b"\n")

    def _write(self, log: Log, data: bytes) -> None:
        file = sys.stdout if log.stream == "stdout" else sys.stderr
        if not self._raw and not file.seekable():  # A pipe may end in the terminal; a file does not.
            parts = _HARMLESS.split(data.decode(errors="backslashreplace"))
            data = "".join(part if n % 2 else printable(part) for n, part in enumerate(parts)).encode()
        file.buffer.write(data)
        file.buffer.flush()


async def stream(events: AsyncIterator[Output], reader: LogReader, printer: Printer) -> None:
    """Print output while `events` lasts, and then until that of the containers in it is complete."""
    printed = asyncio.Event()

    async def copy() -> None:
        while True:
            for log in await reader.read(60):
                printer.print(log)
                printed.set()

    async def watch() -> None:
        awaited = set()
        async for event in events:
            if isinstance(event, Allocated) and event.command:
                awaited.add(event.container)
            elif isinstance(event, Released) and event.reason == "node_lost":
                awaited.discard(event.container)
        while not awaited <= reader.ended:
            printed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(printed.wait(), _LAST_WORDS_SECONDS)
            if not printed.is_set():
                return say("the rest of the output has not arrived; see `treadle logs` later")

    tasks = [asyncio.create_task(copy()), asyncio.create_task(watch())]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        printer.close()
