"""One node at one instant: which containers fit beside the claims on it, and what room is left.

As in the claims, GPUs count in whole devices: a device costs its holder once, however many fractions share it.
"""

from treadle.core.plan.claims import NOTHING, Booking, Claim, Maintenance, slots
from treadle.core.plan.when import scaled
from treadle.core.values.model import Container, Node
from treadle.core.values.quantities import MILLI
from treadle.core.values.vectors import NEVER, Room, Shape, Vector


def _cost(container: Container, devices: dict[int, int]) -> Vector:
    """What the container takes from a holder of these devices."""
    shape = container.request.kind.shape
    if container.gpus is None:
        return shape
    cost = scaled(shape)
    cost.gpu = MILLI * len([device for device in container.gpus if device not in devices])
    return cost


def _hold(container: Container, devices: dict[int, int]) -> None:
    for device in container.gpus or ():
        devices[device] = devices.get(device, 0) + min(MILLI, container.request.kind.shape.gpu)


def _fits(cost: Vector, room: Vector) -> bool:
    if 0 < cost.cpu > room.cpu or 0 < cost.memory > room.memory or 0 < cost.gpu > room.gpu:
        return False
    return all(exact <= room.get(name) for name, exact in cost.other.items())


def _worth(container: Container) -> tuple[bool, int, bool, bool, int, int]:
    """The lowest is kept first. Grace leads, so that a newcomer never displaces one whose time to stop has passed."""
    kind = container.request.kind
    stopping, task = container.stop_reason is not None, kind.spec.role != "driver"
    return stopping, -kind.spec.grace_ms, task, not kind.gang, -kind.priority, container.seq


def keep_devices(room: Room, shared: dict[int, int], more: int) -> None:
    """Leaves the room only the `shared` devices, and the `more` others that have the most free."""
    others = sorted([(-free, device) for device, free in enumerate(room.devices) if device not in shared])
    for _, device in others[max(0, more) :]:
        room.devices[device] = 0


def no_room(like: Room) -> Room:
    room = Room()
    room.devices = [0] * len(like.devices)
    return room


def spoken_for(node: Node, room: Room, gone: set[Container]) -> Vector:
    """What is missing from `room` although no container has it. Holds must find that outside the claims too."""
    free = node.free.copy()
    for container in gone:
        free.take(container.request.kind.shape, container.gpus, -1)
    missing = scaled(free)
    missing.add(room, -1)
    missing.gpu = MILLI * (free.devices.count(MILLI) - room.devices.count(MILLI))
    return missing


class Use:
    """What the containers that draw on an open stage take of its claim on a node."""

    def __init__(self, claim: Claim, containers: list[Container]) -> None:
        self.claim = claim
        self.left = scaled(claim.need)
        self.devices: dict[int, int] = {}
        self.excess: dict[Container, Vector] = {}
        """For each of its containers, what the claim does not cover."""
        self.promised: list[Container] = []
        """Those that are what was promised: they lie within the claim, or at least within its count."""
        key, start_ms = claim.booking.key, claim.when.start_ms
        for container in containers:
            if container.request.kind.draws_on == key and container.start_ms >= start_ms:
                self._count(container)

    def _count(self, container: Container) -> None:
        excess = self.excess[container] = scaled(_cost(container, self.devices))
        shares, within = False, True
        for name, _ in container.request.kind.shape.needs:
            if self.claim.need.get(name):
                covered = min(excess.get(name), self.left.get(name))
                self.left.put(name, self.left.get(name) - covered)
                excess.put(name, excess.get(name) - covered)
                shares, within = True, within and not excess.get(name)
        _hold(container, self.devices)
        if shares and (within or len(self.promised) < self.claim.count):
            self.promised.append(container)

    def slots(self, shape: Shape) -> int:
        """How many more containers of the shape it covers, in the resources that it has."""
        most = NEVER
        for name, exact in shape.needs:
            if self.claim.need.get(name):
                count = self.left.get(name) // exact
                if name == "gpu" and exact < MILLI:
                    count = slots(self.left, NOTHING, Shape(((name, exact),)), NEVER)
                    count += sum([(MILLI - taken) // exact for taken in self.devices.values()])
                most = min(most, count)
        return 0 if most == NEVER else most


class Seating:
    """Of the claims, those count that are in force at `at_ms`. Call `lend` first, and then `unseated` or `limit`."""

    def __init__(self, node: Node, claims: list[Claim], at_ms: int, containers: list[Container]) -> None:
        self.containers = containers
        self.room = scaled(node.total)
        """What is promised to nobody."""
        self.closed = False
        self.uses: dict[Booking, Use] = {}
        """Of the stages that are open now, and still are then."""
        self._devices: dict[int, int] = {}
        self._excess: dict[Container, Vector] = {}
        for claim in claims:
            start_ms = claim.when.start_from(at_ms)
            if start_ms > at_ms:
                continue
            booking = claim.booking
            self.closed |= isinstance(booking, Maintenance)
            self.room.add(claim.need, -1)
            if booking.is_open() and start_ms == claim.when.start_ms:
                use = self.uses[booking] = Use(claim, containers)
                self._excess.update(use.excess)

    def lend(self, booking: Booking) -> None:
        """Lets others have what a stage in `uses` does not use."""
        self.room.add(self.uses[booking].left)

    def unseated(self) -> list[Container]:
        """The containers that must go. Each of them would break a promise if it alone stayed."""
        if self.closed:
            return self.containers
        found = []
        for container, excess in self._excess.items():
            if _fits(excess, self.room):
                self.room.add(excess, -1)
            else:
                found.append(container)
        for container in sorted([each for each in self.containers if each not in self._excess], key=_worth):
            if _fits(_cost(container, self._devices), self.room):
                self._seat(container)
            else:
                found.append(container)
        return found

    def _seat(self, container: Container) -> None:
        self.room.add(_cost(container, self._devices), -1)
        _hold(container, self._devices)

    def limit(self, room: Room) -> Room:
        """The part of some free room that one more container could take, with all the others staying."""
        most = no_room(room)
        if not self.closed:
            for container in self.containers:
                if container in self._excess:
                    self.room.add(self._excess[container], -1)
                else:
                    self._seat(container)
            most.add(self.room)
            most.gpu, most.devices = room.gpu, room.devices.copy()
            keep_devices(most, self._devices if self.room.gpu >= 0 else {}, self.room.gpu // MILLI)
        return room.within(most)
