"""The book of timers. A timer's rank is its time, then its kind, then a number that is unique within the kind."""

from typing import Final

from treadle.core.values.model import Container, Node, Request
from treadle.core.values.ranked import Ranked
from treadle.core.values.vectors import NEVER

FORCE: Final = 0
DRAIN: Final = 1
RELAX: Final = 2
PROMOTE: Final = 3

_NUMBER_BITS: Final = 56
_TIME_SHIFT: Final = _NUMBER_BITS + 2


def _rank(due_ms: int, kind: int, number: int) -> int:
    return (due_ms << _TIME_SHIFT) | (kind << _NUMBER_BITS) | number


class Timers:
    def __init__(self) -> None:
        self.endings: Ranked[Container] = Ranked()
        """The running containers that have a `max_runtime`, soonest first."""
        self.others: Ranked[Container | Node | Request] = Ranked()

    def move(self, kind: int, number: int, owner: Container | Node | Request, old_ms: int, new_ms: int) -> int:
        """Sets, moves or clears (`NEVER`) a timer, and returns its new time."""
        if old_ms != NEVER:
            self.others.discard(_rank(old_ms, kind, number))
        if new_ms != NEVER:
            self.others.add(_rank(new_ms, kind, number), owner)
        return new_ms

    def watch(self, container: Container) -> None:
        if container.end_ms != NEVER:
            self.endings.add(_rank(container.end_ms, 0, container.seq), container)

    def unwatch(self, container: Container) -> None:
        if container.end_ms != NEVER:
            self.endings.discard(_rank(container.end_ms, 0, container.seq))

    def any_set(self) -> bool:
        return bool(self.endings.items or self.others.items)

    def next_ending_ms(self) -> int:
        first = self.endings.first()
        return NEVER if first is None else first.end_ms

    def next_other_ms(self) -> int:
        return self.others.first_rank() >> _TIME_SHIFT if self.others.items else NEVER

    def next_other_kind(self) -> int:
        return self.others.first_rank() >> _NUMBER_BITS & 3
