"""The journal's inputs again, under another configuration or on other nodes. It writes nothing to the bus.

Submissions and node events keep their times, and `Durations` ends the containers. The re-run also keeps the recorded
scheduler's pace: where that one was busy or down, this one waits too. So with nothing changed, no wait changes.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from treadle.bus import Bus
from treadle.core.decide import Decision
from treadle.core.state import State
from treadle.errors import TreadleError
from treadle.files import File, name_of
from treadle.journal import Entry, Follower, received
from treadle.replay.durations import Key, key_of, turn_of
from treadle.replay.eventfile import Batch, read_batches
from treadle.replay.recording import Recording
from treadle.replay.simulator import LAST_TURN, Simulator
from treadle.replay.tally import Tally
from treadle_schemas import facts
from treadle_schemas.config import Config
from treadle_schemas.inputs import (
    VERDICTS,
    Cancel,
    Configure,
    Heartbeat,
    Label,
    Message,
    NodeLost,
    Received,
    Release,
    Unreadable,
)


class Changes(NamedTuple):
    """What differs from the record. The nodes to leave out are the recording's `matching_nodes`."""

    config: Config | None = None
    added: tuple[Batch, ...] = ()
    """Heartbeats and labels, timed from the window's start."""


def read_nodes(path: File) -> tuple[Batch, ...]:
    """An event file of heartbeats and labels. A bad line is an error: a node left out would change the answer."""
    batches = tuple(read_batches(path))
    lines = [line for batch in batches for line in batch.inputs]
    for line in lines:
        if not isinstance(line.message, (Heartbeat, Label)):
            fault = line.message.message if isinstance(line.message, Unreadable) else "give heartbeats and labels only"
            raise TreadleError(f"{name_of(path)}:{line.offset}: {fault}")
    if not lines:
        raise TreadleError(f"{name_of(path)}: it holds no heartbeat")

    def refuse(_now_ms: int, decision: Decision) -> None:
        for fact in decision.facts:
            if isinstance(fact, facts.Rejected):
                raise TreadleError(f"{name_of(path)}:{fact.source.line}: {fact.message}")

    Simulator(refuse).run(batches)
    return batches


async def what_if(bus: Bus, recording: Recording, changes: Changes, watch: Callable[[Tally, Decision], None]) -> Tally:
    """Re-run the entries that `recording` has read."""
    async with await Follower.at(bus, sequence=recording.before) as follower:
        rerun = Rerun(follower.state, recording, changes, watch)
        async for entry in follower.reader.entries(until=lambda entry: entry.sequence > recording.last):
            rerun.follow(entry)
    rerun.finish()
    return rerun.tally


class Rerun:
    def __init__(
        self, state: State, recording: Recording, changes: Changes, watch: Callable[[Tally, Decision], None]
    ) -> None:
        self.state, self.recording, self.config = state, recording, changes.config
        self.start_ms = recording.tally.start_ms
        self.added = list(reversed(changes.added))
        self.tally = Tally(self.start_ms)
        self.tally.adopt(state)

        def observe(now_ms: int, decision: Decision) -> None:
            self.tally.add(now_ms, decision.facts)
            watch(self.tally, decision)

        self.simulator = Simulator(observe, state, recording.durations)
        self.simulator.jump(self.start_ms, 0)
        if self.config is not None:
            self.simulator.configure(self.config)
        gone = [name for name, node in state.nodes.by_name.items() if node.live and name in recording.matching_nodes]
        if gone:
            self.simulator.step([Received(VERDICTS, 0, 0, NodeLost(node=name)) for name in gone])

    def follow(self, entry: Entry) -> None:
        """Go to the entry's time, and take its inputs."""
        simulator, first_turn = self.simulator, turn_of(entry.sequence, 0)
        self._add_nodes(entry.time_ms, first_turn)
        simulator.advance(self.recording.late_since_ms.get(entry.sequence, entry.time_ms), first_turn)
        for recorded, (start, end) in zip(received(entry), pairwise(entry.marks), strict=True):
            if isinstance(recorded.message, Release) and (
                start == end or type(entry.facts[start]) is not facts.Rejected
            ):
                continue
            simulator.jump(entry.time_ms, turn_of(entry.sequence, start))
            if (message := self._translate(recorded.message, entry.facts[start:end])) is not None:
                simulator.step([replace(recorded, message=message)])
        simulator.jump(entry.time_ms, turn_of(entry.sequence, entry.marks[-1]))
        simulator.step([], entry.upto)

    def finish(self) -> None:
        """Go on to the window's end. If it has none, go on until the re-run has done what the record did."""
        simulator, to_ms = self.simulator, self.recording.window.to_ms
        self._add_nodes(to_ms or simulator.now_ms, LAST_TURN)
        if to_ms is not None:
            late_ms = self.recording.late_since_ms.get(self.recording.last + 1)
            if late_ms is not None and late_ms <= to_ms:
                simulator.advance(late_ms)
            else:
                simulator.run(until_ms=to_ms)
            return
        recorded = self.recording.tally
        simulator.jump(simulator.now_ms)
        simulator.settle()
        while simulator.has_endings() or self.tally.backlog > recorded.backlog:
            if not simulator.proceed():
                break

    def _add_nodes(self, until_ms: int, turn: int) -> None:
        while self.added and self.start_ms + self.added[-1].at_ms <= until_ms:
            batch = self.added.pop()
            self.simulator.advance(self.start_ms + batch.at_ms, turn)
            self.simulator.step(batch.inputs)

    def _translate(self, message: Message, effects: list[facts.AnyFact]) -> Message | None:
        """A recorded input for this run, in which containers have other ids and end at other times."""
        if getattr(message, "node", None) in self.recording.matching_nodes:
            return None
        if isinstance(message, Heartbeat):
            return self._heartbeat(message, effects)
        names_containers = isinstance(message, Release) or (isinstance(message, Cancel) and message.containers)
        if names_containers and effects and isinstance(refusal := effects[0], facts.Rejected):
            return Unreadable(message=refusal.message, code=refusal.code, field=refusal.field, app=refusal.app)
        if isinstance(message, Configure) and self.config is not None:
            return None
        if isinstance(message, Cancel) and message.containers:
            # An id that the cancel did not reach was an earlier attempt's, and must not stop a later one.
            keys = self._keys(tuple(f.container for f in effects if isinstance(f, (facts.Stopping, facts.Dismissed))))
            requests = filter(None, (self.state.request(*name) for name in sorted({key[:2] for key in keys})))
            ids = tuple(c.id for request in requests for c in request.containers.values() if key_of(c) in keys)
            return replace(message, containers=ids) if ids else None
        return message

    def _heartbeat(self, heartbeat: Heartbeat, effects: list[facts.AnyFact]) -> Heartbeat:
        """Only its description counts, and which containers it showed to be lost."""
        haunted = any(isinstance(fact, facts.Described) and fact.haunted for fact in effects)
        healthy = heartbeat.healthy and not haunted
        exited = {report.container for report in heartbeat.exited}
        lost = tuple(f.container for f in effects if isinstance(f, facts.Ended) and f.container not in exited)
        seen = running = None
        if lost and (node := self.state.nodes.by_name.get(heartbeat.node)):
            keys = self._keys(lost)
            seen, running = self.state.seq, [c.id for c in node.containers.values() if key_of(c) not in keys]
        return replace(heartbeat, healthy=healthy, seen=seen, running=running, exited=[])

    def _keys(self, recorded_ids: tuple[str, ...]) -> set[Key]:
        attempts = self.recording.durations.by_id
        return {attempts[container].key for container in recorded_ids if container in attempts}
