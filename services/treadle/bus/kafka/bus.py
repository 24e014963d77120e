"""One cluster's topics on Kafka."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from treadle.bus.coalesce import Coalescer
from treadle.bus.interface import BusDown, Message, Partition, PositionExpired, Positions, Record
from treadle.bus.kafka.diagnosis import explain
from treadle.bus.kafka.producer import KafkaWriter, Producer, route
from treadle.bus.kafka.settings import load_settings
from treadle.bus.kafka.topics import EARLIEST, LATEST, Topics, reads_committed
from treadle.bus.prefetch import Feed, PrefetchingReader


class KafkaBus:
    def __init__(self, url: str, cluster: str) -> None:
        self.url = url
        self.cluster = cluster
        self._settings = load_settings(url)
        self._topics = Topics(self._settings, cluster)
        self._producer: Producer | None = None
        self._sends = Coalescer(self._append)
        self._starting = asyncio.Lock()
        self._readers: set[PrefetchingReader] = set()
        self._writers: set[KafkaWriter] = set()

    async def open(self) -> None:
        await self._topics.open()

    async def close(self) -> None:
        await self._sends.close()
        parts = [*self._readers, *self._writers, self._producer, self._topics]
        await asyncio.gather(*(part.close() for part in parts if part))

    async def send(self, topic: str, messages: Sequence[Message]) -> Positions:
        self._topics.count(topic)
        return await self._sends.send(topic, messages)

    async def _append(self, topic: str, messages: list[Message]) -> Positions:
        doing = f"write to {self._topics.name(topic)}"
        producer = await self._started_producer(doing)
        async with producer.attempt(doing):
            return await producer.append({topic: messages})

    async def _started_producer(self, doing: str) -> Producer:
        async with self._starting:
            if self._producer and self._producer.worn_out:
                await self._producer.close()
            if not self._producer or self._producer.closed:
                producer = Producer(self._settings, self._topics)
                try:
                    async with producer.attempt(doing):
                        await producer.kafka.start()
                except asyncio.CancelledError:
                    await producer.close()
                    raise
                self._producer = producer
            return self._producer

    async def partition_of(self, topic: str, key: str) -> Partition:
        return (topic, route(key, self._topics.count(topic))[0])

    async def starts(self, *topics: str) -> Positions:
        return await self._topics.offsets(topics, EARLIEST)

    async def ends(self, *topics: str, timeout: float | None = None) -> Positions:
        return await self._topics.offsets(topics, LATEST, timeout)

    async def positions_at(self, topic: str, time: float) -> Positions:
        ends = await self.ends(topic)  # First, or a record that came between the two questions would be missed.
        found = await self._topics.offsets([topic], max(0, int(time * 1000)))
        return {partition: ends[partition] if offset < 0 else offset for partition, offset in found.items()}

    async def reader(self, positions: Mapping[Partition, int]) -> PrefetchingReader:
        for (topic, number), position in positions.items():
            if number >= self._topics.count(topic):
                raise PositionExpired((topic, number), position, 0, 0)
        return PrefetchingReader(positions, self._feed, self._readers)

    async def _feed(self, topic: str, positions: Positions) -> Feed:
        name = self._topics.name(topic)
        assigned = {TopicPartition(name, partition[1]): partition for partition in positions}
        while True:
            consumer = self._consumer(topic, len(assigned))
            try:
                await consumer.start()
                consumer.assign(list(assigned))
                for theirs, ours in assigned.items():
                    consumer.seek(theirs, positions[ours])
                # If aiokafka's own task fails, it says nothing and fetches no more.
                while not consumer._fetcher.error_future.done():
                    # Markers move the position but do not end the wait, so the wait is short.
                    fetched = await consumer.getmany(timeout_ms=100, max_records=5000)
                    records = [
                        Record(topic, record.partition, record.offset, record.timestamp / 1000, record.value or b"")
                        for batch in fetched.values()
                        for record in batch
                    ]
                    after = {ours: await consumer.position(theirs) for theirs, ours in assigned.items()}
                    if after != positions:
                        positions = dict(after)
                        yield records, after
            except errors.OffsetOutOfRangeError:
                with suppress(BusDown):
                    await self._check_positions(topic, positions)
            except errors.KafkaError as error:
                if not error.retriable or isinstance(error, errors.CorruptRecordException):
                    raise explain(error, self._settings, f"read {name}") from error
            finally:
                # A fetch that is cancelled during its back-off makes `stop` raise before it has closed the sockets.
                await asyncio.wait([asyncio.create_task(consumer.stop())], timeout=1)
                await asyncio.wait([asyncio.create_task(consumer._client.close())], timeout=1)
            await asyncio.sleep(0.5)

    def _consumer(self, topic: str, partitions: int) -> AIOKafkaConsumer:
        consumer = AIOKafkaConsumer(
            **self._settings.login(),
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed" if reads_committed(topic) else "read_uncommitted",
            # A fetch for quiet partitions holds the connection, and with it the next fetch for a busy one.
            fetch_max_wait_ms=500 if partitions == 1 else 100,
            request_timeout_ms=10_000,
            retry_backoff_ms=250,
        )
        self._topics.introduce(consumer._client, [topic])
        return consumer

    async def _check_positions(self, topic: str, positions: Positions) -> None:
        starts, ends = await self.starts(topic), await self.ends(topic)
        for partition, position in positions.items():
            if not starts[partition] <= position <= ends[partition]:
                raise PositionExpired(partition, position, starts[partition], ends[partition])

    async def fence(self) -> KafkaWriter:
        writer = KafkaWriter(self._settings, self._topics, self._writers)
        try:
            await writer.fence()
        except BaseException:
            await writer.close()
            raise
        self._topics.forget_leaders()  # A deposed broker would give an old end of the journal.
        return writer

    async def trim(self, before: Mapping[Partition, int]) -> None:
        ends = await self.ends(*{topic for topic, _ in before})
        await self._topics.delete({partition: min(position, ends[partition]) for partition, position in before.items()})

    async def check_retention(self) -> None:
        await self._topics.check_retention()
