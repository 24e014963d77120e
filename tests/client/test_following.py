"""Partitions arrive in any order; an app's events must not."""

import msgspec

from treadle.bus import Record
from treadle.client import following
from treadle.client.following import Following
from treadle_schemas.outputs import Allocated, Finished, Released, State

ALLOCATED = Allocated(0, 1, "c1", "etl", "maps", 0, 1, "n1", "r1", {"cpu": 1})
RELEASED = Released(0, 2, "c1", "etl", "maps", 0, 1, "n1", "finished", False, 0)
FINISHED = Finished(0, 3, "etl", "maps", "succeeded")


class Scripted:
    """A bus and its reader, giving one output a read. Only the first `visible` count towards `ends`."""

    def __init__(self, outputs, visible):
        self.outputs, self.visible, self.positions = outputs, visible, 0

    async def ends(self, topic):
        return {(topic, 0): self.visible}

    def reached(self, ends):
        return self.positions >= self.visible

    async def read(self, timeout, topics=None):
        self.positions += 1
        return [Record("", 0, 0, 0, msgspec.json.encode(self.outputs[self.positions - 1]))]


def follow(outputs, visible):
    bus = Scripted(outputs, visible)
    return Following(bus, bus, State(0, 0, None, [], [], True), "etl")


async def test_finished_comes_last_even_if_its_partition_is_ahead():
    app = follow([FINISHED, ALLOCATED, RELEASED], visible=2)
    assert [event async for event in app.events(app.subscribe("maps"))] == [ALLOCATED, RELEASED, FINISHED]


async def test_events_that_nobody_reads_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(following, "UNREAD_EVENTS", 1)
    app = follow([ALLOCATED, RELEASED, FINISHED], visible=3)
    forgotten = app.subscribe("maps")
    assert len([event async for event in app.events(app.subscribe("maps"))]) == 3
    assert not forgotten.queue
    assert [event async for event in app.events(forgotten)] == [FINISHED]
