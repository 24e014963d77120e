"""A bus in memory, reached over links that delay, lose and break. As on Kafka, a commit's marker takes an offset."""

import asyncio
import itertools
import time
from bisect import bisect_left
from zlib import crc32

from tests.scheduler.sim.loop import later, now
from treadle.bus import BusDown, Fenced, PositionExpired, Record
from treadle.bus.prefetch import PrefetchingReader
from treadle.bus.rules import DEADLINE_SECONDS, check_sizes
from treadle_schemas.topics import ALL, PARTITIONED


class Log:
    def __init__(self):
        self.records = []
        """All there ever were. Trimming only moves `start`, so that the checker sees everything."""
        self.start = self.end = 0
        self.waiters = []

    def after(self, offset):
        return self.records[bisect_left(self.records, offset, key=lambda record: record.offset) :]


class Broker:
    def __init__(self):
        self.logs = {(topic, n): Log() for topic in ALL for n in range(2 if topic in PARTITIONED else 1)}
        self.order = {}
        """For each record's topic, partition and offset, its place among all records."""
        self.epoch = 0
        self.down_until = self.full_until = 0
        self._counter = itertools.count()

    def partition_of(self, topic, key):
        return (topic, crc32(key.encode()) % 2 if key and topic in PARTITIONED else 0)

    def append(self, messages, time, marker=False):
        if now() < self.full_until:
            raise BusDown("the disk is full")
        ends = {}
        for topic, batch in messages.items():
            for key, value in batch:
                log = self.logs[partition := self.partition_of(topic, key)]
                log.records.append(Record(*partition, log.end, time, value))
                self.order[(*partition, log.end)] = next(self._counter)
                ends[partition] = log.end = log.end + 1
        for partition in ends:
            log = self.logs[partition]
            log.end += marker
            while log.waiters:
                log.waiters.pop().set()
        return ends

    def records(self, topic):
        return [record for (name, _), log in self.logs.items() if name == topic for record in log.records]


class Link:
    """This one is perfect."""

    dead = False

    def wall(self):
        return time.time()

    def delay(self):
        return 0.001

    def lag(self, topic):
        """How much longer a fetch of this topic takes."""
        return 0

    def blocked_for(self):
        return 0

    def loses(self):
        return False


class MemoryBus:
    url, cluster = "memory:", "treadle"

    def __init__(self, broker, link=None):
        self.broker, self.link = broker, link or Link()
        self._readers = set()

    def _trip(self):
        return max(self.link.blocked_for(), self.broker.down_until - now()) + self.link.delay()

    async def call(self, action, timeout=None):
        """Run `action` on the broker. Once sent it happens, even if the caller is gone or has given up."""
        reply = asyncio.get_running_loop().create_future()

        def answer(settle, result):
            if not reply.done():
                settle(result)

        def arrive():
            try:
                outcome = (reply.set_result, action())
            except BusDown as error:
                outcome = (reply.set_exception, error)
            if self.link.loses():
                outcome = (reply.set_exception, BusDown("the reply was lost"))
            later(self._trip(), answer, *outcome)

        if self.link.dead or self.link.loses():
            later(self._trip(), answer, reply.set_exception, BusDown("the request was lost"))
        else:
            later(self._trip(), arrive)
        if timeout or self._trip() > DEADLINE_SECONDS:
            later(timeout or DEADLINE_SECONDS, answer, reply.set_exception, BusDown("the bus does not answer"))
        return await reply

    async def send(self, topic, messages):
        check_sizes({topic: messages})
        sent_at = self.link.wall()
        return await self.call(lambda: self.broker.append({topic: messages}, sent_at))

    async def partition_of(self, topic, key):
        return self.broker.partition_of(topic, key)

    def _each(self, topics, value):
        return lambda: {p: value(log) for topic in topics for p, log in self.broker.logs.items() if p[0] == topic}

    async def starts(self, *topics):
        return await self.call(self._each(topics, lambda log: log.start))

    async def ends(self, *topics, timeout=None):
        return await self.call(self._each(topics, lambda log: log.end), timeout)

    async def positions_at(self, topic, time):
        def position(log):
            return next((record.offset for record in log.after(log.start) if record.time >= time), log.end)

        return await self.call(self._each([topic], position))

    async def reader(self, positions):
        return PrefetchingReader(positions, self._feed, self._readers)

    async def _feed(self, topic, positions):
        positions, grown = dict(positions), asyncio.Event()
        logs = {partition: self.broker.logs[partition] for partition in positions}
        while True:
            if all(log.end == positions[partition] for partition, log in logs.items()):
                grown.clear()
                for log in logs.values():
                    if grown not in log.waiters:
                        log.waiters.append(grown)
                await grown.wait()
            records = []
            for partition, log in logs.items():
                if not log.start <= positions[partition] <= log.end:
                    raise PositionExpired(partition, positions[partition], log.start, log.end)
                records += log.after(positions[partition])
                positions[partition] = log.end
            await asyncio.sleep(self._trip() + self.link.lag(topic))
            yield records, dict(positions)

    async def fence(self):
        def bump():
            self.broker.epoch += 1
            return self.broker.epoch

        return MemoryWriter(self, await self.call(bump))

    async def trim(self, before):
        def delete():
            for partition, position in before.items():
                log = self.broker.logs[partition]
                log.start = max(log.start, min(position, log.end))

        await self.call(delete)

    async def check_retention(self):
        pass


class MemoryWriter:
    def __init__(self, bus, epoch):
        self._bus, self._epoch = bus, epoch

    async def commit(self, messages):
        check_sizes(messages)
        epoch, self._epoch = self._epoch, None
        broker, sent_at = self._bus.broker, self._bus.link.wall()

        def append():
            if epoch != broker.epoch:
                raise BusDown("another scheduler has taken over")
            return broker.append(messages, sent_at, marker=True)

        try:
            ends = await self._bus.call(append)
        except BusDown as error:
            raise Fenced(str(error)) from None
        self._epoch = epoch
        return ends

    async def close(self):
        self._epoch = None
