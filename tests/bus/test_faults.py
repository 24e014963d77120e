"""Real scheduler processes on real Kafka, under load, while things break."""

import asyncio
import signal

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.brokers import Brokers
from tests.bus.load import Load
from tests.bus.proxy import END_TXN, Proxy
from tests.waiting import eventually
from treadle.bus import open_bus


@pytest.fixture
def bus_url(kafka):
    return kafka


async def says(process, words, times=1):
    await eventually(lambda: process.output().count(words) >= times, timeout=120, what=f'"{words}"')


async def leader_and_standby(treadle, url):
    leader = treadle.start("scheduler", "--bus", url)
    await says(leader, "leading as")
    standby = treadle.start("scheduler", "--bus", url)
    await says(standby, "standing by")
    return leader, standby


async def test_the_leader_is_frozen_past_its_lease_and_resumed_and_its_successor_is_killed(treadle, bus):
    first, second = await leader_and_standby(treadle, bus.url)
    async with Load(bus) as load:
        await load.progress()
        first.send_signal(signal.SIGSTOP)
        await says(second, "leading as")
        await load.progress()
        first.send_signal(signal.SIGCONT)
        await says(first, "no longer leading")
        await load.progress()
        second.kill()
        await says(first, "leading as", times=2)
        await load.progress()
        await load.check()
    assert "Traceback" not in first.output() + second.output()


async def test_an_end_of_transaction_arrives_late_in_the_middle_of_later_ones(treadle, bus):
    async with Proxy(bus.url) as proxy:
        scheduler = treadle.start("scheduler", "--bus", proxy.url)
        async with Load(bus) as load:
            await load.progress()
            proxy.hold_next(END_TXN)
            late = await proxy.held()
            await says(scheduler, "no longer leading")
            for _ in range(20):
                await load.progress(20)
                await proxy.deliver(late)
            await load.check()
    assert "Traceback" not in scheduler.output()


async def test_three_brokers_are_paused_for_ten_seconds_and_then_one_is_killed(treadle, cluster, tmp_path):
    with Brokers(tmp_path, count=3) as brokers:
        async with open_bus(brokers.url, cluster) as bus:
            schedulers = await leader_and_standby(treadle, brokers.url)
            journal_leader = await replicated_three_times(brokers, f"{cluster}.journal")
            async with Load(bus) as load:
                await load.progress(100)
                for index in range(3):
                    brokers.signal(index, signal.SIGSTOP)
                await asyncio.sleep(10)  # This is the fault, and longer than the nodes' timeout.
                for index in range(3):
                    brokers.signal(index, signal.SIGCONT)
                await load.progress(200)
                brokers.signal(journal_leader, signal.SIGKILL)
                await load.progress(200)
                await load.check()
        assert [scheduler.poll() for scheduler in schedulers] == [None, None]
        assert not any("Traceback" in scheduler.output() for scheduler in schedulers)
        for index in {0, 1, 2} - {journal_leader}:
            brokers.signal(index, signal.SIGKILL)  # Without a quorum they would take long to leave.


async def replicated_three_times(brokers, topic):
    """Returns the broker that leads the topic."""
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers.url.removeprefix("kafka://"))
    await admin.start()
    [partition] = (await admin.describe_topics([topic]))[0]["partitions"]
    [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    await admin.close()
    assert len(partition["replicas"]) == 3
    assert {key: value for key, value, *_ in response.resources[0][4]}["min.insync.replicas"] == "2"
    return partition["leader"]
