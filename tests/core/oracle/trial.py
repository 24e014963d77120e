"""One seed: the real core under the oracle's eye, beside a twin that is often restored from a snapshot.

`python -m tests.core.oracle.trial SEED [BUDGET [SIZE]]` prints the whole story of a seed.
"""

import json
import random
import sys
from math import inf

import msgspec

from tests.core.cluster import restored
from tests.core.oracle.policy import Oracle
from tests.core.oracle.workload import Workload
from treadle.core.apply import fold
from treadle.core.decide import BUDGET, INPUTS, PLACING, decide
from treadle.core.invariants import check
from treadle.core.snapshot import dump
from treadle.core.state import State
from treadle_schemas.decode import decode
from treadle_schemas.inputs import FILE, Received

STEPS = 60
CALLS_AT_ONE_INSTANT = 1000
INSTANTS_WITHOUT_INPUT = 2000


class Trial:
    def __init__(self, seed, budget=BUDGET, size="small"):
        """`size` may also be "wide", for many nodes, or "deep", for a long backlog."""
        self.rng = random.Random(seed)
        self.budget = budget
        self.oracle = Oracle()
        self.workload = Workload(self.rng, self.oracle, size)
        self.batches = [2, 4, 6] if size == "deep" else [1, 1, 1, 2, 4]
        self.live, self.twin, self.folded = State(), State(), State()
        self.story = []

    def run(self):
        for message in self.workload.opening():
            self._send(message)
        for _ in range(STEPS):
            for _ in range(self.rng.choice(self.batches)):
                self._send(self.workload.next())
            self._settle()
            if self.rng.random() < 0.2:
                self._compare_states()
            self._advance(self.oracle.now + self.rng.choice([0, 0, 1, 1, 2, 5, 5, 30, 700]))
        self._settle()
        self._advance(inf)
        self._compare_states()
        return self

    def _decide(self, inputs, upto):
        now_ms = self.oracle.now * 1000
        decision, twin = [
            decide(
                state,
                [Received(FILE, 0, 0, decode(FILE, json.dumps(each).encode())) for each in inputs],
                now_ms,
                upto,
                self.budget,
            )
            for state in (self.live, self.twin)
        ]
        outputs = msgspec.json.decode(msgspec.json.encode(decision.outputs))
        self.story += [{"at": self.oracle.now, **each} for each in inputs]
        assert decision.facts == twin.facts, "a state that was restored from a snapshot decides otherwise"
        again = []
        fold(self.folded, now_ms, decision.facts, again)
        assert again == decision.outputs
        return outputs, decision.more

    def _show(self, outputs):
        for output in outputs:
            self.story.append(output)
            self.oracle.see(output)

    def _send(self, message):
        outputs, _ = self._decide([message], INPUTS)
        if [each["type"] for each in outputs] == ["rejected"]:
            assert self.oracle.may_reject(message), outputs
        else:
            self.oracle.take(message)
            self._show(outputs)

    def _settle(self):
        for _ in range(CALLS_AT_ONE_INSTANT):
            outputs, more = self._decide([], PLACING)
            self._show(outputs)
            deadline_ms = self.live.next_deadline()
            if not more and (deadline_ms is None or deadline_ms > self.oracle.now * 1000):
                return self.oracle.check_at_rest()
        raise AssertionError("it flaps, or never finishes placing")

    def _due(self):
        """The instants at which the core asks to be called, and those at which the oracle expects something."""
        oracle = self.oracle
        instants = [each.gone for each in oracle.containers.values()] + [
            each.drain_at for each in oracle.nodes.values()
        ]
        instants += [each.accepted + wait for each in oracle.waiting() if each.relax != "none" for wait in (3, 6)]
        return [instant for instant in instants if instant > oracle.now]

    def _advance(self, until):
        for _ in range(INSTANTS_WITHOUT_INPUT):
            deadline_ms = self.live.next_deadline()
            asked = until if deadline_ms is None else deadline_ms // 1000
            instant = min(until, asked, *self._due())
            if instant == inf:
                return
            self.oracle.now = instant
            if instant == until:
                return
            if self.oracle.now == asked:
                self._settle()
            else:
                self.oracle.check_at_rest()
        raise AssertionError("it never comes to rest")

    def _compare_states(self):
        check(self.live)
        records = list(dump(self.live))
        assert list(dump(self.folded)) == records, "the journal folds to another state"
        assert list(dump(self.twin)) == records
        self.twin = restored(self.live)


if __name__ == "__main__":
    trial = Trial(*[int(each) if each.isdigit() else each for each in sys.argv[1:]])
    try:
        trial.run()
    finally:
        print(*map(json.dumps, trial.story), sep="\n")
