"""`GET /v1/stream`: every output as a server-sent event, whose id is its `seq`."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated, Final

from litestar import get
from litestar.di import NamedDependency
from litestar.exceptions import HTTPException
from litestar.params import HeaderParameter, QueryParameter
from litestar.response import Stream

from treadle.bus import Bus, BusDown, PositionExpired
from treadle.gateway.feed import Event, Feed, to_event
from treadle.gateway.mirror import Mirror
from treadle.gateway.problems import problems
from treadle.gateway.recorded import recorded

MEDIA_TYPE: Final = "text/event-stream"
KEEP_ALIVE_SECONDS: Final = 15
_SETTLE_SECONDS: Final = 2


@get(
    "/v1/stream",
    summary="Outputs as server-sent events",
    media_type=MEDIA_TYPE,
    responses=problems({410: "The outputs after that id have expired, or this cluster never had that id"}),
)
async def stream(
    mirror: NamedDependency[Mirror],
    last_event_id: Annotated[int | None, HeaderParameter(name="Last-Event-ID", ge=0)] = None,
    after: Annotated[int | None, QueryParameter(ge=0, description="Start after this seq; 0 is the beginning")] = None,
    only_app: Annotated[str | None, QueryParameter(name="app", description="Only this app's outputs")] = None,
    node: Annotated[str | None, QueryParameter(description="Only this node's outputs")] = None,
) -> Stream:
    await mirror.now()
    feed = mirror.feed
    start = next(seq for seq in (last_event_id, after, feed.seq) if seq is not None)
    # Another gateway may have been a little ahead of this one.
    if not await feed.reached(start, _SETTLE_SECONDS) or not await _can_resume(mirror.bus, feed, start):
        fault = f"cannot resume after {start}, as the newest output is {feed.seq} and older ones expire"
        raise HTTPException(f"{fault}; read the state again, and stream from now", status_code=410)

    async def frames() -> AsyncGenerator[bytes]:
        yield b"retry: 1000\n: after %d\n\n" % start
        async with aclosing(_batches(mirror.bus, feed, start)) as batches:
            async for batch in batches:
                wanted = [e.frame for e in batch if only_app in (None, e.app) and node in (None, e.node)]
                yield b"".join(wanted) or b":\n\n"

    return Stream(frames(), media_type=MEDIA_TYPE, headers={"X-Accel-Buffering": "no"})


async def _can_resume(bus: Bus, feed: Feed, after: int) -> bool:
    if after == feed.seq or feed.following(after):
        return True
    # The partitions of one commit become readable at slightly different moments, so look twice.
    for pause in (0, _SETTLE_SECONDS / 2):
        await asyncio.sleep(pause)
        with suppress(PositionExpired):
            async with aclosing(recorded(bus, after)) as batches:
                if await anext(batches, None):
                    return True
    return False


async def _batches(bus: Bus, feed: Feed, after: int) -> AsyncGenerator[list[Event]]:
    """Ends rather than skip an output. The caller then connects again, and is told what is wrong."""
    with feed.listening(), suppress(BusDown, PositionExpired):
        while not feed.closed:
            if not await feed.reached(after + 1, KEEP_ALIVE_SECONDS):
                yield []
            elif batch := feed.following(after):
                after = batch[-1].seq
                yield batch
            else:
                before = after
                async with aclosing(recorded(bus, after)) as batches:
                    async for outputs in batches:
                        after = outputs[-1].seq
                        yield [to_event(output) for output in outputs]
                if after == before and not await _can_resume(bus, feed, after):
                    return
