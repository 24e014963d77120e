"""Runs the policy again on each entry's recorded inputs, and compares the facts."""

from collections.abc import Callable
from itertools import zip_longest

from msgspec import Struct

from treadle.bus import Bus
from treadle.core.apply import fold
from treadle.core.decide import POLICY_VERSION, decide
from treadle.journal import Entry, received
from treadle.journal.view import plain
from treadle.replay.window import Window
from treadle_schemas.outputs import Output


class Difference(Struct):
    """The first fact, counted from 1, at which an entry and the policy part ways. None: that side has no more."""

    entry: int
    time: float
    fact: int
    recorded: object
    decided: object


class Verdict(Struct):
    """`unchecked` entries were written by another version of the policy; their facts are taken as they stand."""

    verified: int = 0
    facts: int = 0
    unchecked: int = 0
    difference: Difference | None = None


async def verify(bus: Bus, window: Window, watch: Callable[[Entry, list[Output]], None]) -> Verdict:
    """Stops at the first difference, as every later entry builds on it."""
    verdict = Verdict()
    async with await window.open(bus) as follower:
        async for entry in window.entries(follower):
            outputs: list[Output] = []
            if entry.policy != POLICY_VERSION:
                fold(follower.state, entry.time_ms, entry.facts, outputs)
                verdict.unchecked += 1
            else:
                decision = decide(follower.state, received(entry), entry.time_ms, entry.upto)
                if decision.facts != entry.facts:
                    verdict.difference = _difference(entry, list(decision.facts))
                    break
                outputs = decision.outputs
                verdict.verified += 1
                verdict.facts += len(entry.facts)
            watch(entry, outputs)
    return verdict


def _difference(entry: Entry, decided: list[object]) -> Difference:
    pairs = enumerate(zip_longest(entry.facts, decided), 1)
    number, (was, now) = next((number, pair) for number, pair in pairs if pair[0] != pair[1])
    return Difference(entry.sequence, entry.time_ms / 1000, number, plain(was), plain(now))
