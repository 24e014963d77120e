"""The newest outputs, encoded once for all who listen.

A listener holds only the seq that it has reached. One that falls behind this buffer reads from the bus instead, so
nothing piles up for it here.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Final, NamedTuple

import msgspec

from treadle_schemas.outputs import Output, redacted

BUFFER_BYTES: Final = 8 * 1024 * 1024
_BATCH: Final = 1000


class Event(NamedTuple):
    seq: int
    app: str | None
    node: str | None
    frame: bytes


def to_event(output: Output) -> Event:
    frame = b"id: %d\ndata: %b\n\n" % (output.seq, msgspec.json.encode(redacted(output)))
    return Event(output.seq, getattr(output, "app", None), getattr(output, "node", None), frame)


class Feed:
    def __init__(self, seq: int) -> None:
        self.seq = seq
        """Of the newest output. The buffer ends with it, and has no gap."""
        self.listeners = 0
        self.closed = False
        self._events: deque[Event] = deque()
        self._bytes = 0
        self._news = asyncio.Event()

    def extend(self, outputs: list[Output], seq: int) -> None:
        """Move on to `seq`. Unless `outputs` lead up to it, the buffer starts afresh."""
        if self.listeners and self.seq + len(outputs) == seq:
            for event in map(to_event, outputs):
                self._events.append(event)
                self._bytes += len(event.frame)
                while self._bytes > BUFFER_BYTES:
                    self._bytes -= len(self._events.popleft().frame)
        else:
            self._events.clear()
            self._bytes = 0
        self.seq = seq
        self._wake()

    def following(self, after: int) -> list[Event]:
        """The next events after that seq, or none if the buffer does not reach so far back."""
        skipped = len(self._events) - (self.seq - after)
        if skipped < 0:
            return []
        if self.seq - after <= _BATCH:  # A deque is quick only near its ends.
            return list(islice(reversed(self._events), self.seq - after))[::-1]
        return list(islice(self._events, skipped, skipped + _BATCH))

    async def reached(self, seq: int, timeout: float) -> bool:
        try:
            async with asyncio.timeout(timeout):
                while self.seq < seq and not self.closed:
                    await self._news.wait()
        except TimeoutError:
            pass
        return self.seq >= seq

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.listeners += 1
        try:
            yield
        finally:
            self.listeners -= 1

    def close(self) -> None:
        self.closed = True
        self._wake()

    def _wake(self) -> None:
        self._news.set()
        self._news.clear()
