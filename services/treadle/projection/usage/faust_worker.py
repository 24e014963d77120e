"""The roll-up on Kafka. Faust shares the partitions among workers, and moves a dead worker's open windows to the rest.

It runs inside this process, and not by Faust's `worker` command, which would serve its tables on every interface.
"""

import asyncio
import logging
from typing import Any, Final

import faust

from treadle.bus import Bus, Record
from treadle.bus.kafka.settings import Settings, load_settings
from treadle.errors import TreadleError
from treadle.home import home
from treadle.projection.usage.windows import RollUp
from treadle_schemas import topics

log = logging.getLogger(__package__)

SESSION_SECONDS: Final = 10
"""After so long, the others take over from a worker that has died."""
_STOP_SECONDS: Final = 5
_BROKERS_DEFAULT: Final = -1


def _credentials(settings: Settings) -> Any:
    if settings.username:
        login = {"username": settings.username, "password": settings.password, "mechanism": settings.sasl_mechanism}
        return faust.SASLCredentials(**login, ssl_context=settings.ssl_context)
    return faust.SSLCredentials(settings.ssl_context) if settings.ssl_context else None


def _application(bus: Bus, settings: Settings, partitions: int) -> Any:
    return faust.App(
        f"{bus.cluster}.{topics.USAGE}",
        broker=[f"kafka://{server}" for server in settings.servers],
        broker_credentials=_credentials(settings),
        broker_session_timeout=SESSION_SECONDS,
        broker_heartbeat_interval=1,
        datadir=home() / "faust",
        store="memory://",
        key_serializer="raw",
        value_serializer="raw",
        producer_compression_type="zstd",
        stream_recovery_delay=0,
        table_standby_replicas=0,
        topic_disable_leader=True,
        topic_partitions=partitions,  # A table's changelog must have as many as its source.
        web_enabled=False,
        web_bind="127.0.0.1",
    )


async def work(bus: Bus, ready: asyncio.Event) -> None:
    settings = load_settings(bus.url)
    app = _application(bus, settings, len(await bus.ends(topics.HEARTBEATS)))
    table = app.Table("windows", key_type=str, value_type=bytes)
    table.changelog_topic.replicas = settings.replication or _BROKERS_DEFAULT  # Faust's own setting refuses -1.
    # Faust would take the partition from the current event, and there is none while catching up. The key has it too.
    table.partition_for_key = lambda key: int(key.partition("/")[0])
    roll_up = RollUp(bus, table)
    failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def count(heartbeats: Any) -> None:
        async for event in heartbeats.events():
            said = event.message
            try:
                await roll_up.take_in_turn(
                    Record(topics.HEARTBEATS, said.partition, said.offset, said.timestamp, said.value or b"")
                )
            except Exception as error:
                # Faust would skip the heartbeat and go on. Held here, it is read again by the next worker.
                failure.set_exception(error)
                await asyncio.Future()

    async def recovered(*_: object, **__: object) -> None:
        roll_up.unpublished.update(dict.fromkeys(table))  # A dead worker may not have published what it had counted.
        mine = sorted(each.partition for each in app.assignor.assigned_actives() if each.topic == source)
        await roll_up.catch_up(mine)
        log.info("rolling up usage of partitions %s", mine)
        ready.set()

    source = f"{bus.cluster}.{topics.HEARTBEATS}"
    app.agent(app.topic(source, allow_empty=True))(count)
    app.on_rebalance_complete.connect(recovered)
    tasks = [asyncio.create_task(job) for job in (_run(app), roll_up.keep_publishing())]
    try:
        await asyncio.gather(failure, *tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait([*tasks, asyncio.create_task(app.stop())], timeout=_STOP_SECONDS)


async def _run(app: Any) -> None:
    """Faust keeps its crashes to itself."""
    starting = asyncio.create_task(app.start())
    try:
        while not app.crashed and not (starting.done() and starting.exception()):
            await asyncio.sleep(0.5)
    finally:
        starting.cancel()
    reason = app.crash_reason or starting.exception()
    raise TreadleError(f"the Faust worker has stopped ({reason!r}); check its rights on Kafka, and start it again")
