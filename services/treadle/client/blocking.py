"""The client without `await`. Each call runs its async twin on a loop in one background thread."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, Unpack

from treadle import client
from treadle.client.connection import PATIENCE_SECONDS
from treadle.client.fields import RequestFields
from treadle_schemas.outputs import Allocated

Inner = TypeVar("Inner")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def _wait(loop: asyncio.AbstractEventLoop, call: Awaitable[Result]) -> Result:
    async def awaited() -> Result:
        return await call

    future = asyncio.run_coroutine_threadsafe(awaited(), loop)
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, the call must not go on alone.


class _Twin(Generic[Inner]):
    def __init__(self, loop: asyncio.AbstractEventLoop, inner: Inner) -> None:
        self._loop, self._inner = loop, inner


def _call(
    method: Callable[Concatenate[Any, Arguments], Awaitable[Result]],
) -> Callable[Concatenate[_Twin[Any], Arguments], Result]:
    @wraps(method)
    def call(self: _Twin[Any], /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        return _wait(self._loop, method(self._inner, *arguments, **options))

    return call


def _iterate(
    method: Callable[Concatenate[Any, Arguments], AsyncIterator[Result]],
) -> Callable[Concatenate[_Twin[Any], Arguments], Iterator[Result]]:
    @wraps(method)
    def iterate(self: _Twin[Any], /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Iterator[Result]:
        source = method(self._inner, *arguments, **options)

        async def step() -> Result | None:
            return await anext(source, None)  # Begun on the loop, which then closes it if it is dropped.

        while (item := _wait(self._loop, step())) is not None:
            yield item

    return iterate


class RequestHandle(_Twin[client.RequestHandle]):
    __iter__ = _iterate(client.RequestHandle.__aiter__)
    events = _iterate(client.RequestHandle.events)
    containers = _call(client.RequestHandle.containers)
    finished = _call(client.RequestHandle.finished)

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def count(self) -> int:
        return self._inner.count


class App(_Twin[client.App]):
    events = _iterate(client.App.events)
    release = _call(client.App.release)
    stop = _call(client.App.stop)
    resize = _call(client.App.resize)
    cancel = _call(client.App.cancel)
    reserve = _call(client.App.reserve)
    unreserve = _call(client.App.unreserve)
    allow_nodes = _call(client.App.allow_nodes)
    allow_racks = _call(client.App.allow_racks)
    deny_nodes = _call(client.App.deny_nodes)
    deny_racks = _call(client.App.deny_racks)
    restrict = _call(client.App.restrict)

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def containers(self) -> Mapping[str, Allocated]:
        return self._inner.containers

    @property
    def found(self) -> Mapping[str, RequestHandle]:
        return {id: RequestHandle(self._loop, request) for id, request in self._inner.found.items()}

    def request(self, id: str, **fields: Unpack[RequestFields]) -> RequestHandle:
        return RequestHandle(self._loop, _wait(self._loop, self._inner.request(id, **fields)))


class Client(_Twin[client.Client]):
    send = _call(client.Client.send)
    send_all = _call(client.Client.send_all)
    post = _call(client.Client.post)
    state = _call(client.Client.state)
    logs = _iterate(client.Client.logs)

    def app(self, name: str) -> App:
        return App(self._loop, _wait(self._loop, self._inner.app(name)))


@contextmanager
def connect(
    bus: str | None = None, cluster: str | None = None, *, by: str | None = None, patience: float = PATIENCE_SECONDS
) -> Iterator[Client]:
    """Open a client, which threads may share. The arguments are those of `treadle.client.connect`."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="treadle-client", daemon=True)
    thread.start()
    stack = AsyncExitStack()
    try:
        yield Client(
            loop, _wait(loop, stack.enter_async_context(client.connect(bus, cluster, by=by, patience=patience)))
        )
    finally:
        try:
            _wait(loop, stack.aclose())
            _wait(loop, loop.shutdown_asyncgens())
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
