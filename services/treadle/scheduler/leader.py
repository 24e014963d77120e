"""The leader's loop: take inputs, decide, hand the result to the outbox."""

import logging
from collections.abc import Collection
from typing import Final

import msgspec

from treadle.bus import Positions, Record
from treadle.core.decide import INPUTS, PLACING
from treadle.core.policy.heartbeats import is_news
from treadle.journal.entries import to_received
from treadle.journal.records import to_offsets, to_positions
from treadle.scheduler.clock import Clock
from treadle.scheduler.intake import PROBE_SECONDS, Intake
from treadle.scheduler.liveness import Liveness
from treadle.scheduler.outbox import Outbox
from treadle.scheduler.poison import Guard
from treadle.scheduler.recorder import OWN, Recorder, Taken
from treadle_schemas.decode import decode
from treadle_schemas.inputs import VERDICTS, Configure, Heartbeat, Received, Reserve
from treadle_schemas.journal import RawInput
from treadle_schemas.topics import HEARTBEATS

log = logging.getLogger(__package__)

SLICE_SECONDS: Final = 0.1
"""How long one call of `decide` should take over its inputs. No beat is sent meanwhile."""
FIRST_SLICE: Final = 64
LARGEST_SLICE: Final = 1000
_SEARCHING: Final = frozenset((Configure, Reserve))

# Waking for every heartbeat of a large fleet would cost a core; a small one should hear of an exit at once.
PAUSE_SECONDS_A_NODE: Final = 50e-6
LONGEST_PAUSE_SECONDS: Final = 0.25


class Leader:
    def __init__(self, intake: Intake, recorder: Recorder, outbox: Outbox, clock: Clock) -> None:
        self._intake, self._recorder, self._outbox, self._clock = intake, recorder, outbox, clock
        self._guard = Guard(recorder, outbox, clock)
        self._liveness = Liveness(recorder.state)
        self._slice = FIRST_SLICE

    async def start(self, accepted_gaps: Collection[str]) -> None:
        """Open the inputs where the last leader left them."""
        positions = dict(self._recorder.positions)
        for partition, offset in to_positions(self._outbox.beat.positions).items():
            if partition[0] == HEARTBEATS:
                positions[partition] = max(offset, positions.get(partition, 0))
        if notes := await self._intake.resume(positions, accepted_gaps):
            log.warning("going on past a gap: %s", "; ".join(note.refusal.message for note in notes if note.refusal))
            await self._decide([(note, to_received(note)) for note in notes], INPUTS, self._intake.positions)
        async for records in self._intake.configuration():
            await self._decide(self._sift(records), INPUTS, self._intake.positions)
        await self._intake.open(self._recorder.state.settings.node_timeout_ms / 1000)

    async def run(self) -> None:
        beat, settled = self._outbox.beat, False
        while True:
            pause = min(PAUSE_SECONDS_A_NODE * len(self._recorder.state.nodes.by_name), LONGEST_PAUSE_SECONDS)
            batch = await self._intake.take(self._time_to_spare() if settled else PROBE_SECONDS, pause)
            settled, reached = batch.settled, self._intake.positions
            await self._decide(self._sift(batch.records), PLACING if settled else INPUTS, reached)
            if settled and batch.heard_until is not None:
                verdicts = self._liveness.verdicts(self._recorder.state, batch.heard_until)
                raws = [RawInput(VERDICTS, 0, OWN, msgspec.json.encode(verdict)) for verdict in verdicts]
                if raws:
                    await self._decide([(raw, to_received(raw)) for raw in raws], PLACING, reached)
            beat.positions, beat.lag, beat.braked = to_offsets(reached), self._intake.lag, len(self._liveness.braked)

    def _time_to_spare(self) -> float:
        if self._guard.ceiling != PLACING:
            return PROBE_SECONDS
        if self._recorder.more:
            return 0
        deadline_ms = self._recorder.state.next_deadline()
        return PROBE_SECONDS if deadline_ms is None else max(1, deadline_ms - self._clock.now_ms()) / 1000

    def _sift(self, records: list[Record]) -> list[Taken]:
        """Decode the records, and leave out the heartbeats that change nothing."""
        inputs: list[Taken] = []
        changing: set[str] = set()
        for record in records:
            message = decode(record.topic, record.value)
            if isinstance(message, Heartbeat):
                if not self._liveness.hear(message.node, record):
                    continue
                # After one that is news, the state no longer tells whether the node's next one is.
                if message.node not in changing and not self._is_news(message):
                    continue
                changing.add(message.node)
            topic, partition, offset = record.topic, record.partition, record.offset
            inputs.append(
                (RawInput(topic, partition, offset, record.value), Received(topic, partition, offset, message))
            )
        return inputs

    def _is_news(self, heartbeat: Heartbeat) -> bool:
        try:
            return is_news(self._recorder.state, heartbeat)
        except Exception:
            return True  # `decide` will fail on it too, where the guard can deal with it.

    async def _decide(self, inputs: list[Taken], upto: int, reached: Positions) -> None:
        """Take the inputs in slices that keep the beats on time. Only after the last is anything placed."""
        start = 0
        while (end := _end_of_slice(inputs, start, self._slice)) < len(inputs):
            began = self._clock.steady()
            await self._guard.record(inputs[start:end], INPUTS)
            fitting = int((end - start) * SLICE_SECONDS / max(self._clock.steady() - began, 1e-6))
            start, self._slice = end, max(1, min(fitting, 4 * self._slice, LARGEST_SLICE))
            await self._outbox.pace()
        await self._guard.record(inputs[start:], upto, reached)
        await self._outbox.pace()


def _end_of_slice(inputs: list[Taken], start: int, size: int) -> int:
    """One input that may search the whole fleet is enough for a slice."""
    for end, (_, received) in enumerate(inputs[start : start + size], start + 1):
        if type(received.message) in _SEARCHING:
            return end
    return start + size
