"""How long each recorded container ran, and from that how it ends in a what-if.

An attempt that ended by itself has a known runtime. One that was stopped or lost only shows that it needed longer.
"""

from collections import defaultdict
from statistics import median_low

from treadle.core.state import State
from treadle.core.values.model import Container
from treadle.replay.simulator import AT_ONCE, Ending
from treadle_schemas.facts import Ended, Placed, Stopping
from treadle_schemas.journal import Entry

Key = tuple[str, str, int, int]
"""App, request, the time of its acceptance, and index. The time tells apart requests that used one id in turn."""


def key_of(container: Container) -> Key:
    request = container.request
    return request.app.name, request.id, request.accepted_ms, container.spot.index


def turn_of(sequence: int, facts: int) -> int:
    """The place in the journal after so many facts of an entry."""
    return sequence << 24 | facts


class Attempt:
    __slots__ = ("end_ms", "exit_code", "key", "number", "queue", "start_ms", "stop_ms", "turn")

    def __init__(self, container: Container) -> None:
        self.key = key_of(container)
        self.number: int = container.spot.attempt
        self.queue = container.request.kind.queue.path
        self.start_ms = container.start_ms
        self.stop_ms: int | None = None if container.stop_reason is None else container.stopped_ms
        """When it was told to stop, or was lost."""
        self.end_ms: int | None = None
        self.exit_code: int | None = None
        self.turn = 0
        """Where the journal ended it. If it ends at that time again, it does so among the same inputs."""

    def runtime_ms(self) -> int | None:
        """None unless it ended by itself."""
        return self.end_ms - self.start_ms if self.end_ms is not None and self.stop_ms is None else None


class Durations:
    """First it is given the recorded entries. Then it is the simulator's `Script`."""

    def __init__(self) -> None:
        self.by_id: dict[str, Attempt] = {}
        self.assumed: set[Key] = set()
        """The containers that ran in the what-if, and whose runtime the journal does not give."""
        self._attempts: dict[Key, list[Attempt]] = {}
        self._first_asked_ms: dict[str, int] = {}
        self._typical_ms: dict[object, int] | None = None

    def adopt(self, state: State) -> None:
        for container in state.containers.values():
            self._add(container)

    def record(self, state: State, entry: Entry) -> None:
        """One entry, with the state after it."""
        for position, fact in enumerate(entry.facts):
            if isinstance(fact, Placed):
                for container in filter(None, (state.containers.get(spot.container) for spot in fact.spots)):
                    self._add(container)
            elif isinstance(fact, (Stopping, Ended)) and (attempt := self.by_id.get(fact.container)):
                if attempt.stop_ms is None and fact.reason not in ("finished", "failed"):
                    attempt.stop_ms = entry.time_ms
                if isinstance(fact, Ended):
                    attempt.end_ms, attempt.exit_code = entry.time_ms, fact.exit_code
                    attempt.turn = turn_of(entry.sequence, position + 1)

    def run(self, container: Container) -> Ending | None:
        key, number = key_of(container), container.spot.attempt
        attempts = self._attempts.get(key, [])
        ahead = [attempt for attempt in attempts if attempt.number >= number] or attempts[-1:]
        if not ahead:
            self.assumed.add(key)
            typical_ms = self._typical(key, container.request.kind.queue.path)
            return None if typical_ms is None else Ending(typical_ms)
        at_least_ms = 0
        for attempt in ahead:
            if (runtime_ms := attempt.runtime_ms()) is not None:
                turn = attempt.turn if attempt.start_ms == container.start_ms else 0
                return Ending(max(runtime_ms, at_least_ms), attempt.exit_code, turn)
            if attempt.stop_ms is None:
                break
            at_least_ms = max(at_least_ms, attempt.stop_ms - attempt.start_ms + 1)
        self.assumed.add(key)
        return None if ahead[-1].end_ms is None else Ending(at_least_ms)

    def stop(self, container: Container) -> Ending | None:
        """A stop takes as long as this container's did. One that was still open in the record runs out its grace."""
        # A stop is asked for again when its deadline is brought forward.
        first_ms = self._first_asked_ms.setdefault(container.id, container.stopped_ms)
        for attempt in self._attempts.get(key_of(container), ()):
            if attempt.stop_ms is not None and attempt.number == container.spot.attempt:
                if attempt.end_ms is None:
                    return None
                turn = attempt.turn if attempt.stop_ms == first_ms else 0
                return Ending(
                    max(0, first_ms + attempt.end_ms - attempt.stop_ms - container.stopped_ms), attempt.exit_code, turn
                )
        return AT_ONCE

    def _add(self, container: Container) -> None:
        attempt = self.by_id[container.id] = Attempt(container)
        self._attempts.setdefault(attempt.key, []).append(attempt)

    def _typical(self, key: Key, queue: str) -> int | None:
        """The median runtime in the same request, else app, else queue, else cluster."""
        if self._typical_ms is None:
            known: dict[object, list[int]] = defaultdict(list)
            for attempt in self.by_id.values():
                if (runtime_ms := attempt.runtime_ms()) is not None:
                    for group in (attempt.key[:3], attempt.key[:1], attempt.queue, None):
                        known[group].append(runtime_ms)
            self._typical_ms = {group: median_low(runtimes) for group, runtimes in known.items()}
        return next((self._typical_ms[g] for g in (key[:3], key[:1], queue, None) if g in self._typical_ms), None)
