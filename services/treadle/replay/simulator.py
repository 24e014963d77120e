"""The core in simulated time.

The simulator plays the part of the nodes: it releases a container when its runtime is up, and confirms its stop. At
one instant, runtimes end first, then lines are taken, and then timers fire and the scheduler places.
"""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from typing import Any, Final, Protocol

import msgspec

from treadle.core.decide import INPUTS, PLACING, TIMERS, Decision, decide
from treadle.core.state import State
from treadle.core.values.model import Container
from treadle.core.values.quantities import duration_ms
from treadle.errors import TreadleError
from treadle.replay.eventfile import Batch, batches
from treadle_schemas import facts
from treadle_schemas.config import Config
from treadle_schemas.inputs import FILE, Configure, Received, Release, Request, Reserve
from treadle_schemas.outputs import Allocated, Finished, Output, Reserved, Stopping

LAST_TURN: Final = 1 << 60


class Ending:
    """How a container ends. `turn` orders what happens within one millisecond."""

    def __init__(self, after_ms: int, exit_code: int | None = 0, turn: int = 0) -> None:
        self.after_ms = after_ms
        self.exit_code = exit_code
        self.turn = turn


AT_ONCE: Final = Ending(0, None)


class Script(Protocol):
    """Says how containers end, where no event file does."""

    def run(self, container: Container) -> Ending | None:
        """Its ending, from its start. None: it runs for ever."""

    def stop(self, container: Container) -> Ending | None:
        """The confirmation of its stop, from the time of asking. None: there is none."""


class Simulator:
    """Drives one `State`. `watch` is given the time and the decision whenever the core has decided something."""

    def __init__(
        self,
        watch: Callable[[int, Decision], None] | None = None,
        state: State | None = None,
        script: Script | None = None,
    ) -> None:
        self.state = State() if state is None else state
        self.now_ms: int = self.state.now_ms
        self._watch = watch
        self._script = script
        self._runtimes: dict[tuple[str, str], Ending] = {}
        self._moments: list[tuple[int, int]] = []
        self._endings: dict[tuple[int, int], list[tuple[str, str, Ending]]] = {}
        self._next_ending: dict[str, Ending] = {}
        self._turn = LAST_TURN
        self._settled = True
        self._lines = 0
        # A reservation with `every` has timers for ever. See `_only_recurs`.
        self._period_ms = 0
        self._longest_ms = 0
        self._progress_ms = 0
        for container in self.state.containers:
            self._plan_end(container)

    def send(self, *events: dict[str, Any]) -> None:
        """Take lines of an event file. Nothing is placed before `settle` or `advance`."""
        lines = [(self._lines + 1 + i, msgspec.json.encode(event)) for i, event in enumerate(events)]
        self._lines += len(lines)
        for batch in batches(lines, self.now_ms):
            self.take(batch)

    def configure(self, config: Config) -> None:
        """Replace the configuration, now."""
        for fact in self._decide([Received(FILE, 0, 0, Configure(config=config))], INPUTS).facts:
            if isinstance(fact, facts.Rejected):
                raise TreadleError(f"the configuration was rejected: {fact.message}")

    def take(self, batch: Batch) -> None:
        """Go to the batch's time, and take its inputs."""
        self.advance(batch.at_ms)
        self._progress_ms = max(self._progress_ms, self.now_ms)
        self._decide(batch.inputs, INPUTS, batch.runtimes)
        self._end_due()

    def settle(self) -> None:
        """Fire timers and place, until nothing more happens at this instant."""
        while not self._settled or self._timer_is_due():
            if self._timer_is_due():
                self._decide([], TIMERS)
                self._end_due()
            self._decide([], PLACING)
            self._end_due()

    def advance(self, to_ms: int, turn: int = LAST_TURN) -> None:
        """Run every instant before `to_ms`, go there, and end the containers whose time is up."""
        if to_ms > self.now_ms:
            self.settle()
            while (next_ms := self.next_ms()) is not None and next_ms < to_ms:
                self.jump(next_ms)
                self.settle()
        self.jump(max(to_ms, self.now_ms), turn)

    def jump(self, to_ms: int, turn: int = LAST_TURN) -> None:
        """Go to `to_ms` as a scheduler that was away until then, and end the containers whose time is up."""
        self.now_ms = to_ms
        self._turn = turn
        self._end_due()

    def step(self, inputs: list[Received], upto: int = INPUTS) -> None:
        """Call the core once, as a recorded scheduler did, whatever is left to do after that."""
        if inputs or upto != INPUTS:
            self._decide(inputs, upto)

    def run(self, lines: Iterable[Batch] = (), until_ms: int | None = None) -> None:
        """Take the batches, and go on until nothing more can happen, or through the instant `until_ms`."""
        for batch in lines:
            if until_ms is not None and batch.at_ms > until_ms:
                break
            self.take(batch)
        if until_ms is not None:
            self.advance(until_ms)
        self.settle()
        while until_ms is None and self.proceed():
            pass

    def proceed(self) -> bool:
        """Run the next instant at which something is due, if there is one."""
        next_ms = self.next_ms()
        if next_ms is None or self._only_recurs(next_ms):
            return False
        self.jump(next_ms)
        self.settle()
        return True

    def next_ms(self) -> int | None:
        """When the next runtime ends or the next timer fires."""
        deadline = self.state.next_deadline()
        if self._moments and (deadline is None or self._moments[0][0] < deadline):
            deadline = self._moments[0][0]
        return None if deadline is None else max(deadline, self.now_ms)

    def has_endings(self) -> bool:
        """Does any container run whose end is known?"""
        return any(container in self.state.containers for container in self._next_ending)

    def _only_recurs(self, next_ms: int) -> bool:
        """Have two periods of a recurring reservation passed beyond all that could still come to an end?"""
        return self._period_ms > 0 and next_ms > self._progress_ms + self._longest_ms + 2 * self._period_ms

    def _timer_is_due(self) -> bool:
        deadline = self.state.next_deadline()
        return deadline is not None and deadline <= self.now_ms

    def _end_due(self) -> None:
        while self._moments and self._moments[0] <= (self.now_ms, self._turn):
            releases: list[Received] = []
            for app, container, ending in self._endings.pop(heappop(self._moments)):
                if self._next_ending.get(container) is ending:
                    del self._next_ending[container]
                    if container in self.state.containers:
                        release = Release(app=app, container=container, exit_code=ending.exit_code)
                        releases.append(Received(FILE, 0, 0, release))
                        if ending is not AT_ONCE:
                            self._progress_ms = max(self._progress_ms, self.now_ms)
            if releases:
                self._decide(releases, INPUTS)

    def _decide(self, inputs: list[Received], upto: int, runtimes: dict[int, int] | None = None) -> Decision:
        decision = decide(self.state, inputs, self.now_ms, upto)
        self._settled = upto == PLACING and not decision.more
        if not decision.facts:
            return decision
        if runtimes:
            self._note_runtimes(inputs, runtimes, decision)
        outputs: list[Any] = decision.outputs  # compiled, a union would be checked type by type for each output
        for output in outputs:
            kind = type(output)
            if kind is Allocated:
                if self._runtimes or self._script is not None:
                    self._plan_end(output.container)
            elif kind is Stopping:
                self._plan_end(output.container)
            elif kind is Finished:
                self._runtimes.pop((output.app, output.request), None)
            elif kind is Reserved:
                self._note_recurrence(inputs, output)
        if self._watch is not None:
            self._watch(self.now_ms, decision)
        return decision

    def _plan_end(self, container_id: str) -> None:
        """Plan the release of a container that has just started or been told to stop, in place of an earlier plan."""
        container = self.state.containers.get(container_id)
        if container is None:
            return
        app = container.request.app.name
        ending: Ending | None
        if container.stop_reason is not None:
            since_ms = container.stopped_ms
            ending = AT_ONCE if self._script is None else self._script.stop(container)
        else:
            since_ms = container.start_ms
            ending = (
                self._runtimes.get((app, container.request.id)) if self._script is None else self._script.run(container)
            )
        if ending is None:
            self._next_ending.pop(container_id, None)
            return
        self._longest_ms = max(self._longest_ms, ending.after_ms)
        moment = (since_ms + ending.after_ms, ending.turn)
        due = self._endings.get(moment)
        if due is None:
            due = self._endings[moment] = []
            heappush(self._moments, moment)
        due.append((app, container_id, ending))
        self._next_ending[container_id] = ending

    def _note_runtimes(self, inputs: list[Received], runtimes: dict[int, int], decision: Decision) -> None:
        """Only the line that was accepted sets a request's runtime: a repeat or a conflict does not."""
        for position, runtime_ms in runtimes.items():
            request = inputs[position].message
            for fact in decision.facts[decision.marks[position] : decision.marks[position + 1]]:
                if type(fact) is facts.Accepted and isinstance(request, Request):
                    self._runtimes[request.app, request.id] = Ending(runtime_ms)

    def _note_recurrence(self, inputs: list[Received], reserved: Reserved) -> None:
        for stage in reserved.stages:
            self._progress_ms = max(self._progress_ms, round(stage.end * 1000))
        for received in inputs:
            line = received.message
            if isinstance(line, Reserve) and line.every and (line.app, line.id) == (reserved.app, reserved.reservation):
                self._period_ms = max(self._period_ms, duration_ms(line.every, "every"))


def simulate(events: Iterable[dict[str, Any]], until_ms: int | None = None) -> list[Output]:
    """Every output for these lines of an event file."""
    outputs: list[Output] = []
    lines = ((number, msgspec.json.encode(event)) for number, event in enumerate(events, 1))
    Simulator(lambda _, decision: outputs.extend(decision.outputs)).run(batches(lines), until_ms)
    return outputs
