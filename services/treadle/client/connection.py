"""Sending inputs, and waiting for what the scheduler made of them."""

import asyncio
import getpass
import itertools
import os
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, get_args

import msgspec

from treadle.bus import Bus, Message, PositionExpired, Reader, open_bus
from treadle.bus.connect import DEFAULT_CLUSTER
from treadle.client.answers import Answer, Call, Switchboard, to_rejected
from treadle.client.app import App
from treadle.client.logs import LogReader
from treadle.client.presence import NoScheduler, Presence
from treadle.client.records import OUTPUTS, known
from treadle_schemas import limits, topics
from treadle_schemas.decode import ANY, decode
from treadle_schemas.inputs import TOPIC_OF, Heartbeat, Input, Sync, Unreadable
from treadle_schemas.inputs import Message as Decoded
from treadle_schemas.logs import Log
from treadle_schemas.outputs import State

Sendable = Input | Mapping[str, Any] | bytes
"""An input as a struct, as a dict with its "type", or as JSON."""

PATIENCE_SECONDS = 3.0
_IDLE_SECONDS = 5.0
_TOPIC_OF = {kind: TOPIC_OF[kind.__struct_config__.tag] for kind in get_args(Input)}
_PRECEDENCE = {topics.CONFIG: 0, topics.LABELS: 1, topics.REQUESTS: 2}


@asynccontextmanager
async def connect(
    bus: str | None = None, cluster: str | None = None, *, by: str | None = None, patience: float = PATIENCE_SECONDS
) -> AsyncIterator["Client"]:
    """Open a client. `bus` and `cluster` default as on the command line, and `by` to the user's name."""
    url = bus or os.environ.get("TREADLE_BUS")
    async with (
        open_bus(url, cluster or os.environ.get("TREADLE_CLUSTER") or DEFAULT_CLUSTER) as opened,
        Client(opened, by=by or user_name(), patience=patience) as client,
    ):
        yield client


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # Containers often run as a number that has no name.
        return str(os.getuid())


class Client:
    """Any number of tasks may share one.

    Before it sends, it waits up to `patience` seconds for a sign of a scheduler. Afterwards it waits for as long as
    one is running, and three times `patience` for another to take over.
    """

    def __init__(self, bus: Bus, *, by: str | None = None, patience: float = PATIENCE_SECONDS) -> None:
        self.bus = bus
        self._by = by
        self._patience = patience
        self._presence = Presence(bus)
        self._switchboard = Switchboard()
        self._refs = map(f"{os.urandom(6).hex()}-{{}}".format, itertools.count())
        self._opening = asyncio.Lock()
        self._listener: asyncio.Task[None] | None = None

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.gather(self._listener, return_exceptions=True)

    async def send(self, message: Sendable) -> Answer:
        """Send one input and wait for its outcome. Raises `Rejection`, `NoScheduler` or `BusDown`."""
        [answer] = await self.send_all([message])
        return answer.checked()

    async def send_all(self, messages: Iterable[Sendable]) -> list[Answer]:
        """Send inputs in order and wait for all their outcomes. A rejection is returned, not raised."""
        answers: list[Answer] = []
        for turn in _turns(map(_decoded, messages)):
            try:
                answers += await self._send_turn(turn)
            except NoScheduler as error:
                raise NoScheduler(self.bus, sent=error.sent or bool(answers)) from None
        return answers

    async def _send_turn(self, messages: list[Decoded]) -> list[Answer]:
        call = Call()
        try:
            answers, records = self._prepare(call, messages)
            listener = await self._listening() if call.unanswered else None
            await self._publish(records)
            if listener:
                await self._wait(call, listener)
            return answers
        finally:
            self._switchboard.abandon(call)

    async def post(self, message: Sendable) -> None:
        """Put an input on the bus, whether or not a scheduler is running, and do not wait for its outcome."""
        call = Call()
        [answer], records = self._prepare(call, [_decoded(message)])
        self._switchboard.abandon(call)
        answer.checked()
        await self._publish(records)

    async def state(self, *, app: str | None = None, node: str | None = None) -> State:
        """The unfinished requests and the containers of one app, or of one node."""
        answer = await self.send(Sync(app=app, node=node))
        parts = [output for output in answer.outputs if isinstance(output, State)]
        return msgspec.structs.replace(
            parts[0],
            requests=[request for part in parts for request in part.requests],
            containers=[container for part in parts for container in part.containers],
            stopping=[stop for part in parts for stop in part.stopping],
            last=True,
        )

    async def app(self, name: str) -> App:
        """Act as this application. The result already knows the containers that it holds."""
        return await App.open(self, name)

    async def logs(
        self,
        app: str | None = None,
        request: str | None = None,
        *,
        container: str | None = None,
        since: float | None = None,
        follow: bool = False,
    ) -> AsyncIterator[Log]:
        """What containers printed, from the time `since`. With `follow` it goes on until that `container` ends."""
        async with await LogReader.open(self.bus, app, request, container=container, since=since) as reader:
            async for log in reader.so_far():
                yield log
            while follow and container not in reader.ended:
                for log in await reader.read(60):
                    yield log

    def _prepare(self, call: Call, messages: list[Decoded]) -> tuple[list[Answer], list[tuple[str, Message]]]:
        answers: list[Answer] = []
        records: list[tuple[str, Message]] = []
        for message in messages:
            if isinstance(message, Unreadable):
                answers.append(Answer(to_rejected(message)))
            elif isinstance(message, Heartbeat):
                answers.append(Answer())
                records.append((topics.HEARTBEATS, (message.node, msgspec.json.encode(message))))
            else:
                message.ref = message.ref or next(self._refs)
                message.by = message.by or (self._by and self._by[: limits.NAME_CHARS])
                answers.append(self._switchboard.expect(call, message.ref, message))
                records.append((_TOPIC_OF[type(message)], (None, msgspec.json.encode(message))))
        return answers, records

    async def _publish(self, records: list[tuple[str, Message]]) -> None:
        for topic, run in itertools.groupby(records, lambda record: record[0]):
            await self.bus.send(topic, [message for _, message in run])

    async def _listening(self) -> asyncio.Task[None]:
        await self._presence.require(self._patience)
        async with self._opening:
            if self._listener is None or self._listener.done():
                reader = await self.bus.reader(await self.bus.ends(topics.OUTCOMES))
                self._listener = asyncio.create_task(self._listen(reader))
            return self._listener

    async def _listen(self, reader: Reader) -> None:
        """Ends when nobody has waited for a while, so that an idle client does not read a busy cluster's outcomes."""
        try:
            needed = time.monotonic()
            with suppress(PositionExpired):
                while self._switchboard or time.monotonic() - needed < _IDLE_SECONDS:
                    records = await reader.read(_IDLE_SECONDS)
                    if self._switchboard:
                        needed = time.monotonic()
                        self._switchboard.deliver(known(OUTPUTS, records))
            self._listener = None
        finally:
            await reader.close()

    async def _wait(self, call: Call, listener: asyncio.Task[None]) -> None:
        began = time.monotonic()
        while call.unanswered:
            try:
                async with asyncio.timeout(0.5):
                    await call.done.wait()
            except TimeoutError:
                if listener.done():
                    listener.result()
                if listener.done() or await self._presence.silent(began, 3 * self._patience):
                    raise NoScheduler(self.bus, sent=True) from None
        self._presence.heard()


def _decoded(given: Sendable) -> Decoded:
    """Decoding checks what the scheduler would, and makes a copy that may be changed."""
    return decode(ANY, given if isinstance(given, bytes) else msgspec.json.encode(given))


def _turns(messages: Iterable[Decoded]) -> list[list[Decoded]]:
    """The scheduler takes `config` before `labels` before `requests`, so what would overtake starts a new turn."""
    turns: list[list[Decoded]] = [[]]
    last = 0
    for message in messages:
        place = _PRECEDENCE.get(_TOPIC_OF.get(type(message), ""), last)
        if place < last:
            turns.append([])
        turns[-1].append(message)
        last = place
    return turns
