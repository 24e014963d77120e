"""A cluster for scenarios: messages as a user writes them go in, outputs as a user reads them come out."""

from contextlib import contextmanager
from types import SimpleNamespace

import msgspec

from treadle.core.apply import fold
from treadle.core.decide import BUDGET, decide
from treadle.core.invariants import check
from treadle.core.snapshot import SnapshotRecord, dump, restore
from treadle.core.state import State
from treadle.core.values.quantities import duration_ms
from treadle_schemas.decode import decode
from treadle_schemas.facts import AnyFact
from treadle_schemas.inputs import FILE, Received

RESOURCES = ("cpu", "memory", "gpu")
_FACTS = msgspec.msgpack.Decoder(list[AnyFact])
_SNAPSHOT = msgspec.msgpack.Decoder(list[SnapshotRecord])


class Output(SimpleNamespace):
    """An output as JSON has it. An absent field reads as None."""

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)


def restored(state):
    """The state after a trip through a stored snapshot."""
    return restore(_SNAPSHOT.decode(msgspec.msgpack.encode(list(dump(state)))))


class Cluster:
    """Each call is taken and placed before it returns. Stops are not confirmed unless the scenario does so."""

    def __init__(self, budget=BUDGET):
        self.state = State()
        self.budget = budget
        self.now_ms = 0
        self.outputs = []
        self.journal = []
        self._lines = 0
        self._batch = None

    def send(self, *messages):
        """Takes dicts, or bytes as they are, at one instant. Returns the outputs that followed."""
        if self._batch is not None:
            self._batch.extend(messages)
            return []
        start = len(self.outputs)
        received = []
        for message in messages:
            self._lines += 1
            data = message if isinstance(message, bytes) else msgspec.json.encode(message)
            received.append(Received(FILE, 0, self._lines, decode(FILE, data)))
        while self._decide(received):
            received = []
        return self.outputs[start:]

    def _decide(self, received):
        decision = decide(self.state, received, self.now_ms, budget=self.budget)
        self.journal.append((self.now_ms, msgspec.msgpack.encode(decision.facts)))
        self.outputs += [Output(**each) for each in msgspec.json.decode(msgspec.json.encode(decision.outputs))]
        deadline = self.state.next_deadline()
        return decision.more or (deadline is not None and deadline <= self.now_ms)

    @contextmanager
    def together(self):
        """What is sent inside arrives in one batch, before anything is placed."""
        self._batch = batch = []
        yield
        self._batch = None
        self.send(*batch)

    def advance(self, duration):
        """Lets time pass, and fires each timer at its own instant. Returns the outputs that followed."""
        start, until_ms = len(self.outputs), self.now_ms + duration_ms(duration, "duration")
        while (deadline := self.state.next_deadline()) is not None and deadline < until_ms:
            self.now_ms = deadline
            self.send()
        self.now_ms = until_ms
        self.send()
        return self.outputs[start:]

    def do(self, type, **fields):
        return self.send({"type": type, **fields})

    def node(self, name, **fields):
        """A heartbeat. `cpu`, `memory` and `gpu` may stand among its fields; with none it has 8 cores."""
        return self.do("heartbeat", node=name, **_with_resources(fields, {"cpu": 8}))

    def request(self, id, app="app", **fields):
        """`cpu`, `memory` and `gpu` may stand among its fields; with none it asks for 1 core."""
        return self.do("request", app=app, id=id, **_with_resources(fields, {"cpu": 1}))

    def configure(self, **config):
        return self.do("configure", config=config)

    def release(self, *containers, **fields):
        """Takes `allocated` or `stopping` outputs."""
        return self.send(*[{"type": "release", "app": c.app, "container": c.container, **fields} for c in containers])

    def finish(self, id, app="app", **fields):
        """Releases all that runs of a request."""
        return self.release(*self.running(id, app), **fields)

    def confirm(self):
        """Confirms every stop."""
        return self.release(*self.stopping(), exit_code=None)

    def of(self, type, id=None, app=None):
        """All outputs of a type so far, or those of one request."""
        return [o for o in self.outputs if o.type == type and id in (None, o.request) and app in (None, o.app)]

    def running(self, id=None, app=None):
        """The `allocated` of each container that is not yet released."""
        gone = {each.container for each in self.of("released")}
        return [each for each in self.of("allocated", id, app) if each.container not in gone]

    def stopping(self, id=None, app=None):
        """The `stopping` of each container that is not yet released."""
        gone = {each.container for each in self.of("released")}
        return [each for each in self.of("stopping", id, app) if each.container not in gone]

    def placed(self, id=None, app=None):
        """The node of each container that is not yet released, sorted."""
        return sorted(each.node for each in self.running(id, app))

    def waiting(self, id, app=None):
        """The last `waiting`."""
        return self.of("waiting", id, app)[-1]

    def status(self, id, app=None):
        """The status in the last `finished`, or None."""
        finished = self.of("finished", id, app)
        return finished[-1].status if finished else None

    def verify(self):
        """The invariants hold, the journal folds to this state and these outputs, and a snapshot restores it."""
        check(self.state)
        records = list(dump(self.state))
        folded, outputs = State(), []
        for now_ms, facts in self.journal:
            fold(folded, now_ms, _FACTS.decode(facts), outputs)
        assert list(dump(folded)) == records
        assert msgspec.json.decode(msgspec.json.encode(outputs)) == [vars(each) for each in self.outputs]
        assert [each.seq for each in self.outputs] == sorted({each.seq for each in self.outputs})
        again = restored(self.state)
        check(again)
        assert list(dump(again)) == records


def _with_resources(fields, default):
    amounts = {name: fields.pop(name) for name in RESOURCES if name in fields}
    return {"resources": amounts or default, **fields}


def rejection(outputs):
    """The one output, which must be `rejected`."""
    assert [each.type for each in outputs] == ["rejected"], outputs
    return outputs[0]


def types(outputs):
    return [each.type for each in outputs]
