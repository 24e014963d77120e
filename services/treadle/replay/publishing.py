"""Sending an event file as fast as the bus takes it."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from itertools import groupby
from typing import Final

import msgspec

from treadle.bus import MAX_RECORD_BYTES, Bus, BusDown, BusError
from treadle.files import File, name_of
from treadle.replay.eventfile import read_lines, to_record
from treadle.replay.order import Order
from treadle_schemas import topics
from treadle_schemas.decode import decode
from treadle_schemas.inputs import TOPIC_OF, Unreadable

_AHEAD_BYTES: Final = 1 << 20


async def publish(bus: Bus, path: File, refuse: Callable[[int, Unreadable], None]) -> int:
    """Returns how many valid lines were sent. `refuse` hears of each other line, by its number."""
    order, sent = await Order.begin(bus), 0
    async for lines in _as_they_come(path):
        records: list[tuple[str, str | None, bytes, int]] = []
        for number, line in lines:
            record = to_record(line)
            if isinstance(record, Unreadable):
                refuse(number, record)
                record = _to_be_rejected(line)
            elif record:
                sent += 1
            if record:
                records.append((*record, number))
        for topic, group in groupby(records, lambda record: record[0]):
            run = list(group)
            try:
                await order.before(topic)
                order.sent(await bus.send(topic, [(key, value) for _, key, value, _ in run]))
            except (BusDown, BusError) as error:
                error.args = (f"{name_of(path)}:{run[0][3]}: stopped, after all earlier lines were sent: {error}",)
                raise
    return sent


def _to_be_rejected(line: bytes) -> tuple[str, None, bytes] | None:
    """A bad event goes out too, so that the audit and its application hear of it. Other text stays here."""
    if not line.startswith(b"{") or len(line) > MAX_RECORD_BYTES:
        return None
    topic = topics.REQUESTS
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        fields = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
        line = msgspec.json.encode({name: value for name, value in fields.items() if name not in ("at", "runtime")})
        topic = TOPIC_OF.get(msgspec.json.decode(fields.get("type", b""), type=str), topic)
    return (topic, None, line) if isinstance(decode(topic, line), Unreadable) else None


async def _as_they_come(path: File) -> AsyncIterator[list[tuple[int, bytes]]]:
    """Numbered lines. A thread reads them, so that a slow pipe holds back neither its last line nor a signal."""
    loop = asyncio.get_running_loop()
    lines: deque[tuple[int, bytes]] = deque()
    arrived, taken = asyncio.Event(), threading.Event()
    ended: list[Exception | None] = []

    def read() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            try:
                size = 0
                for line in read_lines(path):
                    lines.append(line)
                    if len(lines) == 1:
                        size = 0
                        loop.call_soon_threadsafe(arrived.set)
                    if (size := size + len(line[1])) > _AHEAD_BYTES:
                        taken.clear()
                        if lines:
                            taken.wait()
                        size = 0
                ended.append(None)
            except Exception as error:
                ended.append(error)
            loop.call_soon_threadsafe(arrived.set)

    threading.Thread(target=read, daemon=True).start()
    while not ended or lines:
        arrived.clear()
        if lines:
            batch = [lines.popleft() for _ in range(len(lines))]
            taken.set()
            yield batch
        elif not ended:
            await arrived.wait()
    if ended[0]:
        raise ended[0]
