"""What a journal says happened: its tally, how long each container ran, and when the scheduler was late."""

from collections.abc import Callable

from treadle.bus import Bus
from treadle.core.apply import fold
from treadle.core.decide import PLACING
from treadle.core.state import State
from treadle.core.values.expr import Expr
from treadle.journal import Entry
from treadle.replay.durations import Durations
from treadle.replay.tally import Tally
from treadle.replay.window import Window
from treadle_schemas import facts
from treadle_schemas.outputs import Output

FOLLOW_UP_MS = 5000


def _due_ms(state: State, unfinished: bool, next_entry_ms: int) -> int | None:
    """When the scheduler next had work. After an unfinished call that is at once, if an entry followed soon: a call
    that finds nothing left to do leaves none, and the calm after it was no delay."""
    return state.now_ms if unfinished and next_entry_ms - state.now_ms <= FOLLOW_UP_MS else state.next_deadline()


class Recording:
    """With `for_what_if`, it also keeps what a re-run needs, and finds the nodes that match `without`."""

    def __init__(self, window: Window, for_what_if: bool = False, without: Expr | None = None) -> None:
        self.window = window
        self.tally = Tally()
        self.before = 0
        self.last = 0
        """The sequence numbers of the entry before the window, and of its last."""
        self.durations = Durations()
        self.late_since_ms: dict[int, int] = {}
        """By entry: since when work had been due that the scheduler did only then."""
        self.matching_nodes: set[str] = set()
        self._for_what_if = for_what_if
        self.without = without

    async def read(self, bus: Bus, watch: Callable[[Entry, list[Output]], None]) -> None:
        async with await self.window.open(bus) as follower:
            state = follower.state
            self.before = self.last = follower.bookmark.sequence
            if self.before:
                self.tally = Tally(self.window.from_ms or state.now_ms)
                self.tally.adopt(state)
                self.durations.adopt(state)
            unfinished = False
            async for entry in self.window.entries(follower):
                if not self.last:
                    self.tally = Tally(entry.time_ms)
                due_ms = _due_ms(state, unfinished, entry.time_ms)
                unfinished = entry.more or entry.upto != PLACING
                if self.without is not None:
                    self._match(state, {fact.node for fact in entry.facts if type(fact) is facts.Forgotten})
                outputs: list[Output] = []
                fold(state, entry.time_ms, entry.facts, outputs)
                self.tally.add(entry.time_ms, entry.facts)
                self.last = entry.sequence
                if self._for_what_if:
                    self.durations.record(state, entry)
                    if due_ms is not None and due_ms < entry.time_ms:
                        self.late_since_ms[entry.sequence] = due_ms
                watch(entry, outputs)
            self._match(state, set(state.nodes.by_name))
            if (due_ms := _due_ms(state, unfinished, self.window.to_ms or 0)) is not None:
                self.late_since_ms[self.last + 1] = due_ms

    def _match(self, state: State, names: set[str]) -> None:
        """A node is judged by its last labels: those at the window's end, or when it was forgotten."""
        if self.without is not None and names:
            self.matching_nodes |= names & {node.name for node in state.nodes.each(state.nodes.matching(self.without))}
