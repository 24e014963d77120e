"""One app's outputs, from several partitions, as one stream in which a request's `finished` comes last."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from typing import Final
from weakref import WeakSet

from treadle.bus import Bus, BusDown, Reader, Record, read_to
from treadle.client.records import OUTPUTS, known
from treadle_schemas import topics
from treadle_schemas.outputs import (
    Accepted,
    Allocated,
    Applied,
    Drained,
    Finished,
    Output,
    Rejected,
    Released,
    State,
    Stopping,
)

UNREAD_EVENTS: Final = 100_000


class Subscription:
    """Events for one iteration. One that never begins is dropped with its owner, or past `UNREAD_EVENTS`."""

    def __init__(self, request: str | None, events: Iterable[Output]) -> None:
        self.request = request
        self.queue = deque(events)
        self.spent = False


class Following:
    """It reads only while somebody waits for an event, so what nobody has asked for yet stays on the bus."""

    def __init__(self, bus: Bus, reader: Reader, state: State, app: str) -> None:
        self.containers: dict[str, Allocated] = {}
        self.finished: dict[str, Finished] = {}
        self._bus, self._reader, self._app, self._since = bus, reader, app, state.seq
        self._held: dict[str, dict[str, Allocated]] = {}
        self._stopping = {stop.container: stop for stop in state.stopping}
        self._finishing: dict[str, Finished] = {}
        self._accepted: dict[str, int] = {}
        self._subscriptions: dict[str | None, WeakSet[Subscription]] = {}
        self._reading = asyncio.Lock()
        self._unfolded: list[Output] = []
        for container in state.containers:
            self._hold(container)

    def held(self, request: str) -> list[Allocated]:
        return list(self._held.get(request, {}).values())

    def count(self, request: str) -> int:
        return len(self._held.get(request, ()))

    def reopen(self, accepted: Accepted) -> None:
        """An id may be used again once the scheduler has forgotten it. What finished before is another request."""
        self._accepted[accepted.request] = accepted.seq
        if (earlier := self.finished.get(accepted.request)) and earlier.seq < accepted.seq:
            del self.finished[accepted.request]

    def subscribe(self, request: str | None) -> Subscription:
        """What is held now, and then all that is read: about one request, or about the whole app."""
        held = list(self.containers.values()) if request is None else self.held(request)
        subscription = Subscription(request, held)
        subscription.queue.extend(self._stopping[c.container] for c in held if c.container in self._stopping)
        if request in self.finished:
            subscription.queue.append(self.finished[request])
        else:
            self._subscriptions.setdefault(request, WeakSet()).add(subscription)
        return subscription

    async def events(self, subscription: Subscription) -> AsyncGenerator[Output, None]:
        """An app's never end. A request's end with its `finished`."""
        if subscription.spent:
            subscription = self.subscribe(subscription.request)
        subscription.spent = True
        try:
            while True:
                while not subscription.queue:
                    async with self._reading:
                        if not subscription.queue:
                            await self._read()
                yield (event := subscription.queue.popleft())
                if subscription.request is not None and isinstance(event, Finished):
                    return
        finally:
            self._end(subscription)

    def _end(self, subscription: Subscription) -> None:
        subscription.spent = True
        subscription.queue.clear()
        self._subscriptions.get(subscription.request, WeakSet()).discard(subscription)

    async def _read(self) -> None:
        if not self._unfolded:
            self._take(await self._reader.read(60))
        if any(isinstance(output, Finished) for output in self._unfolded):
            # Its allocations were committed before it, but their partitions may be further behind.
            try:
                async for records in read_to(self._reader, await self._bus.ends(topics.ALLOCATIONS)):
                    self._take(records)
            except BusDown:
                await asyncio.sleep(1)
                return
        arrived, self._unfolded = sorted(self._unfolded, key=lambda output: output.seq), []
        for output in arrived:
            self._fold(output)

    def _take(self, records: list[Record]) -> None:
        self._unfolded += (
            output
            for output in known(OUTPUTS, records, self._app)
            if not isinstance(output, (Applied, Rejected, State, Drained))
            and output.app == self._app
            and output.seq > self._since
        )

    def _fold(self, output: Output) -> None:
        if isinstance(output, Finished):
            if output.seq > self._accepted.get(output.request, 0):
                self._finishing[output.request] = output
                self._finish(output.request)
            return
        self._announce(output)
        if isinstance(output, Allocated):
            self._hold(output)
        elif isinstance(output, Stopping):
            self._stopping[output.container] = output
        elif isinstance(output, Released):
            self.containers.pop(output.container, None)
            self._stopping.pop(output.container, None)
            self._held.get(output.request, {}).pop(output.container, None)
            self._finish(output.request)

    def _hold(self, container: Allocated) -> None:
        self.containers[container.container] = container
        self._held.setdefault(container.request, {})[container.container] = container

    def _finish(self, request: str) -> None:
        if request in self._finishing and not self._held.get(request):
            self._held.pop(request, None)
            self._accepted.pop(request, None)
            self.finished[request] = self._finishing.pop(request)
            self._announce(self.finished[request])
            self._subscriptions.pop(request, None)

    def _announce(self, output: Output) -> None:
        for key in {None, getattr(output, "request", None)}:
            for subscription in list(self._subscriptions.get(key) or ()):
                subscription.queue.append(output)
                if len(subscription.queue) > UNREAD_EVENTS and not subscription.spent:
                    self._end(subscription)
