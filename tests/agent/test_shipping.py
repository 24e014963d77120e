"""Output on its way from the disk to the bus."""

import asyncio
import os
import random
import time

import msgspec
import pytest

from tests.waiting import eventually
from treadle.agent import shipping, spool
from treadle.agent.folder import Folder
from treadle.agent.shipping import Archive, Shipping
from treadle.agent.state import Shipment
from treadle.bus import BusDown
from treadle_schemas.logs import Log


class FlakyBus:
    def __init__(self, failures=0):
        self.logs, self.failures = [], failures

    async def send(self, topic, messages):
        if self.failures:
            self.failures -= 1
            raise BusDown("down")
        self.logs += [msgspec.json.decode(value, type=Log) for _, value in messages]


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    folder.create()
    return folder


async def ship(folder, bus, outputs, rate):
    shipments = {name: Shipment("app", "job", 0, 1) for name in outputs}
    sender = Shipping(folder, "n1", shipments, rate)
    for name, data in outputs.items():
        spool.Spool(folder.log(name), "stdout", 1 << 30).write(data)
        sender.ended(name)
    task = asyncio.create_task(sender.run(bus))
    await eventually(lambda: not shipments)
    task.cancel()


async def test_output_is_sent_no_faster_than_the_rate_and_a_quiet_container_gets_its_turn(folder, monkeypatch):
    monkeypatch.setattr(shipping, "BURST_SECONDS", 0)
    bus, began = FlakyBus(), time.monotonic()
    await ship(folder, bus, {"chatty": b"x" * (2 << 20), "../quiet": b"hello"}, rate=4 << 20)
    assert time.monotonic() - began > 0.4
    assert [log.container for log in bus.logs if log.last] == ["../quiet", "chatty"]
    assert sorted(os.listdir(folder.logs)) == ["%2E%2E%2Fquiet", "chatty"]


async def test_an_outage_of_the_bus_loses_no_output(folder):
    await ship(folder, bus := FlakyBus(failures=1), {"c1": b"hello"}, rate=1 << 20)
    assert [(log.text, log.last) for log in bus.logs] == [("hello", False), ("", True)]


@pytest.mark.parametrize("seed", range(10))
def test_a_spool_keeps_its_newest_bytes_at_their_offsets(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(spool, "SEGMENT_BYTES", 16)
    dice, path = random.Random(seed), str(tmp_path / "c1")
    writer, written = spool.Spool(path, "stdout", 64), b""
    for _ in range(30):
        writer.write(data := dice.randbytes(dice.randint(1, 40)))
        written += data
        asked = dice.randrange(len(written))
        offset, found = spool.read(path, "stdout", asked, 10)
        assert found and written[offset:].startswith(found)
        assert offset == asked or len(written) - 64 <= offset < len(written) - 48


def test_a_disk_that_refuses_costs_output_and_says_so(tmp_path):
    (tmp_path / "c1").touch()
    writer = spool.Spool(str(tmp_path / "c1"), "stdout", 1 << 20)
    writer.write(b"12345")
    (tmp_path / "c1").unlink()
    writer.write(b"678")
    assert (
        spool.read(str(tmp_path / "c1"), "stdout", 0, 100)[1] == b"\ntreadle: 5 bytes could not be written to disk\n678"
    )


def test_the_oldest_ended_output_leaves_the_disk_first(folder, monkeypatch):
    monkeypatch.setattr(shipping, "KEPT_BYTES", 250)
    for age, name in enumerate(["newest", "older", "oldest", "running"]):
        spool.Spool(folder.log(name), "stdout", 1 << 20).write(b"x" * 100)
        os.utime(folder.log(name), (0, 1000 - age))
    Archive(folder, {"running"})
    assert sorted(os.listdir(folder.logs)) == ["newest", "older", "running"]
