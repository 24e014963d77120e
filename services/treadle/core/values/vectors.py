"""Amounts of resources, and the room on one node. GPUs are counted by device, as a fraction must fit on one."""

from functools import lru_cache
from typing import Final

from treadle.core.values.quantities import MILLI, outward
from treadle_schemas.terms import Amounts

NEVER: Final = 1 << 61
"""Later than any time, and more than any amount."""


class Vector:
    """An amount of each resource. The three that nearly all work uses have fields of their own."""

    __slots__ = ("cpu", "gpu", "memory", "other")

    def __init__(self, amounts: Amounts = ()) -> None:
        self.cpu = 0
        self.memory = 0
        self.gpu = 0
        self.other: dict[str, int] = {}
        for name, exact in amounts:
            self.put(name, exact)

    def get(self, name: str) -> int:
        if name == "cpu":
            return self.cpu
        if name == "memory":
            return self.memory
        return self.gpu if name == "gpu" else self.other.get(name, 0)

    def put(self, name: str, exact: int) -> None:
        if name == "cpu":
            self.cpu = exact
        elif name == "memory":
            self.memory = exact
        elif name == "gpu":
            self.gpu = exact
        elif exact:
            self.other[name] = exact
        else:
            self.other.pop(name, None)

    def add(self, vector: "Vector", times: int = 1) -> None:
        self.cpu += vector.cpu * times
        self.memory += vector.memory * times
        self.gpu += vector.gpu * times
        if vector.other:
            for name, exact in vector.other.items():
                self.put(name, self.other.get(name, 0) + exact * times)

    def amounts(self) -> Amounts:
        named = [("cpu", self.cpu), ("gpu", self.gpu), ("memory", self.memory), *self.other.items()]
        return tuple(sorted([pair for pair in named if pair[1]]))

    def holds(self, vector: "Vector", times: int) -> bool:
        """Whether there is so much CPU, memory and GPU in all."""
        return (
            self.cpu >= vector.cpu * times and self.memory >= vector.memory * times and self.gpu >= vector.gpu * times
        )

    def share_of(self, whole: "Vector") -> float:
        """The dominant share: the largest part of any one resource."""
        share = self.cpu / whole.cpu if whole.cpu else 0.0
        if self.memory and whole.memory:
            share = max(share, self.memory / whole.memory)
        if self.gpu and whole.gpu:
            share = max(share, self.gpu / whole.gpu)
        if self.other:
            for name, exact in self.other.items():
                share = max(share, exact / whole.other.get(name, NEVER))
        return share


class Shape(Vector):
    """What one container needs. It never changes."""

    __slots__ = ("key", "needs", "outward")

    def __init__(self, amounts: Amounts) -> None:
        super().__init__(amounts)
        self.needs = amounts
        self.key = repr(amounts)  # unlike a tuple, a string remembers its hash
        self.outward = {name: outward(name, exact) for name, exact in amounts}


@lru_cache(maxsize=1024)
def shape_of(amounts: Amounts) -> Shape:
    return Shape(amounts)


class Room(Vector):
    """What is free on a node. It is negative where the node shrank under its containers."""

    __slots__ = ("devices",)

    def __init__(self, amounts: Amounts = ()) -> None:
        super().__init__(amounts)
        self.devices: list[int] = [MILLI] * (self.gpu // MILLI)

    def copy(self) -> "Room":
        room = Room()
        room.add(self)
        room.devices = self.devices.copy()
        return room

    def usable(self, name: str) -> int:
        """The most of a resource that one container could get."""
        if name != "gpu" or not self.devices:
            return self.get(name)
        return min(self.gpu, self.devices.count(MILLI) * MILLI or max(self.devices))

    def slots(self, shape: Shape, most: int) -> int:
        """How many containers of the shape fit, up to `most`."""
        if self.cpu < shape.cpu or self.memory < shape.memory or self.gpu < shape.gpu:
            return 0
        if most > 1:
            if shape.cpu:
                most = min(most, self.cpu // shape.cpu)
            if shape.memory:
                most = min(most, self.memory // shape.memory)
        if shape.gpu:
            most = min(most, self.gpu // shape.gpu, self._device_slots(shape.gpu))
        if self.other and min(self.other.values()) < 0:
            return 0
        if shape.other:
            for name, exact in shape.other.items():
                most = min(most, self.other.get(name, 0) // exact)
        return most

    def _device_slots(self, gpu: int) -> int:
        if gpu >= MILLI:
            return self.devices.count(MILLI) // (gpu // MILLI)
        slots = 0
        for free in self.devices:
            if free >= gpu:
                slots += free // gpu
        return slots

    def take(self, shape: Shape, devices: tuple[int, ...] | None, times: int = 1) -> None:
        """Takes a container's room; with `times=-1`, gives it back."""
        self.add(shape, -times)
        if devices is not None:
            for i in devices:
                while i >= len(self.devices):
                    self.devices.append(0)
                self.devices[i] -= min(shape.gpu, MILLI) * times

    def set_aside(self, shape: Shape, count: int, now: "Room") -> None:
        """Takes room for future containers whether or not they fit yet, sparing the devices that are free `now`."""
        self.add(shape, -count)
        part = min(shape.gpu, MILLI)
        for _ in range(count * max(1, shape.gpu // MILLI) if part and self.devices else 0):
            ranked = [(free < part, abs(free - part), now.devices[i], i) for i, free in enumerate(self.devices)]
            self.devices[min(ranked)[3]] -= part

    def within(self, limit: "Room") -> "Room":
        """This room, but no more of anything than `limit` has; a debt in `limit` counts as nothing."""
        room = Room()
        room.cpu = min(self.cpu, max(0, limit.cpu))
        room.memory = min(self.memory, max(0, limit.memory))
        room.gpu = min(self.gpu, max(0, limit.gpu))
        for name, exact in self.other.items():
            room.put(name, min(exact, max(0, limit.other.get(name, 0))))
        if self.devices:
            room.devices = [min(free, max(0, limit.devices[i])) for i, free in enumerate(self.devices)]
        return room

    def lacks(self, shape: Shape) -> float:
        """How far the shape is from fitting: the missing part of each resource that it needs, summed."""
        missing = 0.0
        for name, exact in shape.needs:
            have = self.get(name)
            if name == "gpu":
                have = min(have, sum(sorted(self.devices)[-max(1, exact // MILLI) :]))
            if have < exact:
                missing += (exact - have) / exact
        return missing
