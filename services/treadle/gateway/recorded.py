"""Old outputs, read back from `allocations` and `outcomes` and merged into the order of their `seq`."""

import asyncio
import heapq
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from typing import Final

from treadle.bus import Bus, Partition, Record, read_to
from treadle.client.records import OUTPUTS, known
from treadle_schemas import topics
from treadle_schemas.outputs import Output

_TOPICS: Final = (topics.ALLOCATIONS, topics.OUTCOMES)
_FIRST_STEP_BACK: Final = 256
_BATCH: Final = 1000


async def recorded(bus: Bus, after: int) -> AsyncGenerator[list[Output]]:
    """The outputs that follow the seq `after`, in batches, up to the present end or the first that is missing."""
    starts, ends = await bus.starts(*_TOPICS), await bus.ends(*_TOPICS)
    async with AsyncExitStack() as stack:
        heap: list[tuple[int, Partition, deque[Output], AsyncGenerator[deque[Output]]]] = []
        for partition, end in ends.items():
            start = await _position_before(bus, partition, starts[partition], end, after)
            source = await stack.enter_async_context(aclosing(_outputs(bus, partition, start, end, after)))
            if waiting := await anext(source, deque[Output]()):
                heapq.heappush(heap, (waiting[0].seq, partition, waiting, source))
        batch: list[Output] = []
        while heap and heap[0][0] == after + 1:
            after, partition, waiting, source = heapq.heappop(heap)
            batch.append(waiting.popleft())
            if waiting := waiting or await anext(source, waiting):
                heapq.heappush(heap, (waiting[0].seq, partition, waiting, source))
            if len(batch) == _BATCH:
                yield batch
                batch = []
                await asyncio.sleep(0)
        if batch:
            yield batch


async def _position_before(bus: Bus, partition: Partition, start: int, end: int, after: int) -> int:
    """Steps back ever farther from the end, so the cost follows what was missed and not what the topic holds."""
    step = _FIRST_STEP_BACK
    while end - step > start:
        async with aclosing(_records(bus, partition, end - step, end)) as batches:
            first = next(known(OUTPUTS, await anext(batches, [])), None)
        if first is not None and first.seq <= after + 1:
            return end - step
        step *= 8
    return start


async def _outputs(bus: Bus, partition: Partition, start: int, end: int, after: int) -> AsyncGenerator[deque[Output]]:
    async with aclosing(_records(bus, partition, start, end)) as batches:
        async for records in batches:
            if outputs := deque(output for output in known(OUTPUTS, records) if output.seq > after):
                yield outputs


async def _records(bus: Bus, partition: Partition, start: int, end: int) -> AsyncGenerator[list[Record]]:
    if start >= end:
        return
    reader = await bus.reader({partition: start})
    try:
        async for records in read_to(reader, {partition: end}):
            yield records
    finally:
        await asyncio.shield(reader.close())  # When a caller hangs up, Litestar cancels every further await too.
