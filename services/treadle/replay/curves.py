"""Use, capacity and backlog over time, in bounded memory.

Each quantity is kept as its running integral, so the mean between any two marks is exact however many are dropped.
"""

from typing import Final

from treadle_schemas.terms import Amounts

MARKS: Final = 400


class Level:
    """One resource of the cluster. Areas are in units times milliseconds."""

    def __init__(self) -> None:
        self.used = 0
        self.capacity = 0
        self.used_area = 0
        self.capacity_area = 0
        self.peak = 0.0


class Mark:
    """The integrals at one time. `areas` has each resource's use and capacity."""

    def __init__(self, time_ms: int, backlog_area: int, areas: dict[str, tuple[int, int]]) -> None:
        self.time_ms = time_ms
        self.backlog_area = backlog_area
        self.areas = areas


class Curves:
    def __init__(self, start_ms: int) -> None:
        self.levels: dict[str, Level] = {}
        self.marks = [Mark(start_ms, 0, {})]
        self._now_ms = start_ms
        self._backlog_area = 0
        self._step_ms = 1

    def use(self, resources: Amounts, times: int) -> None:
        for name, amount in resources:
            self._level(name).used += amount * times

    def offer(self, resources: Amounts, times: int) -> None:
        for name, amount in resources:
            self._level(name).capacity += amount * times

    def advance(self, now_ms: int, backlog: int) -> None:
        """The present levels, and this backlog, held until `now_ms`."""
        length_ms = now_ms - self._now_ms
        if length_ms >= self._step_ms:
            self.mark()  # Or a burst would be smeared over the calm that follows it.
        for level in self.levels.values():
            level.used_area += level.used * length_ms
            level.capacity_area += level.capacity * length_ms
            if level.capacity:
                level.peak = max(level.peak, level.used / level.capacity)
        self._backlog_area += backlog * length_ms
        self._now_ms = now_ms
        if now_ms - self.marks[-1].time_ms >= self._step_ms:
            self.mark()

    def mark(self) -> None:
        """Keep the integrals of this moment."""
        if self._now_ms == self.marks[-1].time_ms:
            return
        if len(self.marks) >= 3 * MARKS:
            self._thin()
        areas = {name: (level.used_area, level.capacity_area) for name, level in self.levels.items()}
        self.marks.append(Mark(self._now_ms, self._backlog_area, areas))

    def _thin(self) -> None:
        self._step_ms = (self._now_ms - self.marks[0].time_ms) // MARKS + 1
        kept = self.marks[:1]
        for i in range(1, len(self.marks)):
            mark = self.marks[i]
            next_ms = self.marks[i + 1].time_ms if i + 1 < len(self.marks) else self._now_ms
            if max(mark.time_ms - kept[-1].time_ms, next_ms - mark.time_ms) >= self._step_ms:
                kept.append(mark)
        self.marks = kept

    def _level(self, name: str) -> Level:
        level = self.levels.get(name)
        if level is None:
            level = self.levels[name] = Level()
        return level
