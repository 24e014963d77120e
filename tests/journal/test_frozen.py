"""Every release must open what earlier ones stored.

When the format's version rises, add a sample with `python -m tests.journal.test_frozen`, and keep the old ones.
"""

import gzip
import logging
from pathlib import Path

import msgspec
import pytest

from tests.journal.writing import picture
from tests.scheduler.sim import checker
from tests.scheduler.sim.memory_bus import Broker, MemoryBus
from tests.scheduler.sim.seeds import simulate
from treadle.bus import Record
from treadle.journal import Beat, Follower, received, snapshots
from treadle.journal.records import unpack
from treadle_schemas.journal import FORMAT

FIXTURES = Path(__file__).parent.parent / "fixtures"


class Sample(msgspec.Struct):
    records: list[Record]
    outputs: list[dict]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
async def test_a_frozen_journal_and_each_of_its_snapshots_give_the_outputs_of_their_day(version):
    data = gzip.decompress((FIXTURES / f"journal-{version}.msgpack.gz").read_bytes())
    sample, bus = msgspec.msgpack.decode(data, type=Sample), MemoryBus(Broker())
    for record in sample.records:
        log = bus.broker.logs[record.topic, 0]
        log.records.append(record)
        log.end = record.offset + 1
    assert unpack(bus.broker.records("lease")[-1], Beat).sequence

    followers = [await Follower.oldest(bus)]
    async for manifest, offset in snapshots.manifests(bus):
        followers.append(Follower(bus, await snapshots.load(bus, manifest, offset), manifest))
    assert len(followers) > 1
    for follower in followers:
        async with follower:
            expected, outputs = sample.outputs[follower.state.seq :], []
            async for entry, made in follower.entries(outputs=True):
                assert len(received(entry)) == len(entry.marks) - 1
                outputs += msgspec.json.decode(msgspec.json.encode(made))
        # A later release may add fields.
        assert [{name: now[name] for name in then} for now, then in zip(outputs, expected, strict=True)] == expected
        assert picture(follower.state) == picture(followers[0].state)


def freeze():
    """Of some runs of the fault simulator, keep the one with the most kinds of fact."""
    logging.disable(logging.CRITICAL)
    worlds = (world for world in map(simulate, range(200)) if not world.snapshots_damaged)
    world = max(worlds, key=lambda world: len({type(fact) for one in checker.journal(world) for fact in one.facts}))
    stored = world.broker.records
    sample = Sample(stored("journal") + stored("snapshots") + stored("lease")[-1:], world.outputs())
    (FIXTURES / f"journal-{FORMAT}.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(sample), mtime=0))


if __name__ == "__main__":
    freeze()
