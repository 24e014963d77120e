"""The part of the agent that `--run` turns on: between the node's allocations and its keeper."""

import asyncio
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Final
from urllib.parse import unquote

import msgspec

from treadle.agent.book import Book
from treadle.agent.folder import Folder
from treadle.agent.link import Link
from treadle.agent.protocol import Ended, Holding, News, Printed, Quit, Setup
from treadle.agent.shipping import Shipping
from treadle.agent.state import require_format
from treadle.bus import Bus, BusDown, BusError, PositionExpired, Positions, Reader, Record, read_to
from treadle.client import Client
from treadle.client.records import known
from treadle.errors import Unreachable
from treadle_schemas import topics
from treadle_schemas.outputs import Allocated, Allocation
from treadle_schemas.values import Quantity

log = logging.getLogger(__name__)

_ALLOCATIONS: Final[msgspec.json.Decoder[Allocation]] = msgspec.json.Decoder(Allocation)


class Running:
    """`changed` is called when the scheduler should hear at once."""

    def __init__(
        self, node: str, folder: Folder, book: Book, shipping: Shipping, setup: Setup, changed: Callable[[], None]
    ) -> None:
        self.book, self.shipping = book, shipping
        self.usage: dict[str, dict[str, Quantity]] = {}
        self.caught_up = asyncio.Event()
        self._node, self._folder, self._setup, self._changed = node, folder, setup, changed
        self._saved = book.saved
        self._link = Link(folder)
        self._greeted = False
        self._arrival: Positions | None = None
        self._idle = asyncio.Event()

    # The keeper

    async def hear_keeper(self) -> None:
        while True:
            self._greeted = False
            await self._link.open()
            opened = asyncio.get_running_loop().time()
            while (news := await self._link.receive()) is not None:
                for item in news:
                    self._hear(item)
                self._dispatch()
            log.warning("the keeper has gone, and its containers are lost; see %s", self._folder.path / "keeper.log")
            await asyncio.sleep(max(0, opened + 1 - asyncio.get_running_loop().time()))

    async def close(self, *, kill: bool) -> None:
        """Call after `hear_keeper` has ended."""
        if kill and self._greeted:
            self._link.send([Quit()])
            self.caught_up.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(10):
                    while not self.book.idle and (news := await self._link.receive()) is not None:
                        for item in news:
                            self._hear(item)
        self._link.close()

    def _hear(self, news: News) -> None:
        if isinstance(news, Ended):
            self.book.ended(news.container, news.exit_code)
            self.shipping.ended(news.container)
            self.usage.pop(news.container, None)
            self._changed()
        elif isinstance(news, Printed):
            for container in news.containers:
                self.shipping.printed(container)
        elif isinstance(news, Holding):
            require_format(news.format, "the keeper of this node's containers")
            self._greeted = True
            self._link.send([self._setup])
            self.book.connected(news.containers)
            for container in self._saved.shipments:
                self.shipping.printed(container)
        else:
            self.usage = news.containers

    def _dispatch(self) -> None:
        if self._greeted and self.caught_up.is_set():
            self._link.send(self.book.orders())
        while self.book.done:
            self._folder.drop_receipt(self.book.done.pop())
        (self._idle.set if self._greeted and self.book.idle else self._idle.clear)()

    # The scheduler

    async def prepare(self, bus: Bus) -> None:
        """Call before the first heartbeat, which must not report another cluster's containers."""
        saved = self._saved
        while True:
            try:
                if saved.position and saved.anchor and await _differs(bus, saved.position[0], *saved.anchor):
                    await self._start_over()
                if saved.position is None and not saved.containers:
                    self._arrival = await bus.ends(topics.ALLOCATIONS)
                return
            except BusDown:
                await asyncio.sleep(1)

    async def follow(self, bus: Bus) -> None:
        """Call after the first heartbeat, so that a new `boot` takes effect before any `sync`."""
        while True:
            try:
                await self._follow(bus)
            except PositionExpired as expired:
                log.warning("%s; asking the scheduler what this node holds", expired)
                self._saved.position = None
                if expired.position > expired.end:
                    await self._start_over()
            except Unreachable:
                await asyncio.sleep(1)

    async def _follow(self, bus: Bus) -> None:
        partition = await bus.partition_of(topics.ALLOCATIONS, self._node)
        if self._saved.position is None or self._saved.position[0] != partition[1]:
            end = (self._arrival or await bus.ends(topics.ALLOCATIONS))[partition]
            await self._sync(bus)
            self._arrival = None
            self._saved.position, self._saved.anchor = (partition[1], end), None
        reader = await bus.reader({partition: self._saved.position[1]})
        try:
            await self._catch_up(bus, reader)
            self._sweep_receipts()
            while True:
                self.caught_up.set()
                self._dispatch()
                if self._take(reader, await reader.read(60)):
                    # After an outage, the release of what has just come may be in the next batch.
                    self.caught_up.clear()
                    await self._catch_up(bus, reader)
        finally:
            self.caught_up.clear()
            await reader.close()

    async def _catch_up(self, bus: Bus, reader: Reader) -> None:
        async for records in read_to(reader, await bus.ends(topics.ALLOCATIONS)):
            self._take(reader, records)

    def _take(self, reader: Reader, records: list[Record]) -> bool:
        """Says whether there is something new to start."""
        new = False
        for output in known(_ALLOCATIONS, records, self._node):
            if output.node == self._node:
                self.book.take(output)
                new |= isinstance(output, Allocated)
        [((_, partition), offset)] = reader.positions.items()
        self._saved.position = partition, offset
        if records:
            self._saved.anchor = records[-1].offset, records[-1].time
        return new

    async def _sync(self, bus: Bus) -> None:
        try:
            async with Client(bus, by=f"agent on {self._node}") as client:
                state = await client.state(node=self._node)
        except BusError as error:
            # ACLs may keep nodes from writing to `requests`. A node that has just arrived has missed nothing.
            if not self._arrival:
                log.warning("cannot ask the scheduler (%s); what was placed here until now counts as lost", error)
                self.book.release_all()
                self._saved.boot = os.urandom(8).hex()
            return self._changed()
        if state.seq < (self._saved.seen or 0):
            await self._start_over()
        self.book.synced(state)
        self._changed()

    async def ship(self, bus: Bus) -> None:
        """Output waits until it is known that the bus holds the cluster that it was printed for."""
        await self.caught_up.wait()
        await self.shipping.run(bus)

    async def _start_over(self) -> None:
        """This is a new cluster under an old name. It will use the same container ids again."""
        log.warning("the bus holds a new cluster; what runs for the old one is killed")
        self._saved.position = self._saved.anchor = self._saved.seen = None
        self._saved.shipments.clear()
        self.book.release_all()
        self.caught_up.set()
        self._dispatch()
        await self._idle.wait()
        self.caught_up.clear()
        for path in (self._folder.logs, self._folder.receipts):
            shutil.rmtree(path, ignore_errors=True)
        self._folder.create()

    def _sweep_receipts(self) -> None:
        """A receipt that ends with a pid stays, as it may be all that leads to a dead keeper's processes."""
        for container in map(unquote, os.listdir(self._folder.receipts)):
            receipt = self._folder.read_receipt(container)
            if container not in self._saved.containers and receipt and receipt.pid is None:
                self._folder.drop_receipt(container)


async def _differs(bus: Bus, number: int, offset: int, time: float) -> bool:
    """Is there no record of that time at that offset? One that has expired proves nothing."""
    partition, ends = (topics.ALLOCATIONS, number), await bus.ends(topics.ALLOCATIONS)
    if offset >= ends.get(partition, 0):
        return True
    reader = await bus.reader({partition: offset})
    try:
        with suppress(PositionExpired):
            async for records in read_to(reader, {partition: offset + 1}):
                return (records[0].offset, records[0].time) != (offset, time)
        return False
    finally:
        await reader.close()
