"""Who has been promised which part of which node, and when.

A booking is a stretch of time with a claim on each of its nodes. Claims count GPUs in whole devices, so that a promise
never depends on how fractions of others happen to lie.
"""

from bisect import bisect_left, insort
from typing import Final

from treadle.core.plan.when import Load, When, peak, scaled
from treadle.core.values.model import Kind, Node, Queue
from treadle.core.values.quantities import MILLI
from treadle.core.values.vectors import NEVER, Shape, Vector
from treadle_schemas.plan import Promise, StageSpec
from treadle_schemas.terms import Spec
from treadle_schemas.values import Places

AHEAD: Final = 0
OPEN: Final = 1
LENT: Final = 2
"""Open, and unused room goes to other work."""
EMPTY: Final = 3
"""A maintenance window is open, and `drained` has been sent."""
OVER: Final = 4

ORDER_BITS: Final = 160
SHAPES_REMEMBERED: Final = 8
NOTHING: Final = Vector()


def need_of(shape: Shape, count: int) -> Vector:
    need = scaled(shape, count)
    if 0 < shape.gpu < MILLI:
        need.gpu = -(-count // (MILLI // shape.gpu)) * MILLI
    return need


def slots(total: Vector, taken: Vector, shape: Shape, most: int) -> int:
    """How many containers of the shape could be promised beside what is taken, up to `most`."""
    for name, exact in shape.needs:
        left = total.get(name) - taken.get(name)
        most = min(most, left // MILLI * (MILLI // exact) if name == "gpu" and exact < MILLI else left // exact)
    return max(0, most)


class Reservation:
    def __init__(self, app: str, id: str, promise: Promise, queue: Queue, number: int, made_ms: int) -> None:
        self.app = app
        self.id = id
        self.promise = promise
        self.queue = queue
        self.number = number
        """Rises with each reservation."""
        self.made_ms = made_ms
        self.lingers = False
        """Whether it keeps claims on nodes that it may no longer use, because its containers run there."""
        self.stages = [Stage(self, index, spec) for index, spec in enumerate(promise.stages)]
        self.bookings: dict[int, StageBooking] = {}

    def title(self) -> str:
        return f"reservation {self.app}/{self.id}"

    def booked(self) -> "list[StageBooking]":
        return [self.bookings[index] for index in sorted(self.bookings)]


class Stage:
    def __init__(self, reservation: Reservation, index: int, spec: StageSpec) -> None:
        app, id, queue = reservation.app, reservation.id, reservation.queue
        self.app = app
        self.index = index
        self.count: int = spec.count
        self.duration_ms: int = spec.duration_ms
        self.places: Places | None = spec.places
        self.kind = Kind(
            Spec(
                spec.resources,
                queue.path,
                where=spec.where,
                deny=spec.deny,
                reservation=id,
                stage=index,
                reservation_app=app,
            ),
            queue,
        )
        """That of a request for the stage's containers."""
        self.shape = self.kind.shape
        self.whole = scaled(self.shape, self.count)
        """What its queue is charged."""
        self.epoch = -1
        self.eligible = 0
        """A cache, good while `epoch` is the nodes' epoch."""


class Claim(Load):
    __slots__ = ("booking", "count")

    def __init__(self, booking: "Booking", count: int) -> None:
        super().__init__(booking.when, need_of(booking.shape, count))
        self.booking = booking
        self.count = count


class Booking:
    def __init__(self, when: When, shape: Shape, number: int, order: int, key: str) -> None:
        self.when = when
        """Its first window is the current one, or else the next."""
        self.shape = shape
        self.number = number
        """Its reservation's. Maintenance has 0, and so comes before them all."""
        self.order = order
        """Unique, and rising with `number`."""
        self.key = key
        """The `draws_on` of the requests that draw on it."""
        self.phase = AHEAD
        self.near = False
        """Whether its next start is within some container's grace."""
        self.claims: dict[Node, Claim] = {}
        """In no order that may matter."""
        self.nodes = 0
        self.size = 0
        self.leftovers: list[tuple[Vector, int]] | None = None
        """A cache: its nodes in groups, each with the most that its claim leaves of any of them."""

    def title(self) -> str:
        raise NotImplementedError

    def is_open(self) -> bool:
        return AHEAD < self.phase < OVER

    def next_start_ms(self) -> int:
        if self.phase == AHEAD:
            return self.when.start_ms
        return self.when.start_ms + self.when.every_ms if self.when.every_ms else NEVER

    def count_on(self, node: Node) -> int:
        claim = self.claims.get(node)
        return 0 if claim is None else claim.count

    def crowds_out(self, shape: Shape) -> int:
        """Nodes on which its claim alone leaves no room for the shape."""
        return self.nodes


class Maintenance(Booking):
    """Claims all of its node, whatever size that has."""

    def __init__(self, node: Node, when: When) -> None:
        super().__init__(when, Shape(()), 0, node.slot << 96 | when.start_ms << 48 | when.end_ms, "maintenance")
        self.node = node

    def title(self) -> str:
        return f"the maintenance of {self.node.name}"


class StageBooking(Booking):
    def __init__(self, reservation: Reservation, stage: Stage, start_ms: int) -> None:
        when = When(start_ms, start_ms + stage.duration_ms, reservation.promise.every_ms)
        order = reservation.number << 120 | stage.index
        super().__init__(when, stage.shape, reservation.number, order, stage.kind.draws_on)
        self.reservation = reservation
        self.stage = stage
        self.spent_for = ""
        self.spent = 0
        """A cache: nodes on which its own containers leave no room for the shape `spent_for`."""
        self._crowded: dict[str, int] = {}

    def title(self) -> str:
        return self.reservation.title()

    def crowds_out(self, shape: Shape) -> int:
        if self.leftovers is None:
            self.leftovers = self._leftovers()
            self._crowded.clear()
        crowded = self._crowded.get(shape.key)
        if crowded is None:
            crowded = 0
            for left, nodes in self.leftovers:
                if not left.holds(shape, 1):
                    crowded |= nodes
            if len(self._crowded) < SHAPES_REMEMBERED:
                self._crowded[shape.key] = crowded
        return crowded

    def _leftovers(self) -> list[tuple[Vector, int]]:
        groups: dict[tuple[int, int, int], tuple[Vector, int]] = {}
        for node, claim in self.claims.items():
            total, need = node.total, claim.need
            key = (total.cpu - need.cpu, total.gpu - need.gpu, (total.memory - need.memory).bit_length())
            left, nodes = groups.get(key) or (Vector(), 0)
            left.cpu, left.gpu, left.memory = key[0], key[1], max(left.memory, total.memory - need.memory)
            groups[key] = (left, nodes | 1 << node.slot)
        return list(groups.values())


def order_of(booking: Booking) -> int:
    return booking.order


class Claims:
    """Its collections are in no order that may matter: sort by `order`."""

    def __init__(self) -> None:
        self.bookings: dict[Booking, None] = {}
        self.on: dict[Node, dict[Booking, Claim]] = {}
        self._recurring: dict[Booking, None] = {}
        # The others are sorted by start, in one list for each order of magnitude of their length.
        self._ranks: dict[int, list[int]] = {}
        self._by_rank: dict[int, Booking] = {}

    def put(self, booking: Booking, node: Node, count: int) -> None:
        """Sets how many of the booking's containers are promised on the node."""
        old = booking.count_on(node)
        if old == count:
            return
        booking.size += count - old
        booking.leftovers = None
        if not old or not count:
            booking.nodes ^= 1 << node.slot
        if count:
            booking.claims[node] = self.on.setdefault(node, {})[booking] = Claim(booking, count)
            return
        del booking.claims[node], self.on[node][booking]
        if not self.on[node]:
            del self.on[node]

    def add(self, booking: Booking) -> None:
        """Its times must not change until it is removed."""
        self.bookings[booking] = None
        if booking.when.every_ms:
            self._recurring[booking] = None
            return
        rank = booking.when.start_ms << ORDER_BITS | booking.order
        self._by_rank[rank] = booking
        insort(self._ranks.setdefault(booking.when.length_ms().bit_length(), []), rank)

    def remove(self, booking: Booking) -> None:
        del self.bookings[booking]
        if booking.when.every_ms:
            del self._recurring[booking]
            return
        rank = booking.when.start_ms << ORDER_BITS | booking.order
        del self._by_rank[rank]
        ranks = self._ranks[booking.when.length_ms().bit_length()]
        del ranks[bisect_left(ranks, rank)]

    def looked_at(self, when: When) -> int:
        """How many bookings `meeting` looks at, beyond about as many as it finds."""
        return len(self.bookings if when.every_ms else self._recurring)

    def meeting(self, when: When) -> list[Booking]:
        if when.every_ms:
            return [booking for booking in self.bookings if when.meets(booking.when)]
        found = [booking for booking in self._recurring if when.meets(booking.when)]
        for bits, ranks in self._ranks.items():
            first = bisect_left(ranks, when.start_ms - (1 << bits) << ORDER_BITS)
            for rank in ranks[first : bisect_left(ranks, when.end_ms << ORDER_BITS)]:
                booking = self._by_rank[rank]
                if booking.when.end_ms > when.start_ms:
                    found.append(booking)
        return found

    def beside(self, booking: Booking, node: Node, before: int = NEVER) -> list[Claim]:
        """The other claims on the node that meet the booking, of those with numbers under `before`."""
        others = self.on.get(node)
        if others is None:
            return []
        when = booking.when
        return [
            claim
            for other, claim in others.items()
            if other is not booking and other.number < before and when.meets(claim.when)
        ]

    def room_for(self, booking: Booking, node: Node, others: list[Claim], most: int) -> int:
        """How many containers the booking could have on the node beside those claims, up to `most`."""
        loads: list[Load] = []
        for claim in others:
            if isinstance(claim.booking, Maintenance):
                return 0
            loads.append(claim)
        return slots(node.total, peak(loads, booking.when) if loads else NOTHING, booking.shape, most)
