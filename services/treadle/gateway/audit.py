"""The routes that look back: history, reasons, queues over time, and what containers printed."""

import asyncio
import math
from contextlib import suppress
from typing import Annotated, Final

from litestar import get
from litestar.params import FromQuery, QueryParameter
from msgspec import Struct

from treadle.bus import Bus
from treadle.client.logs import LogReader
from treadle.core.values.quantities import Invalid
from treadle.gateway.listings import PAGE_ROWS, Limit, Named, OnlyRequest, Source
from treadle.gateway.moments import At
from treadle.gateway.problems import problems
from treadle.projection import Among, Event, Explanation, Filter, QueueSeries
from treadle.views import ContainerRow, Page, RequestRow
from treadle_schemas import limits

LOG_BYTES: Final = 64 * 1024
_LOG_WINDOWS_SECONDS: Final = (120, 3600, 86_400, math.inf)
_LOG_SEARCH_SECONDS: Final = 5
_SKEW_MS: Final = 60_000


class LogTail(Struct):
    """The end of a container's standard output and error, interleaved. If `cut`, it may have printed more before."""

    text: str
    cut: bool


@get("/v1/history", summary="What happened and who did it, newest first", responses=problems())
async def history(
    moments: Source,
    app: Named = None,
    only_request: OnlyRequest = None,
    container: Named = None,
    node: Named = None,
    queue: Named = None,
    by: Named = None,
    since: Annotated[str | None, QueryParameter(description="A moment, written like `at`")] = None,
    at: At = None,
    after: Annotated[int | None, QueryParameter(ge=0, le=limits.AMOUNT, description="The `next` before")] = None,
    limit: Limit = PAGE_ROWS,
) -> Page[Event]:
    if only_request is not None and app is None:
        raise Invalid("request", "ids are an app's own; name the app too")
    wanted = Filter(app, only_request, container, node, queue, by, moments.time_ms(since, "since"), moments.time_ms(at))
    found = (await (await moments.store()).history(wanted, before=after, limit=limit + 1))[::-1]
    return Page(found[:limit], str(found[limit - 1].step) if len(found) > limit else None)


@get("/v1/history/requests", summary="The newest requests, finished ones too", responses=problems())
async def requests(moments: Source, app: Named = None, at: At = None, limit: Limit = PAGE_ROWS) -> list[RequestRow]:
    return (await (await moments.store()).requests(Among(app, ended=True), moments.time_ms(at), limit))[::-1]


@get("/v1/history/containers", summary="The newest containers, ended ones too", responses=problems())
async def containers(
    moments: Source, app: Named = None, only_request: OnlyRequest = None, at: At = None, limit: Limit = PAGE_ROWS
) -> list[ContainerRow]:
    among = Among(app, only_request, ended=True)
    return (await (await moments.store()).containers(among, moments.time_ms(at), limit))[::-1]


@get(
    "/v1/why",
    summary="Why an app's requests wait, and why its containers got their nodes",
    responses=problems({404: "There was no such request"}),
)
async def why(
    moments: Source, app: FromQuery[str], only_request: OnlyRequest = None, at: At = None
) -> list[Explanation]:
    return await (await moments.store()).why(app, only_request, moments.time_ms(at))


@get("/v1/queues/use", summary="What each queue used over time", responses=problems())
async def queue_use(
    moments: Source,
    span: Annotated[int, QueryParameter(ge=1, le=limits.DURATION_MS // 1000, description="Seconds before `at`")] = 3600,
    at: At = None,
) -> list[QueueSeries]:
    store = await moments.store()
    to_ms = moments.time_ms(at) or moments.mirror.now_ms()
    return await store.queue_use(min(to_ms - 1000, max(to_ms - 1000 * span, await store.since_ms() or 0)), to_ms)


@get("/v1/logs", summary="The end of what a container printed", responses=problems())
async def logs(
    moments: Source,
    container: FromQuery[str],
    since: Annotated[str | None, QueryParameter(description="Its start, which spares a search of older logs")] = None,
    at: At = None,
) -> LogTail:
    first = (moments.time_ms(since, "since") or 0) / 1000
    last = (moments.time_ms(at) or moments.mirror.now_ms() + _SKEW_MS) / 1000
    tail = LogTail("", cut=True)
    # All containers share the topic, so it looks ever farther back, until it has enough or has taken too long.
    with suppress(TimeoutError):
        async with asyncio.timeout(_LOG_SEARCH_SECONDS):
            for back in _LOG_WINDOWS_SECONDS:
                printed = await _printed(moments.mirror.bus, container, max(first, last - back), last)
                full, whole = len(printed) > LOG_BYTES, last - back <= first
                tail = LogTail(printed[-LOG_BYTES:].decode(errors="replace"), cut=full or not whole)
                if full or whole:
                    break
    return tail


async def _printed(bus: Bus, container: str, first: float, last: float) -> bytearray:
    """Between these times; no more than the last `LOG_BYTES` and one."""
    printed = bytearray()
    async with await LogReader.open(bus, container=container, since=first) as reader:
        async for log in reader.so_far():
            if log.last or log.time > last:
                break
            printed += log.content
            del printed[: -LOG_BYTES - 1]
    return printed


ROUTES: Final = [history, requests, containers, why, queue_use, logs]
