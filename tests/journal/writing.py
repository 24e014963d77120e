"""A journal written by hand, with the real core."""

import json

import msgspec

from treadle.core.decide import PLACING, POLICY_VERSION, decide
from treadle.core.snapshot import dump
from treadle.core.state import State
from treadle.journal.entries import to_messages, to_received
from treadle_schemas.inputs import TOPIC_OF
from treadle_schemas.journal import Entry, RawInput

NODE = {"type": "heartbeat", "node": "n1", "resources": {"cpu": 100_000}}


def request(id, **fields):
    return {"type": "request", "app": "app", "id": id, "resources": {"cpu": 1}, **fields}


def picture(state):
    return msgspec.json.encode(list(dump(state)))


class Scribe:
    """Entry n has the time n seconds."""

    def __init__(self, bus):
        self.bus, self.state, self.pictures, self.outputs = bus, State(), [picture(State())], []

    def messages(self, *inputs):
        sequence = len(self.pictures)
        raws = [RawInput(TOPIC_OF[one["type"]], 0, sequence, json.dumps(one).encode()) for one in inputs]
        decision = decide(self.state, [to_received(raw) for raw in raws], sequence * 1000)
        self.pictures.append(picture(self.state))
        self.outputs += decision.outputs
        packed, positions = msgspec.Raw(msgspec.msgpack.encode(raws)), [("requests", 0, sequence)]
        decided = decision.marks, decision.facts
        return to_messages(Entry(sequence, sequence * 1000, POLICY_VERSION, PLACING, positions, packed, *decided))

    async def write(self, *inputs):
        await self.bus.send("journal", self.messages(*inputs))
