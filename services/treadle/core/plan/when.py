"""Intervals that may recur for ever, and the most that several of them take at once."""

from math import gcd, lcm
from typing import Final

from treadle.core.values.vectors import NEVER, Vector

WINDOWS_COMPARED: Final = 64
COMPARISONS: Final = 10_000
"""Past these, a peak is overestimated rather than worked out, so the plan may refuse what fits but never overbooks."""


class When:
    """From `start_ms` up to `end_ms`, and again every `every_ms` unless that is 0."""

    __slots__ = ("end_ms", "every_ms", "start_ms")

    def __init__(self, start_ms: int, end_ms: int, every_ms: int = 0) -> None:
        self.start_ms = start_ms
        self.end_ms = end_ms
        self.every_ms = every_ms

    def length_ms(self) -> int:
        return self.end_ms - self.start_ms

    def start_from(self, time_ms: int) -> int:
        """The start of the first window that ends after `time_ms`."""
        if time_ms < self.end_ms:
            return self.start_ms
        if not self.every_ms:
            return NEVER
        return self.start_ms + ((time_ms - self.end_ms) // self.every_ms + 1) * self.every_ms

    def starts(self, from_ms: int, to_ms: int) -> range:
        """The starts of the windows that reach into a stretch of time."""
        return range(self.start_from(from_ms), to_ms, self.every_ms or NEVER)

    def meets(self, other: "When") -> bool:
        """Whether the two ever overlap."""
        if not self.every_ms:
            if not other.every_ms:
                return other.start_ms < self.end_ms and self.start_ms < other.end_ms
            return other.start_from(self.start_ms) < self.end_ms
        if not other.every_ms:
            return self.start_from(other.start_ms) < other.end_ms
        # Sooner or later their starts are apart by every multiple of the periods' common divisor, plus this offset.
        step_ms = gcd(self.every_ms, other.every_ms)
        offset_ms = (other.start_ms - self.start_ms) % step_ms
        return offset_ms < self.length_ms() or step_ms - offset_ms < other.length_ms()


class Load:
    """So much, at these times."""

    __slots__ = ("need", "when")

    def __init__(self, when: When, need: Vector) -> None:
        self.when = when
        self.need = need


def scaled(vector: Vector, times: int = 1) -> Vector:
    product = Vector()
    product.add(vector, times)
    return product


def raise_to(most: Vector, vector: Vector) -> None:
    most.cpu = max(most.cpu, vector.cpu)
    most.memory = max(most.memory, vector.memory)
    most.gpu = max(most.gpu, vector.gpu)
    if vector.other:
        for name, exact in vector.other.items():
            most.put(name, max(exact, most.get(name)))


def common_period_ms(periods_ms: list[int], most_ms: int) -> int:
    """After which all the periods repeat together; something above `most_ms` if that takes longer."""
    period_ms = 1
    for each_ms in periods_ms:
        if each_ms and period_ms <= most_ms:
            period_ms = lcm(period_ms, each_ms)
    return period_ms


def changes(loads: list[Load], from_ms: int, to_ms: int, most_windows: int) -> list[tuple[int, int, int]]:
    """In order: a time, 1 or -1 as a window opens or closes, and the load's index. Each gives only so many windows."""
    found: list[tuple[int, int, int]] = []
    for index, load in enumerate(loads):
        length_ms = load.when.length_ms()
        for start_ms in load.when.starts(from_ms, to_ms)[:most_windows]:
            found.append((max(start_ms, from_ms), 1, index))
            found.append((start_ms + length_ms, -1, index))
    found.sort()
    return found


def peak(loads: list[Load], when: When) -> Vector:
    """The most of each resource that the loads take at once within `when`. Each of them meets it."""
    if len(loads) == 1:
        return loads[0].need
    most = Vector()
    if _share_an_instant(loads):
        for load in loads:
            most.add(load.need)
        return most
    starts = _telling_starts(loads, when) if when.every_ms else [when.start_ms]
    for start_ms in starts:
        raise_to(most, _peak_between(loads, start_ms, start_ms + when.length_ms()))
    if not starts:
        once = [load for load in loads if not load.when.every_ms]
        recurring = [load for load in loads if load.when.every_ms]
        most = _peak_between(once, when.start_ms, NEVER)
        if once:
            most.add(peak(recurring, when))
        for load in [] if once else recurring:
            most.add(load.need)
    return most


def _share_an_instant(loads: list[Load]) -> bool:
    start_ms, end_ms = 0, NEVER
    for load in loads:
        if load.when.every_ms:
            return False
        start_ms, end_ms = max(start_ms, load.when.start_ms), min(end_ms, load.when.end_ms)
    return start_ms < end_ms


def _telling_starts(loads: list[Load], when: When) -> list[int]:
    """The windows of `when` in which a peak may lie: a whole cycle from each load's start; none if too many."""
    every_ms = when.every_ms
    cycle_ms = common_period_ms([every_ms] + [load.when.every_ms for load in loads], WINDOWS_COMPARED * every_ms)
    if cycle_ms > WINDOWS_COMPARED * every_ms:
        return []
    starts: set[int] = set()
    for load in loads:
        first_ms = when.start_from(load.when.start_ms)
        starts.update(range(first_ms, first_ms + cycle_ms + 1, every_ms))
        if len(starts) * len(loads) > COMPARISONS:
            return []
    return list(starts)


def _peak_between(loads: list[Load], from_ms: int, to_ms: int) -> Vector:
    taken = Vector()
    swept: list[Load] = []
    for load in loads:
        if load.when.every_ms and len(load.when.starts(from_ms, to_ms)) > WINDOWS_COMPARED:
            taken.add(load.need)
        else:
            swept.append(load)
    most = scaled(taken)
    for _, sign, index in changes(swept, from_ms, to_ms, WINDOWS_COMPARED):
        taken.add(swept[index].need, sign)
        if sign > 0:
            raise_to(most, taken)
    return most
