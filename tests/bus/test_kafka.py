"""The ways in which Kafka and aiokafka go wrong when left to their defaults."""

import asyncio
import gc
import logging
import random
import subprocess
import time

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.bus.proxy import END_TXN, PRODUCE, Proxy
from tests.bus.records import plain, read, values
from tests.waiting import eventually, free_port, need
from treadle.bus import BusDown, BusError, Fenced, open_bus, read_to
from treadle.bus.kafka import producer


@pytest.fixture
def bus_url(kafka):
    return kafka


@pytest.fixture
def servers(kafka):
    return kafka.removeprefix("kafka://")


@pytest.fixture
async def admin(servers):
    client = AIOKafkaAdminClient(bootstrap_servers=servers)
    await client.start()
    yield client
    await client.close()


@pytest.fixture
async def proxy(kafka):
    async with Proxy(kafka) as proxy:
        yield proxy


@pytest.fixture(autouse=True)
def asyncio_has_no_complaint(caplog):
    yield
    gc.collect()
    records = caplog.get_records("call") + caplog.records
    assert [record.getMessage() for record in records if record.name == "asyncio"] == []


async def create(admin, name, partitions=1, **config):
    config = {key.replace("_", "."): str(value) for key, value in config.items()}
    await admin.create_topics([NewTopic(name, partitions, 1, topic_configs=config)])


async def test_keys_go_where_java_would_send_them_and_kcat_can_take_part(bus, servers):
    kcat, topic = [need("kcat"), "-b", servers, "-q"], f"{bus.cluster}.heartbeats"
    keys = [f"nöde-{index}" for index in range(30)]
    theirs = "".join(f"{key}|{key}\n" for key in keys).encode()
    subprocess.run([*kcat, "-P", "-t", topic, "-K|", "-Xpartitioner=murmur2_random"], input=theirs, check=True)
    await bus.send("heartbeats", [(key, key.encode()) for key in keys])
    printed = subprocess.run([*kcat, "-C", "-e", "-t", topic, "-f", "%p %k\n"], capture_output=True, text=True).stdout
    expected = [f"{(await bus.partition_of('heartbeats', key))[1]} {key}" for key in keys]
    assert sorted(printed.splitlines()) == sorted(expected * 2)
    assert len({line.split()[0] for line in expected}) > 4


async def test_a_record_without_a_value_is_read_as_empty(bus, servers):
    async with AIOKafkaProducer(bootstrap_servers=servers) as other:
        await other.send_and_wait(f"{bus.cluster}.requests", None, b"key")
    assert await values(bus, "requests") == [b""]


async def test_a_journal_batch_that_the_broker_refuses_commits_no_allocation(admin, kafka, cluster):
    await create(admin, f"{cluster}.journal", max_message_bytes=1000)
    async with open_bus(kafka, cluster) as bus:
        writer = await bus.fence()
        with pytest.raises(Fenced, match=r"max\.message\.bytes"):
            await writer.commit({"allocations": [("n1", b"alone")], "journal": plain(random.randbytes(5000))})
        await bus.fence()
        assert await values(bus, "allocations") == []


async def test_a_delayed_end_of_transaction_is_not_repeated_and_tears_nothing(proxy, cluster):
    async with open_bus(proxy.url, cluster) as bus:
        writer = await bus.fence()
        proxy.hold_next(END_TXN)
        with pytest.raises(Fenced):
            await writer.commit({"journal": plain(b"1"), "outcomes": plain(b"1")})
        assert proxy.requests.count(END_TXN) == 1
        late, writer = await proxy.held(), await bus.fence()
        proxy.hold_next(END_TXN)
        with pytest.raises(Fenced):
            await writer.commit({"journal": plain(b"2"), "outcomes": plain(b"2")})
        await proxy.deliver(late)  # The second transaction is open, and this must not commit it.
        await bus.fence()
        assert await values(bus, "journal") == await values(bus, "outcomes") == []


async def test_a_delayed_send_is_stored_once(proxy, cluster):
    async with open_bus(proxy.url, cluster) as bus:
        proxy.hold_next(PRODUCE)
        await bus.send("requests", plain(b"a", b"b"))
        await proxy.deliver(await proxy.held())
        assert await values(bus, "requests") == [b"a", b"b"]


async def test_an_open_transaction_hides_its_records_but_holds_back_no_heartbeat(bus, servers):
    async with AIOKafkaProducer(bootstrap_servers=servers, transactional_id=f"{bus.cluster}.other") as other:
        await other.begin_transaction()
        for topic in ("heartbeats", "requests"):
            await other.send_and_wait(f"{bus.cluster}.{topic}", b"open", partition=0)
            await bus.send(topic, plain(b"behind"))
        assert b"behind" in await values(bus, "heartbeats")
        assert await values(bus, "requests") == []
        await other.abort_transaction()
    assert await eventually(lambda: values(bus, "requests")) == [b"behind"]


async def test_a_reader_reaches_an_end_that_only_a_marker_stands_before(bus):
    writer = await bus.fence()
    after_record = await writer.commit({"journal": plain(b"1")})
    await bus.fence()
    ends = await bus.ends("journal")
    assert ends["journal", 0] == after_record["journal", 0] + 1
    assert [batch async for batch in read_to(await bus.reader(after_record), ends)] == []


async def test_producers_are_renewed_before_their_sequence_numbers_wrap(bus, monkeypatch):
    monkeypatch.setattr(producer, "_RENEW_AFTER_RECORDS", 1)
    for _ in range(2):
        await bus.send("requests", plain(b"a", b"b"))
    assert len(await values(bus, "requests")) == 4
    writer = await bus.fence()
    await writer.commit({"journal": plain(b"1", b"2")})
    with pytest.raises(Fenced, match="sequence numbers"):
        await writer.commit({"journal": plain(b"3")})


async def test_topics_are_made_with_their_own_retention(bus, admin):
    async def setting(topic, name):
        [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, f"{bus.cluster}.{topic}")])
        return next(value for key, value, *_ in response.resources[0][4] if key == name)

    assert await setting("journal", "retention.ms") == await setting("snapshots", "retention.bytes") == "-1"
    assert await setting("lease", "retention.ms") == "3600000"
    assert len(await bus.ends("allocations")) == 8


@pytest.mark.parametrize("wrong", [{"retention_ms": 604800000}, {"retention_bytes": 9}, {"cleanup_policy": "compact"}])
async def test_a_journal_that_would_expire_is_refused_with_the_fix(admin, kafka, cluster, wrong):
    await create(admin, f"{cluster}.journal", **{"retention_ms": -1} | wrong)
    async with open_bus(kafka, cluster) as bus:
        with pytest.raises(BusError, match=rf"{cluster}\.journal would lose records.*--add-config"):
            await bus.check_retention()


async def test_an_ordered_topic_with_several_partitions_is_refused(admin, kafka, cluster):
    await create(admin, f"{cluster}.requests", partitions=3)
    with pytest.raises(BusError, match="requests has 3 partitions"):
        async with open_bus(kafka, cluster):
            pass


async def test_a_topic_that_cannot_be_created_says_why(kafka, cluster, monkeypatch):
    monkeypatch.setenv("TREADLE_KAFKA_REPLICATION", "99")
    with pytest.raises(BusError, match=r"cannot create the topic: .*99"):
        async with open_bus(kafka, cluster):
            pass


def test_a_command_gives_up_on_a_broker_that_is_down_in_one_line(treadle):
    port = free_port()
    result = treadle.run("tail", "requests", "--bus", f"kafka://127.0.0.1:{port}", check=False)
    assert result.returncode == 3
    assert result.stderr == f"treadle: Kafka at 127.0.0.1:{port} cannot be reached (Connection refused)\n"


async def test_a_service_says_once_that_the_broker_is_down_and_waits_for_it(proxy, cluster, caplog):
    async def service():
        async with open_bus(proxy.url, cluster, patient=True) as bus:
            return await bus.ends("requests")

    await proxy.down()
    task = asyncio.create_task(service())
    await eventually(lambda: caplog.records)
    assert not (await asyncio.wait([task], timeout=0.6))[0]
    await proxy.up()
    assert await task == {("requests", 0): 0}
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING] == [
        f"Kafka at 127.0.0.1:{proxy.port} cannot be reached (Connection refused); waiting for it"
    ]


async def test_in_an_outage_every_call_has_a_deadline_and_afterwards_all_goes_on(proxy, cluster, monkeypatch):
    before = asyncio.all_tasks()
    async with open_bus(proxy.url, cluster) as bus:
        reader, writer = await bus.reader(await bus.starts("requests")), await bus.fence()
        await bus.send("requests", plain(b"before"))
        assert len(await reader.read(60)) == 1
        await proxy.down()
        late_reader = await bus.reader(reader.positions)
        with monkeypatch.context() as patch:
            patch.setattr(producer, "DEADLINE_SECONDS", 0.5)
            failures = await asyncio.gather(
                bus.ends("requests", timeout=0.5),
                bus.send("requests", plain(b"lost")),
                bus.send("requests", plain(b"lost", b"lost")),
                writer.commit({"journal": plain(b"lost")}),
                bus.fence(),
                return_exceptions=True,
            )
        assert [type(failure) for failure in failures] == [BusDown, BusDown, BusDown, Fenced, BusDown]
        assert await reader.read(0.1) == []
        await proxy.up()
        await bus.send("requests", plain(b"after"))
        assert await reader.read(60) == await late_reader.read(60) == (await read(bus, "requests"))[1:]
        assert await values(bus, "requests") == [b"before", b"after"]
        await proxy.down()
        assert await reader.read(0.2) == []
    await eventually(lambda: asyncio.all_tasks() == before, timeout=10)


async def test_a_sender_whose_clock_is_a_day_off_is_heard_and_the_record_has_the_brokers_time(bus, monkeypatch):
    now = time.time()
    for step in (86_400, -86_400):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda step=step: now + step)
            await bus.send("heartbeats", plain(b"beat"))
    assert [abs(record.time - now) < 3600 for record in await read(bus, "heartbeats")] == [True, True]


async def test_a_server_in_the_url_that_hangs_is_asked_only_once(servers, cluster):
    callers = []
    async with await asyncio.start_server(lambda _, writer: callers.append(writer), "127.0.0.1", 0) as hanging:
        async with open_bus(f"kafka://127.0.0.1:{hanging.sockets[0].getsockname()[1]},{servers}", cluster) as bus:
            for _ in range(4):
                ends = await (await bus.fence()).commit({"journal": plain(b"entry")})
                assert await values(bus, "journal", ends)
        assert len(callers) == 1
        callers[0].close()
