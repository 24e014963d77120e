"""What a framework does: ask for containers, follow them, and give them back."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Unpack

from treadle.client.fields import RequestFields, ReserveFields
from treadle.client.following import Following
from treadle_schemas import topics
from treadle_schemas.inputs import Cancel, Release, Resize, Restrict, Unreserve
from treadle_schemas.outputs import Accepted, Allocated, Finished, Output, Reserved, State
from treadle_schemas.values import Places, Status

if TYPE_CHECKING:
    from treadle.client.connection import Client


class App:
    """One application. Get it from `Client.app`. A call returns once the scheduler has applied it."""

    def __init__(self, client: "Client", name: str, following: Following, state: State) -> None:
        self.name = name
        self.found = {r.request: RequestHandle(following, r.request, r.count) for r in state.requests}
        """By id, the requests that had not finished when the app was opened."""
        self._client, self._following = client, following
        self._allow, self._deny = state.allow or Places(), state.deny or Places()
        self._restricting = asyncio.Lock()

    @classmethod
    async def open(cls, client: "Client", name: str, *, sync: bool = True) -> "App":
        """Without `sync` it knows nothing of the app's past, which will do for following a new request."""
        bus = client.bus
        # The positions come first, so that nothing falls between the state and the stream.
        ends = await bus.ends(topics.ALLOCATIONS, topics.OUTCOMES)
        state = await client.state(app=name) if sync else State(0, 0, None, [], [], True)
        own = await bus.partition_of(topics.OUTCOMES, name)
        reader = await bus.reader(
            {part: end for part, end in ends.items() if part[0] != topics.OUTCOMES or part == own}
        )
        return cls(client, name, Following(bus, reader, state, name), state)

    @property
    def containers(self) -> Mapping[str, Allocated]:
        """By id, what the app held when it was opened, brought up to date by iterating over its events or requests."""
        return dict(self._following.containers)

    def events(self) -> AsyncGenerator[Output, None]:
        """The containers held now, and then every output about the app. It waits through outages."""
        return self._following.events(self._following.subscribe(None))

    async def request(self, id: str, **fields: Unpack[RequestFields]) -> "RequestHandle":
        """Ask for containers. The same call after a restart starts nothing, and finds the same containers."""
        known = id in self._following.finished
        handle = RequestHandle(self._following, id, fields.get("count", 1))  # Before its first event can be read.
        answer = await self._client.send({**fields, "type": "request", "app": self.name, "id": id})
        for output in answer.outputs:
            if isinstance(output, Accepted):
                self._following.reopen(output)
        return RequestHandle(self._following, id, handle.count) if known else handle

    async def release(self, *containers: Allocated | str, exit_code: int | None = 0) -> None:
        """Say that containers have ended, or confirm that they have stopped."""
        releases = [Release(app=self.name, container=_id(container), exit_code=exit_code) for container in containers]
        for answer in await self._client.send_all(releases):
            answer.checked()

    async def stop(self, container: Allocated | str, *more: Allocated | str) -> None:
        """Have the scheduler stop these containers. The rest of their requests goes on."""
        await self._client.send(Cancel(app=self.name, containers=tuple(map(_id, (container, *more)))))

    async def resize(self, id: str, count: int) -> None:
        """Change a request's `count`. Shrinking withdraws only containers that wait."""
        await self._client.send(Resize(app=self.name, id=id, count=count))

    async def cancel(self, id: str | None = None, *, keep_running: bool = False) -> None:
        """Withdraw one request, or all of the app's."""
        await self._client.send(Cancel(app=self.name, id=id, keep_running=keep_running))

    async def reserve(self, id: str, **fields: Unpack[ReserveFields]) -> Reserved:
        """Have room promised for later. If there is none, the `Rejection` has the code `no_room`."""
        answer = await self._client.send({**fields, "type": "reserve", "app": self.name, "id": id})
        return next(output for output in reversed(answer.outputs) if isinstance(output, Reserved))

    async def unreserve(self, id: str) -> None:
        await self._client.send(Unreserve(app=self.name, id=id))

    async def allow_nodes(self, *nodes: str) -> None:
        """Add to the app's allow list. Once it has one, all its requests run only there."""
        await self._extend(Places(nodes=nodes), Places())

    async def allow_racks(self, *racks: str) -> None:
        await self._extend(Places(racks=racks), Places())

    async def deny_nodes(self, *nodes: str) -> None:
        """Add to the app's deny list, for all its requests, present and future. Running containers stay."""
        await self._extend(Places(), Places(nodes=nodes))

    async def deny_racks(self, *racks: str) -> None:
        await self._extend(Places(), Places(racks=racks))

    async def restrict(self, *, allow: Places | None = None, deny: Places | None = None) -> None:
        """Replace both lists. With no arguments, the app may run everywhere again."""
        await self._client.send(Restrict(app=self.name, allow=allow, deny=deny))
        self._allow, self._deny = allow or Places(), deny or Places()

    async def _extend(self, allow: Places, deny: Places) -> None:
        async with self._restricting:
            await self.restrict(allow=_union(self._allow, allow), deny=_union(self._deny, deny))


class RequestHandle:
    """One request. Iterating gives each of its containers as it is allocated, until it has finished."""

    def __init__(self, following: Following, id: str, count: int) -> None:
        self.id = id
        self.count = count
        """As it was when the request was made or found."""
        self._following = following
        self._subscription = following.subscribe(id)

    async def __aiter__(self) -> AsyncGenerator[Allocated, None]:
        async with aclosing(self.events()) as events:
            async for event in events:
                if isinstance(event, Allocated):
                    yield event

    def events(self) -> AsyncGenerator[Output, None]:
        """Every output about the request, up to `Finished`. A second iteration begins with the containers held then."""
        return self._following.events(self._subscription)

    async def containers(self, count: int | None = None) -> list[Allocated]:
        """Wait until it holds `count` containers, by default all. Returns those that it holds: none, once finished."""
        async with aclosing(self._from_now()) as events:
            async for _ in events:
                if self._following.count(self.id) >= (count or self.count):
                    break
        return sorted(self._following.held(self.id), key=lambda container: container.index)

    async def finished(self) -> Status:
        """Wait until nothing of the request runs or waits."""
        return [event.status async for event in self._from_now() if isinstance(event, Finished)][-1]

    def _from_now(self) -> AsyncGenerator[Output, None]:
        return self._following.events(self._following.subscribe(self.id))


def _id(container: Allocated | str) -> str:
    return container if isinstance(container, str) else container.container


def _union(first: Places, second: Places) -> Places | None:
    both = Places(tuple(dict.fromkeys(first.nodes + second.nodes)), tuple(dict.fromkeys(first.racks + second.racks)))
    return both if both.nodes or both.racks else None
