"""Calls `decide`, and turns each call into an entry and its outputs."""

import asyncio
import gc
from typing import Final, TypeAlias

import msgspec

from treadle.bus import MAX_RECORD_BYTES, Bus, Message, Positions, RecordTooLarge
from treadle.core.decide import POLICY_VERSION, decide
from treadle.core.state import State
from treadle.journal import Entry, Follower
from treadle.journal.entries import to_messages
from treadle.journal.records import to_offsets, to_positions
from treadle.scheduler.clock import Clock
from treadle.scheduler.intake import COMMANDS
from treadle.scheduler.outbox import Outbox
from treadle_schemas import limits, topics
from treadle_schemas.inputs import Received
from treadle_schemas.journal import RawInput
from treadle_schemas.outputs import Output, route

Taken: TypeAlias = tuple[RawInput, Received]

OWN: Final = -1
"""The offset of an input that the scheduler made itself."""
REST_FACTOR: Final = 5

_JSON: Final = msgspec.json.Encoder()
_OUTPUT_BYTES: Final = MAX_RECORD_BYTES - 4 * limits.NAME_CHARS  # The key counts too.


class Recorder:
    def __init__(self, bus: Bus, clock: Clock, outbox: Outbox, follower: Follower) -> None:
        self._bus, self._clock, self._outbox = bus, clock, outbox
        # The follower must not keep a state alive that `restore` has dropped.
        self.state, follower.state = follower.state, State()
        self.sequence = outbox.beat.sequence = follower.bookmark.sequence
        self.journal_bytes = follower.journal_bytes
        self.positions = to_positions(follower.positions)
        self.more = False
        """The core has work left."""
        self.rest_until = 0.0
        """If one decision takes longer than the lease, a standby takes over and meets the same decision. So that it
        can finish it, whoever lost the lead does not stand again before this time on the steady clock."""

    def record(self, inputs: list[Taken], upto: int, reached: Positions | None = None) -> None:
        """Decide, and put the result in the outbox. Reading goes on after the inputs, or at `reached`.

        If this raises, nothing is in the outbox, and the state is spoilt until `restore`.
        """
        now_ms, busy = self._clock.now_ms(), self._clock.busy()
        decision = decide(self.state, [received for _, received in inputs], now_ms, upto)
        raws = [raw for raw, _ in inputs]
        reached = reached or {(raw.topic, raw.partition): raw.offset + 1 for raw in raws if raw.offset != OWN}
        positions = self.positions | reached
        # A command that changed nothing is still journaled: the audit wants it, and its position must not expire.
        if decision.facts or any(positions.get((t, 0), 0) != self.positions.get((t, 0), 0) for t in COMMANDS):
            packed = msgspec.Raw(msgspec.msgpack.encode(raws))
            decided = decision.marks, decision.facts, decision.more
            entry = Entry(self.sequence + 1, now_ms, POLICY_VERSION, upto, to_offsets(positions), packed, *decided)
            parts = to_messages(entry)
            self._outbox.add({topics.JOURNAL: parts, **output_messages(decision.outputs)})
            self.journal_bytes += sum(len(value) for _, value in parts)
            beat = self._outbox.beat
            self.sequence = beat.sequence = entry.sequence
            beat.inputs += len(inputs)
            beat.decisions += len(decision.facts)
        self.positions, self.more = positions, decision.more
        self.rest_until = max(self.rest_until, self._clock.steady() + REST_FACTOR * (self._clock.busy() - busy))

    async def restore(self) -> None:
        """Read the state anew, as it was after the last entry."""
        self.state = State()
        await self._outbox.flush()
        gc.collect()
        async with await Follower.at(self._bus, sequence=self.sequence) as follower:
            while follower.bookmark.sequence < self.sequence:  # One's own commit is not readable at once.
                await asyncio.sleep(0.01)
                await follower.catch_up()
        self.state = follower.state
        self._clock.not_before(self.state.now_ms)


def output_messages(outputs: list[Output]) -> dict[str, list[Message]]:
    messages: dict[str, list[Message]] = {topics.ALLOCATIONS: [], topics.OUTCOMES: []}
    for output in outputs:
        topic, key = route(output)
        if len(value := _JSON.encode(output)) > _OUTPUT_BYTES:
            raise RecordTooLarge(f"an output on {topic} would have {len(value):,} bytes")
        messages[topic].append((key, value))
    return messages
