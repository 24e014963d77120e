"""Containers' output, from the spools on disk to the topic `logs`, at a bounded rate."""

import asyncio
import os
import shutil
import time
from collections import deque
from contextlib import suppress
from typing import Final

import msgspec

from treadle.agent import spool
from treadle.agent.folder import Folder, file_name
from treadle.agent.state import Shipment
from treadle.bus import Bus, BusDown, Message
from treadle_schemas import topics
from treadle_schemas.logs import Log, Stream

BURST_SECONDS: Final = 64
"""An agent that was quiet may send this many seconds' worth at once."""
KEPT_BYTES: Final = 1 << 30
KEPT_CONTAINERS: Final = 10_000
_PIECE_BYTES: Final = 1 << 17  # JSON may spell a byte in six, and that still fits a record.
_BATCH_BYTES: Final = 1 << 20
_GATHER_SECONDS: Final = 0.02
_STREAMS: Final[tuple[Stream, ...]] = ("stdout", "stderr")


class Shipping:
    """Containers take turns, so that a chatty one does not hold up the others."""

    def __init__(self, folder: Folder, node: str, shipments: dict[str, Shipment], bytes_per_second: int) -> None:
        self._folder, self._node, self._shipments, self._rate = folder, node, shipments, bytes_per_second
        self._turns: dict[str, None] = {}
        self._wanted = asyncio.Event()
        self._archive = Archive(folder, {file_name(container) for container in shipments})

    def printed(self, container: str) -> None:
        self._turns[container] = None
        self._wanted.set()

    def ended(self, container: str) -> None:
        if shipment := self._shipments.get(container):
            shipment.ended = True
            self.printed(container)

    async def run(self, bus: Bus) -> None:
        paid_until = float("-inf")
        while True:
            await self._wanted.wait()
            size = await self._ship(bus)
            if not self._turns:
                self._wanted.clear()
            now = time.monotonic()
            paid_until = max(paid_until, now - BURST_SECONDS) + size / self._rate
            await asyncio.sleep(max(paid_until - now, 0 if size >= _PIECE_BYTES // 2 else _GATHER_SECONDS))

    async def _ship(self, bus: Bus) -> int:
        logs: list[Log] = []
        size = 0
        for container in list(self._turns):
            if size >= min(_BATCH_BYTES, self._rate):
                break
            del self._turns[container]
            for log in self._next(container):
                logs.append(log)
                size += len(log.text) + len(log.data)
        await _send_patiently(bus, [(log.container, msgspec.json.encode(log)) for log in logs])
        for log in logs:
            if log.last:
                self._shipments.pop(log.container, None)
                self._archive.add(self._folder.log(log.container))
            elif log.stream and (shipment := self._shipments.get(log.container)):
                shipment.offsets[log.stream] = log.offset + len(log.content)
        return size

    def _next(self, container: str) -> list[Log]:
        if (shipment := self._shipments.get(container)) is None:
            return []
        blank = Log(
            time=round(time.time(), 3),
            container=container,
            app=shipment.app,
            request=shipment.request,
            index=shipment.index,
            attempt=shipment.attempt,
            node=self._node,
        )
        logs, more, path = [], False, self._folder.log(container)
        for stream in _STREAMS if os.path.isdir(path) else ():
            offset, data = spool.read(path, stream, shipment.offsets.get(stream, 0), _PIECE_BYTES)
            if data:
                more |= len(data) == _PIECE_BYTES or (offset + len(data)) % spool.SEGMENT_BYTES == 0
                logs.append(_piece(blank, stream, offset, data))
        if more:
            self._turns[container] = None
        elif shipment.ended:
            logs.append(msgspec.structs.replace(blank, last=True))
        return logs


def _piece(blank: Log, stream: Stream, offset: int, data: bytes) -> Log:
    if len(data) == _PIECE_BYTES:  # End on a line, and so not inside a character.
        data = data[: data.rfind(b"\n", _PIECE_BYTES // 2) + 1] or data
    with suppress(UnicodeDecodeError):
        return msgspec.structs.replace(blank, stream=stream, offset=offset, text=data.decode())
    return msgspec.structs.replace(blank, stream=stream, offset=offset, data=data)


async def _send_patiently(bus: Bus, messages: list[Message]) -> None:
    while messages:
        try:
            await bus.send(topics.LOGS, messages)
            return
        except BusDown:
            await asyncio.sleep(1)


class Archive:
    """The output of ended containers stays on disk, within a limit. The oldest goes first."""

    def __init__(self, folder: Folder, unfinished: set[str]) -> None:
        self._kept: deque[tuple[str, int]] = deque()
        self._bytes = 0
        for entry in sorted(os.scandir(folder.logs), key=lambda entry: entry.stat().st_mtime):
            if entry.name not in unfinished:
                self.add(entry.path)

    def add(self, path: str) -> None:
        with suppress(OSError):
            size = sum(entry.stat().st_size for entry in os.scandir(path))
            self._kept.append((path, size))
            self._bytes += size
        while self._bytes > KEPT_BYTES or len(self._kept) > KEPT_CONTAINERS:
            oldest, size = self._kept.popleft()
            self._bytes -= size
            shutil.rmtree(oldest, ignore_errors=True)
