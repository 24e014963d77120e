"""Acts out an event file against a live cluster, in the part of its nodes and its applications."""

import asyncio
import heapq
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from time import monotonic
from typing import Any, Final

import msgspec

from treadle.bus import Bus
from treadle.errors import Unreachable
from treadle.replay.eventfile import Batch, record_of
from treadle.replay.order import Order
from treadle_schemas import outputs, topics
from treadle_schemas.inputs import Drain, Heartbeat, NodeLost, Release, Request, Sync, Undrain, Unreadable

BEATS_A_SECOND: Final = 1000
"""Each node beats every second, or less often in a larger fleet, but at least every ten."""
QUIET_SECONDS: Final = 0.5
ANSWER_SECONDS: Final = 30
_TIMED_CODES: Final = ("locality", "window")
_OUTPUT: Final = msgspec.json.Decoder(outputs.Output)

Outgoing = tuple[str, str | None, bytes]
Name = tuple[str, str]


async def play(bus: Bus, batches: Iterator[Batch], speed: float, refuse: Callable[[int, Unreadable], object]) -> int:
    """Returns how many lines were acted out, once nothing more can happen. `refuse` is given each bad line."""
    player = Player(speed, refuse)
    batch = next(batches, None)
    reader = await bus.reader(await bus.ends(topics.ALLOCATIONS, topics.OUTCOMES))
    order = await Order.begin(bus)
    start = monotonic()
    try:
        while True:
            player.release_due()
            if batch is not None and start + batch.at_ms / 1000 / speed <= monotonic():
                player.take(batch)
                batch = next(batches, None)
            if batch is None and player.is_done():
                return player.lines
            for topic, records in groupby(player.outbox, key=lambda record: record[0]):
                await order.before(topic)
                order.sent(await bus.send(topic, [(key, value) for _, key, value in records]))
            player.outbox.clear()
            if beats := player.beats_due():
                await bus.send(topics.HEARTBEATS, [(key, value) for _, key, value in beats])
            wake = min(player.next_time(), start + batch.at_ms / 1000 / speed if batch else monotonic() + 0.1)
            for record in await reader.read(max(0.0, wake - monotonic())):
                player.hear(record.value)
            await asyncio.sleep(0)  # A read that waits for nothing would let no signal in.
    finally:
        await reader.close()


class Player:
    """Turns lines and the scheduler's outputs into records to send. Times are the monotonic clock's."""

    def __init__(self, speed: float, refuse: Callable[[int, Unreadable], object]) -> None:
        self.lines = 0
        self.outbox: list[Outgoing] = []
        self._speed = speed
        self._refuse = refuse
        self._nodes: dict[str, Heartbeat] = {}
        self._next_beat = monotonic() + 1
        self._last_seq = 0
        self._requests: dict[Name, tuple[Request, float | None]] = {}
        self._releases: list[tuple[float, str, str]] = []
        self._started: Counter[Name] = Counter()
        self._awaited: set[str | Name | tuple[str]] = set()
        """Containers that will end, requests that wait for a time, and nodes whose drain will time out."""
        self._question: str | None = None
        self._answered = False
        self._changed = monotonic()

    def take(self, batch: Batch) -> None:
        for position, line in enumerate(batch.inputs):
            message = line.message
            if isinstance(message, Unreadable):
                self._refuse(line.offset, message)
                continue
            self.lines += 1
            if isinstance(message, NodeLost):
                self._lose(message.node)
                continue
            if isinstance(message, Heartbeat):
                self._nodes[message.node] = message
            elif isinstance(message, Request):
                runtime = batch.runtimes[position] / 1000 / self._speed if position in batch.runtimes else None
                self._requests.setdefault((message.app, message.id), (message, runtime))
            elif isinstance(message, Undrain):
                self._awaited.discard((message.node,))
            elif isinstance(message, Drain) and message.timeout is not None and message.node in self._nodes:
                self._awaited.add((message.node,))
            self._send(message)

    def hear(self, record: bytes) -> None:
        try:
            output = _OUTPUT.decode(record)
        except msgspec.DecodeError:
            return  # A type from a later release.
        self._last_seq = max(self._last_seq, output.seq)
        name: Name = (getattr(output, "app", ""), getattr(output, "request", ""))
        request, runtime = self._requests.get(name, (None, None))
        if request is not None:
            self._changed = monotonic()
        match output:
            case outputs.Allocated() if request is not None:
                if runtime is not None:
                    heapq.heappush(self._releases, (monotonic() + runtime, output.app, output.container))
                if runtime is not None or request.max_runtime is not None:
                    self._awaited.add(output.container)
                self._started[name] += 1
            # A real agent confirms for itself, once the process is gone.
            case outputs.Stopping() if output.node in self._nodes or (request is not None and not request.command):
                self._send(Release(app=output.app, container=output.container, exit_code=None))
            case outputs.Released():
                self._awaited.discard(output.container)
                if output.requeued and request is not None:
                    self._started[name] -= 1
            case outputs.Waiting() if request is not None:
                (self._awaited.add if output.code in _TIMED_CODES else self._awaited.discard)(name)
            case outputs.Finished():
                self._requests.pop(name, None)
                self._started.pop(name, None)
                self._awaited.discard(name)
            case outputs.Drained():
                self._awaited.discard((output.node,))
            case outputs.State() if self._question and output.ref == self._question:
                self._answered, self._changed = True, monotonic()
        if request is not None and self._started[name] >= request.count:
            self._awaited.discard(name)

    def release_due(self) -> None:
        while self._releases and self._releases[0][0] <= monotonic():
            _, app, container = heapq.heappop(self._releases)
            if container in self._awaited:
                self._send(Release(app=app, container=container))

    def beats_due(self) -> list[Outgoing]:
        if monotonic() < self._next_beat:
            return []
        self._next_beat = monotonic() + min(10, max(1, len(self._nodes) / BEATS_A_SECOND))
        return list(map(record_of, self._nodes.values()))

    def next_time(self) -> float:
        return min(self._next_beat, self._releases[0][0]) if self._releases else self._next_beat

    def is_done(self) -> bool:
        """Has the scheduler taken all that was sent, with nothing to come of it? Asks it by `sync` if need be."""
        if self._awaited and self._question is None:
            return False
        if self._question is None:
            question = f"play-{uuid.uuid4().hex}"
            self._send(Sync(app="play", ref=question))
            self._question = question
        if not self._answered and monotonic() > self._changed + ANSWER_SECONDS:
            raise Unreachable(f"every line is sent, but no scheduler answered in {ANSWER_SECONDS} s; start one")
        return self._answered and not self._awaited and monotonic() > self._changed + QUIET_SECONDS

    def _lose(self, node: str) -> None:
        """Only the scheduler may declare a node lost. So it reports that nothing runs, and then falls silent."""
        if (heartbeat := self._nodes.pop(node, None)) is not None:
            self._send(msgspec.structs.replace(heartbeat, healthy=False, seen=self._last_seq, running=[]))

    def _send(self, message: Any) -> None:
        self.outbox.append(record_of(message))
        self._question, self._answered, self._changed = None, False, monotonic()
