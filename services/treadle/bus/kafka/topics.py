"""The cluster's topics on the brokers: making them, their leaders, their offsets and their settings.

These questions have a connection of their own. On a consumer's they would queue behind a fetch that waits for records.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Final, TypeVar

from aiokafka import AIOKafkaClient, errors
from aiokafka.client import ConnectionGroup
from aiokafka.protocol.admin import CreateTopicsRequest, DeleteRecordsRequest, DescribeConfigsRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from treadle.bus.interface import BusError, Partition, Positions
from treadle.bus.kafka.diagnosis import explain, first_answer
from treadle.bus.kafka.settings import Settings
from treadle.bus.rules import DEADLINE_SECONDS, KEPT_FOR_EVER, RETENTION_SECONDS
from treadle_schemas.topics import ALL, HEARTBEATS, PARTITIONED, SINGLE

Result = TypeVar("Result")

LATEST: Final = -1
EARLIEST: Final = -2
_TOPIC_RESOURCE: Final = 2
_REQUEST_MS: Final = 10_000
_ANSWER_SECONDS: Final = 3
_NEVER_DELETE: Final = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


def reads_committed(topic: str) -> bool:
    """Somebody's open transaction holds back a partition, which on `heartbeats` would look like the loss of nodes."""
    return topic != HEARTBEATS


class Topics:
    def __init__(self, settings: Settings, cluster: str) -> None:
        self._settings = settings
        self._cluster = cluster
        self._client: Any = None
        self._leaders: dict[str, list[int]] = {}
        self._refused: dict[str, str] = {}
        self._metadata: Any = None
        self._stale = True

    def name(self, topic: str) -> str:
        return f"{self._cluster}.{topic}"

    def _topic(self, name: str) -> str:
        return name[len(self._cluster) + 1 :]

    async def open(self) -> None:
        await self.close()
        self._metadata = await first_answer(self._settings)
        self._client = AIOKafkaClient(request_timeout_ms=_REQUEST_MS, **self._settings.login())
        self.introduce(self._client)
        await self._client.bootstrap()
        await self._retrying("create the topics", self._create_missing)
        self._client._topics = set(map(self.name, self._leaders))

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def introduce(self, client: Any, topics: Iterable[str] | None = None) -> None:
        """Let an aiokafka client start from what we know of the brokers and of `topics` (by default, of all).

        Its own start would open one more connection, wait for dead servers in turn, and leak it when cancelled.
        """

        async def bootstrap() -> None:
            client.cluster.update_metadata(self._metadata)
            client._topics = set(map(self.name, self._leaders if topics is None else topics))
            client._sync_task = asyncio.create_task(client._md_synchronizer())

        client.bootstrap = bootstrap

    def forget_leaders(self) -> None:
        self._stale = True

    def count(self, topic: str) -> int:
        """Its partitions. A topic that this login may not see or make is an error only once it is used."""
        if topic not in self._leaders:
            raise BusError(f"{self.name(topic)}: {self._refused.get(topic, 'the topic was deleted')}")
        return len(self._leaders[topic])

    async def offsets(self, topics: Sequence[str], at: int, timeout: float | None = None) -> Positions:
        """For every partition, the first offset at or after `at` (milliseconds, `EARLIEST` or `LATEST`), else -1."""

        async def ask() -> Positions:
            wanted = [(topic, number) for topic in topics for number in range(self.count(topic))]
            requests = [
                self._ask(leader, OffsetRequest(-1, int(committed), request))
                for committed in (False, True)
                for leader, request in self._by_leader({p: at for p in wanted if reads_committed(p[0]) == committed})
            ]
            found: Positions = {}
            for response in await asyncio.gather(*requests):
                for name, partitions in response.topics:
                    for number, code, _time, offset, *_ in partitions:
                        _check(code)
                        found[self._topic(name), number] = offset
            return {partition: found[partition] for partition in wanted}

        return await self._retrying(f"describe {', '.join(map(self.name, topics))}", ask, timeout)

    async def delete(self, before: Mapping[Partition, int]) -> None:
        async def ask() -> None:
            for leader, request in self._by_leader(before):
                response = await self._client.send(leader, DeleteRecordsRequest(request, _REQUEST_MS))
                for _, partitions, *_ in response.topics:
                    for _, _, code, *_ in partitions:
                        _check(code)

        await self._retrying(f"delete from {', '.join(self.name(topic) for topic, _ in before)}", ask)

    async def check_retention(self) -> None:
        names = [self.name(topic) for topic in KEPT_FOR_EVER if self.count(topic)]

        async def ask() -> None:
            request = DescribeConfigsRequest([(_TOPIC_RESOURCE, name, list(_NEVER_DELETE)) for name in names])
            response = await self._ask(self._client.get_random_node(), request)
            for code, _, _, name, entries in response.resources:
                _check(code)
                if wrong := [f"{key}={value}" for key, value, *_ in entries if value != _NEVER_DELETE[key]]:
                    raise BusError(
                        f"{name} would lose records, as it has {', '.join(wrong)}; run kafka-configs.sh --alter "
                        f"--topic {name} --add-config {','.join(map('='.join, _NEVER_DELETE.items()))}"
                    )

        await self._retrying(f"describe the settings of {', '.join(names)}", ask)

    async def _ask(self, broker: int, request: object) -> Any:
        """A question that is answered from memory. A broker that takes long over it may have been replaced."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await self._client.send(broker, request)
        except TimeoutError:
            # A connection whose other end has vanished would never say so.
            if connection := self._client._conns.get((broker, ConnectionGroup.DEFAULT)):
                connection.close()
            raise errors.RequestTimedOutError from None

    def _by_leader(self, values: Mapping[Partition, int]) -> list[tuple[int, list[Any]]]:
        grouped: defaultdict[int, defaultdict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        for (topic, number), value in values.items():
            grouped[self._leaders[topic][number]][self.name(topic)].append((number, value))
        return [(leader, list(request.items())) for leader, request in grouped.items()]

    async def _refresh(self) -> None:
        # By default a broker makes every topic that it is asked about, with its own settings.
        request = MetadataRequest([self.name(topic) for topic in ALL], allow_auto_topic_creation=False)
        response = self._metadata = await self._ask(self._client.get_random_node(), request)
        self._client.cluster.update_metadata(response)
        for code, name, _, partitions in response.topics:
            if errors.for_code(code) is errors.TopicAuthorizationFailedError:
                self._refused[self._topic(name)] = "this login may not use the topic; add the ACL, as in docs/kafka.md"
            elif not code:
                leaders = {number: leader for _, number, leader, *_ in partitions}
                self._leaders[self._topic(name)] = [leaders[number] for number in range(len(leaders))]
        self._stale = False

    async def _create_missing(self) -> None:
        def missing() -> list[str]:
            return [topic for topic in ALL if topic not in self._leaders and topic not in self._refused]

        if missing():
            request = CreateTopicsRequest([self._new(topic) for topic in missing()], _REQUEST_MS, validate_only=False)
            response = await self._client.send(self._client.get_random_node(), request)
            for name, code, message in response.topic_errors:
                kind = errors.for_code(code)
                if kind is errors.TopicAuthorizationFailedError:
                    self._refused[self._topic(name)] = (
                        "the topic is missing, and this login may not create it; start the scheduler first"
                    )
                elif kind is not errors.TopicAlreadyExistsError and code:
                    raise kind(message) if kind.retriable else BusError(f"{name}: cannot create the topic: {message}")
            await self._refresh()
        if missing():  # The broker that we asked has not heard of them yet.
            raise errors.UnknownTopicOrPartitionError
        for topic in SINGLE:
            if len(self._leaders.get(topic, ())) > 1:
                raise BusError(
                    f"{self.name(topic)} has {self.count(topic)} partitions, and its records have an order only with "
                    "one; delete the topic, and Treadle makes it anew"
                )

    def _new(self, topic: str) -> tuple[Any, ...]:
        replication = self._settings.replication or min(3, len(self._metadata.brokers))
        config = _NEVER_DELETE | {
            "min.insync.replicas": str(replication // 2 + 1 if replication > 2 else 1),
            "unclean.leader.election.enable": "false",
            "max.message.bytes": "1048588",
            # With the sender's time, Kafka 4 refuses the records of a machine whose clock is over an hour ahead.
            "message.timestamp.type": "LogAppendTime",
        }
        if seconds := RETENTION_SECONDS.get(topic):
            # Only whole segments expire, so a busy topic must start new ones.
            config |= {"retention.ms": str(seconds * 1000), "segment.ms": str(seconds * 250)}
        partitions = self._settings.partitions if topic in PARTITIONED else 1
        return (self.name(topic), partitions, replication, [], list(config.items()))

    async def _retrying(self, doing: str, ask: Callable[[], Awaitable[Result]], timeout: float | None = None) -> Result:
        pause = 0.01
        async with self._explained(doing), asyncio.timeout(timeout or DEADLINE_SECONDS):
            while True:
                try:
                    if self._stale:
                        await self._refresh()
                    return await ask()
                except errors.KafkaError as error:
                    if not error.retriable:
                        raise
                self._stale = True
                await asyncio.sleep(pause := min(2 * pause, 0.5))

    @asynccontextmanager
    async def _explained(self, doing: str) -> AsyncIterator[None]:
        try:
            yield
        except (TimeoutError, errors.KafkaError) as error:
            self._stale = True  # A leader that hangs may have been replaced.
            raise explain(error, self._settings, doing) from error


def _check(code: int) -> None:
    """Brokers answer with error codes, which aiokafka does not raise."""
    if code:
        raise errors.for_code(code)()
