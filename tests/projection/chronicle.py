"""Journals for the store to fold, written with the real core, and ways to compare stores."""

import json
import random
import sqlite3
from contextlib import closing, suppress

import msgspec

from tests.core.oracle.trial import Trial
from treadle.core.decide import BUDGET, PLACING, POLICY_VERSION, decide
from treadle.core.state import State
from treadle.journal.entries import to_messages, to_received
from treadle_schemas.inputs import TOPIC_OF, VERDICTS
from treadle_schemas.journal import Entry, RawInput

START_MS = 1_000_000
OF_THE_JOURNAL = ("entries", "specs", "requests", "containers", "events", "nodes", "queue_use", "mentions")


def node(name, labels=None, **resources):
    return {"type": "heartbeat", "node": name, "resources": resources or {"cpu": 8}, "labels": labels or {}}


def request(id, app="app", cpu=1, **fields):
    return {"type": "request", "app": app, "id": id, "resources": {"cpu": cpu}, **fields}


def release(container, app="app", **fields):
    return {"type": "release", "app": app, "container": container, **fields}


class Chronicle:
    """Decides as a scheduler would, and keeps the entries until `flush` sends them."""

    def __init__(self, bus, budget=BUDGET):
        self.bus, self.budget = bus, budget
        self.state, self.now_ms, self.sequence = State(), START_MS, 0
        self.outputs, self.unsent = [], []

    def decide(self, *inputs):
        """One entry. Returns whether another is due at once."""
        raws = [RawInput(TOPIC_OF.get(one["type"], VERDICTS), 0, 0, json.dumps(one).encode()) for one in inputs]
        made = decide(self.state, [to_received(raw) for raw in raws], self.now_ms, budget=self.budget)
        self.sequence += 1
        self.outputs += made.outputs
        packed, decided = msgspec.Raw(msgspec.msgpack.encode(raws)), (made.marks, made.facts, made.more)
        self.unsent += to_messages(Entry(self.sequence, self.now_ms, POLICY_VERSION, PLACING, [], packed, *decided))
        return made.more

    def take(self, *inputs, after=1):
        """Lets so many seconds pass, and decides until all is quiet."""
        until_ms = self.now_ms + round(after * 1000)
        while (due_ms := self.state.next_deadline()) is not None and due_ms < until_ms:
            self.now_ms = max(self.now_ms, due_ms)
            self.decide()
        self.now_ms = until_ms
        while self.decide(*inputs):
            inputs = ()

    async def flush(self):
        unsent, self.unsent = self.unsent, []
        await self.bus.send("journal", unsent)

    async def write(self, *inputs, after=1):
        """Returns the time."""
        self.take(*inputs, after=after)
        await self.flush()
        return self.now_ms


def random_story(seed):
    """Batches of inputs, each with the seconds before it: those of the core's oracle, with authors and reservations."""
    rng, trial, batch, at = random.Random(seed), Trial(seed), [], 0
    with suppress(AssertionError):  # The oracle's verdict is for the core's tests to give.
        trial.run()
    for number, line in enumerate(line for line in trial.story if "at" in line):
        if batch and rng.random() < 0.6:
            yield batch, max(0.001, min(line["at"] - at, 60))
            batch, at = [], line["at"]
        message = {name: value for name, value in line.items() if name != "at"}
        if message["type"] != "heartbeat" and rng.random() < 0.5:
            message |= {"by": rng.choice(["ann", "bob"]), "ref": "r"} | ({"note": "why not"} if number % 5 == 0 else {})
        if "command" in message:
            message["env"] = {"TOKEN": "hunter2"}
        if message["type"] == "request" and seed % 3 == 0 and rng.random() < 0.15:
            stage = {"resources": message["resources"], "count": message["count"], "duration": 20}
            window = {"earliest": f"+{rng.choice([0, 10, 60])}", "deadline": "+300", "stages": [stage]}
            batch.append({"type": "reserve", "app": message["app"], "id": f"v{number}", **window})
            message["reservation"] = f"v{number}"
        if message["type"] == "drain" and seed % 3 == 0:
            message = {"type": "drain", "node": message["node"], "start": "+20", "end": "+50"}
        batch.append(message)
    yield batch, 1


def query(path, sql, *parameters):
    with closing(sqlite3.connect(path, timeout=30)) as connection:
        return connection.execute(sql, parameters).fetchall()


def tables(path):
    """All that depends on the journal alone."""
    return {name: sorted(query(path, f"SELECT * FROM {name}"), key=repr) for name in OF_THE_JOURNAL}
