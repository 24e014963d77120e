"""Writing to Kafka, and the places where aiokafka's producer must not be left to itself."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from itertools import chain, zip_longest
from typing import Any, Final

from aiokafka import AIOKafkaProducer, errors
from aiokafka.partitioner import murmur2
from aiokafka.producer import sender
from aiokafka.protocol.transaction import EndTxnRequest

from treadle.bus.interface import BusDown, Fenced, Message, Partition, Positions
from treadle.bus.kafka.diagnosis import explain
from treadle.bus.kafka.settings import Settings
from treadle.bus.kafka.topics import Topics
from treadle.bus.rules import DEADLINE_SECONDS, check_sizes, key_bytes

# A transaction that begins while the last one's markers are on their way is told to wait. No option sets how long.
sender.BACKOFF_OVERRIDE = 0.001

_RENEW_AFTER_RECORDS: Final = 1 << 30  # aiokafka's sequence numbers do not survive 2**31.


@lru_cache(maxsize=1 << 16)
def route(key: str | None, partitions: int) -> tuple[int, bytes | None]:
    """The partition that Java's producer would choose, and the key's bytes."""
    if key is None:
        return 0, None
    encoded = key_bytes(key)
    return (murmur2(encoded) & 0x7FFFFFFF) % partitions if partitions > 1 else 0, encoded


class Producer:
    """An idempotent producer that lives until its first failure."""

    def __init__(self, settings: Settings, topics: Topics, transactional_id: str | None = None) -> None:
        self._settings = settings
        self._topics = topics
        self._deadlines: set[asyncio.Timeout] = set()
        self._records = 0
        self._failure: BaseException | None = None
        self.closed = False
        self.kafka = AIOKafkaProducer(
            **settings.login(),
            enable_idempotence=True,
            transactional_id=transactional_id,
            compression_type="zstd",
            max_batch_size=900_000,
            request_timeout_ms=12_000,
            retry_backoff_ms=10 if transactional_id else 100,
        )
        topics.introduce(self.kafka.client)
        # aiokafka would put the failure into futures that nobody awaits, and asyncio would log each with a traceback.
        self.kafka._sender._fail_all = self._sender_ended

    @property
    def worn_out(self) -> bool:
        return self._records > _RENEW_AFTER_RECORDS and not self._deadlines

    @asynccontextmanager
    async def attempt(self, doing: str) -> AsyncIterator[None]:
        """Give a deadline to calls that have none. After any error the producer's state is unknown, so it is closed."""
        try:
            async with asyncio.timeout(DEADLINE_SECONDS) as deadline:
                self._deadlines.add(deadline)
                try:
                    if self._failure:
                        raise self._failure
                    yield
                finally:
                    self._deadlines.discard(deadline)
        except Exception as error:
            cause = self._failure = self._failure or error
            await self.close()
            raise explain(cause, self._settings, doing) from cause

    def _sender_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self._failure = task.exception() or self._failure
        self._end_attempts()

    def _end_attempts(self) -> None:
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    async def append(self, messages: Mapping[str, Sequence[Message]]) -> Positions:
        """Send, and return once every record is acknowledged."""
        batches = [self._batches(topic, messages[topic]) for topic in messages]
        for topic in messages:
            await self.kafka.partitions_for(self._topics.name(topic))
        sends: list[tuple[Partition, int, asyncio.Future[Any]]] = []
        try:
            # One batch of every partition first, so that a single request adds them all to the transaction.
            for partition, batch in filter(None, chain(*zip_longest(*chain(*batches)))):
                count = batch.record_count()
                sent = await self.kafka.send_batch(batch, self._topics.name(partition[0]), partition=partition[1])
                sends.append((partition, count, sent))
                self._records += count
            return {partition: (await sent).offset + count for partition, count, sent in sends}
        finally:
            for _, _, sent in sends:
                _forget(sent)

    def _batches(self, topic: str, messages: Sequence[Message]) -> list[list[tuple[Partition, Any]]]:
        partitions, now_ms = self._topics.count(topic), int(time.time() * 1000)
        filled: defaultdict[int, list[Any]] = defaultdict(lambda: [self.kafka.create_batch()])
        for name, value in messages:
            number, key = route(name, partitions)
            batches = filled[number]
            while batches[-1].append(timestamp=now_ms, key=key, value=value) is None:
                batches.append(self.kafka.create_batch())
        return [[((topic, number), batch) for batch in batches] for number, batches in filled.items()]

    async def close(self) -> None:
        """Stop at once. `AIOKafkaProducer.stop` would go on retrying for as long as the brokers are away."""
        if self.closed:
            return
        self.closed = self.kafka._closed = True
        self._end_attempts()
        if transaction := self.kafka._txn_manager._transaction_waiter:
            _forget(transaction)
        # The sender keeps no list of the tasks that it starts, and when cancelled it waits for them.
        for task in asyncio.all_tasks():
            frame = getattr(task.get_coro(), "cr_frame", None)
            if frame and frame.f_globals is vars(sender) and frame.f_locals.get("self") is self.kafka._sender:
                _forget(task)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.kafka.client.close(), 1)


class KafkaWriter:
    def __init__(self, settings: Settings, topics: Topics, writers: set["KafkaWriter"]) -> None:
        self._topics = topics
        self._id = topics.name("scheduler")
        self._producer = Producer(settings, topics, self._id)
        self._writers = writers
        writers.add(self)
        _never_repeat_end(self._producer.kafka.client)

    async def fence(self) -> None:
        async with self._producer.attempt(f"write with the transactional id {self._id}"):
            await self._producer.kafka.start()

    async def commit(self, messages: Mapping[str, Sequence[Message]]) -> Positions:
        if self._producer.closed:
            raise Fenced("this writer is closed, or an earlier commit failed")
        check_sizes(messages)
        if not (messages := {topic: batch for topic, batch in messages.items() if batch}):
            return {}
        try:
            # Starting another producer here would fence a successor, if there is one, without reading its entries.
            if self._producer.worn_out:
                raise BusDown("the Kafka producer has used up its sequence numbers")
            async with self._producer.attempt(f"write to {', '.join(map(self._topics.name, messages))}"):
                await self._producer.kafka.begin_transaction()
                # Commit does not look at failed sends, so without this wait it could commit half of the batch.
                ends = await self._producer.append(messages)
                await self._producer.kafka.commit_transaction()
        except BaseException as error:
            await self.close()
            if isinstance(error, Exception):
                raise Fenced(str(error)) from error
            raise
        return ends

    async def close(self) -> None:
        self._writers.discard(self)
        await self._producer.close()


def _never_repeat_end(client: Any) -> None:
    """An EndTxn that was only delayed would arrive after its repeat, and commit half of the next transaction."""
    send = client.send

    async def send_once(node: int, request: object, **options: object) -> Any:
        try:
            return await send(node, request, **options)
        except errors.KafkaError as error:
            if isinstance(request, EndTxnRequest) and not isinstance(error, errors.NodeNotReadyError):
                raise BusDown("no answer to a commit") from None  # aiokafka retries only its own kinds of error.
            raise

    client.send = send_once


def _forget(future: asyncio.Future[Any]) -> None:
    """Cancel it, or else keep asyncio from logging an error that has been reported through another."""
    if not future.cancel() and not future.cancelled():
        future.exception()
