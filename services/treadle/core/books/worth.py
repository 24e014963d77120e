"""How much of a node's free GPU the coming requests will be able to use, if they are like the recent ones.

Three things lower it: a rest of a device that no fraction fills, too little CPU or memory beside the devices, and too
few whole devices for the requests that need several. All is in integers, so that every machine decides the same.
"""

from typing import Final

from treadle.core.books.mix_records import Sample
from treadle.core.values.quantities import MILLI
from treadle.core.values.vectors import NEVER

STEP: Final = 5
"""A device's free part is told apart in steps of so many thousandths."""
STEPS: Final = MILLI // STEP
RARE: Final = 50
"""A rest that only one request in so many fits is half as likely to be filled."""
STRANDED_PERCENT: Final = 70
"""What a device loses when there is no CPU or memory to go with it; not all, as some may come free."""
TOGETHER_PERCENT: Final = 30
"""What a device gains, for the requests that need several, by being one of enough."""
UNSEEN_PERCENT: Final = 1
"""So much of the demand is taken to be for 2, for 4 and for 8 devices, even before any such request is seen."""

_ONE: Final = 1 << 16
_POINTS: Final = 64
_POINTS_TO_MEAN: Final = 16


class _Appetite:
    """How much of one resource the requests need beside a GPU."""

    def __init__(self, needs: list[tuple[int, int]]) -> None:
        """Each of `needs` is an amount, and the GPU that goes with it."""
        gpus = max(1, sum([gpu for _, gpu in needs]))
        self.mean = sum([amount for amount, _ in needs]) * MILLI // gpus
        by_point: dict[int, int] = {}
        for amount, gpu in needs:
            point = min(4 * _POINTS, (amount * MILLI * _POINTS_TO_MEAN // max(1, self.mean) + gpu // 2) // gpu)
            by_point[point] = by_point.get(point, 0) + gpu
        self._curve = [
            sum([gpu * _ONE if point <= at else gpu * _ONE * at // point for point, gpu in by_point.items()]) // gpus
            for at in range(_POINTS + 1)
        ]

    def served(self, amount: int, gpu: int) -> int:
        """The part of so much GPU, out of `_ONE`, that requests could use with this amount beside it."""
        if not self.mean:
            return _ONE
        position = max(0, amount) * MILLI // self.mean * (_POINTS_TO_MEAN * 256) // gpu
        point = position >> 8
        if point >= _POINTS:
            return self._curve[_POINTS]
        return self._curve[point] + ((self._curve[point + 1] - self._curve[point]) * (position & 255) >> 8)


def _fillable(samples: list[Sample]) -> list[int]:
    """For each step of a device's free part: how much of it is filled in the end, as requests come at random."""
    sizes: dict[int, int] = {}
    for _, _, gpu, weight in samples:
        size = max(1, min(gpu, MILLI) // STEP)
        sizes[size] = sizes.get(size, 0) + weight * max(1, gpu // MILLI) * RARE
    never = max(1, sum(sizes.values()) // RARE)
    filled: list[int] = []
    for free in range(STEPS + 1):
        expected, chances = 0, never
        for size, chance in sizes.items():
            if size <= free:
                expected += chance * (size * STEP + filled[free - size])
                chances += chance
        filled.append(expected // chances)
    filled[STEPS] = MILLI  # whatever has been asked so far, a whole device suits the next request too
    return filled


class Worth:
    def __init__(self, samples: list[Sample]) -> None:
        self.cpu = _Appetite([(cpu * weight, gpu * weight) for cpu, _, gpu, weight in samples])
        self.memory = _Appetite([(memory * weight, gpu * weight) for _, memory, gpu, weight in samples])
        self._fillable = _fillable(samples)
        self._asked = max(MILLI, sum([gpu * weight for _, _, gpu, weight in samples]))
        self._several = dict.fromkeys((2, 4, 8), self._asked * UNSEEN_PERCENT // 100)
        for _, _, gpu, weight in samples:
            if gpu > MILLI:
                self._several[gpu // MILLI] = self._several.get(gpu // MILLI, 0) + gpu * weight
        self._together: dict[int, int] = {}
        self._orders: dict[int, list[int]] = {}

    def of_device(self, free: int) -> int:
        return self._fillable[free // STEP] if free > 0 else 0

    def device_loss(self, free: int, part: int) -> int:
        return self.of_device(free) - self.of_device(free - part)

    def best_device(self, devices: list[int], part: int) -> int:
        """The device that loses least by a fraction which fits on at least one; of equals, the fullest."""
        best, least = 0, NEVER
        for device in range(len(devices)):
            free = devices[device]
            if free >= part:
                loss = self.device_loss(free, part) * (MILLI + 1) + free
                if loss < least:
                    best, least = device, loss
        return best

    def best_steps(self, part: int) -> list[int]:
        """The steps of a device's free part that may hold the fraction, in the order of `best_device`."""
        size = part // STEP
        if size not in self._orders:
            losses = [(self.device_loss(free * STEP, size * STEP), free) for free in range(size, STEPS + 1)]
            self._orders[size] = [free for _, free in sorted(losses)]
        return self._orders[size]

    def of_node(self, cpu: int, memory: int, devices_worth: int, whole: int) -> int:
        """From its free CPU and memory, the sum of `of_device`, and the number of its devices that are all free."""
        if devices_worth <= 0:
            return 0
        served = min(self.cpu.served(cpu, devices_worth), self.memory.served(memory, devices_worth))
        alone = devices_worth * ((100 - STRANDED_PERCENT) * _ONE + STRANDED_PERCENT * served)
        return alone + TOGETHER_PERCENT * served * self._usable_together(whole)

    def _usable_together(self, whole: int) -> int:
        if whole not in self._together:
            usable = sum([(whole - whole % size) * asked for size, asked in self._several.items()])
            self._together[whole] = usable * MILLI // self._asked
        return self._together[whole]
