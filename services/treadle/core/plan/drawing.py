"""What a request may take of an open stage's claims. Its containers need not have the stage's shape."""

from collections.abc import Iterator

from treadle.core.books.nodes import Nodes, lowest
from treadle.core.plan.claims import StageBooking
from treadle.core.plan.seating import Use, keep_devices
from treadle.core.values.model import Node, Request
from treadle.core.values.quantities import MILLI
from treadle.core.values.vectors import NEVER, Room, Shape


def shares_a_resource(booking: StageBooking, shape: Shape) -> bool:
    return any(booking.shape.get(name) for name, _ in shape.needs)


def unspent(book: Nodes, booking: StageBooking, shape: Shape, nodes: int) -> Iterator[tuple[Node, Use]]:
    """Those of the nodes on which the stage still owes a container of the shape, whether or not the room is free."""
    if booking.spent_for != shape.key:
        booking.spent_for, booking.spent = shape.key, 0
    nodes &= booking.nodes & ~booking.spent if shares_a_resource(booking, shape) else 0
    while nodes:
        node = book.at(lowest(nodes))
        nodes ^= 1 << node.slot
        use = Use(booking.claims[node], list(node.containers.values()))
        if use.slots(shape) or len(use.promised) < use.claim.count:
            yield node, use
        else:
            booking.spent |= 1 << node.slot


def room_for(shape: Shape, use: Use, free: Room, spare: Room) -> Room:
    """Of each resource that was promised, what is left of the promise; of any other, what is `spare`."""
    most = spare.copy()
    for name, _ in shape.needs:
        if name == "gpu" and use.claim.need.gpu:
            most.gpu, most.devices = free.gpu, free.devices.copy()
            keep_devices(most, use.devices, use.left.gpu // MILLI)
        elif use.claim.need.get(name):
            most.put(name, use.left.get(name))
    return free.within(most)


def within_quota(booking: StageBooking, request: Request) -> int:
    """How many containers its queues' `max` leaves the request, in the resources that the stage was not charged for."""
    most = NEVER
    for queue in request.kind.queue.chain:
        for name, exact in request.kind.shape.needs:
            if name in queue.max and not booking.shape.get(name):
                most = min(most, (queue.max[name] - queue.used.get(name)) // exact)
    return max(0, most)
