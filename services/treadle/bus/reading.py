"""Reading up to a known end, on any bus."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from treadle.bus.interface import BusDown, Partition, Reader, Record


async def read_to(reader: Reader, ends: Mapping[Partition, int], patience: float = 30) -> AsyncIterator[list[Record]]:
    """Yield batches of the topics in `ends` until the reader has reached them. The last may run past the ends.

    Raises `BusDown` if the reader stands still for `patience` seconds.
    """
    clock = asyncio.get_running_loop().time
    topics = list(dict.fromkeys(topic for topic, _ in ends))
    deadline = clock() + patience
    while not reader.reached(ends):
        before = reader.positions
        if records := await reader.read(min(patience, 1), topics=topics):
            yield records
        if reader.positions != before:
            deadline = clock() + patience
        elif clock() > deadline:
            raise BusDown(f"the bus sent nothing of {', '.join(topics)} for {patience:g} s; check that it is running")
