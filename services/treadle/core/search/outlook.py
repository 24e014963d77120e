"""A node's room in the future: when containers would fit, and what may be used meanwhile beside a hold."""

from treadle.core.values.model import Container, Hold, Node
from treadle.core.values.vectors import NEVER, Room, Shape


def _gone_ms(container: Container) -> int:
    return container.gone_ms()


def openings(node: Node, shape: Shape, most: int, holds: list[Hold] | None = None) -> list[int]:
    """When room for each of up to `most` containers should be free, after `holds` are served.

    0 is now. Room that waits on containers with no time limit comes at `NEVER` plus a measure of how much is missing.
    """
    cached = node.openings_for == shape.key and (node.openings_most >= most or len(node.openings) < node.openings_most)
    if cached and not holds:
        return node.openings if len(node.openings) <= most else node.openings[:most]
    room = node.free.copy()
    for hold in holds or []:
        room.set_aside(hold.request.kind.shape, hold.nodes[node], node.free)
    times = [0] * room.slots(shape, most)
    unknown = 0
    for container in sorted(node.containers.values(), key=_gone_ms):
        if len(times) == most:
            break
        time_ms = container.gone_ms()
        if time_ms == NEVER:
            if not unknown:
                left = room.copy()
                left.set_aside(shape, len(times), node.free)
                unknown = NEVER + 1 + int(left.lacks(shape) * 1000)
            time_ms = unknown
        room.take(container.request.kind.shape, container.gpus, -1)
        for _ in range(room.slots(shape, most) - len(times)):
            times.append(time_ms)
            if unknown:
                unknown = time_ms = time_ms + 1000 * len(shape.needs)
    if not holds:
        node.openings_for, node.openings_most, node.openings = shape.key, most, times
    return times


def start_on(hold: Hold, node: Node) -> int:
    """When the hold's request should start on the node; `NEVER` if nobody can tell, so that it may be at any time."""
    if hold.request.kind.gang:
        return hold.start_ms
    times = openings(node, hold.request.kind.shape, 1)
    return min(NEVER, times[0]) if times else NEVER


def beside(node: Node, holds: list[Hold], end_ms: int) -> Room:
    """The free room that work ending at `end_ms` can take without delaying any of the holds."""
    room = node.free
    horizon_ms = NEVER
    for hold in holds:
        if hold.firm:  # it counts on its own victims alone, as those of another may go later
            room = _leaving(
                node, room, [each for each in node.containers.values() if each.id in hold.victim_ids], [hold]
            )
        else:
            start_ms = start_on(hold, node)
            if start_ms == NEVER or start_ms < end_ms:
                horizon_ms = min(horizon_ms, start_ms % NEVER)
    if horizon_ms == NEVER:
        return room
    gone = [each for each in node.containers.values() if each.gone_ms() <= horizon_ms] if horizon_ms else []
    return _leaving(node, room, gone, [hold for hold in holds if not hold.firm])


def _leaving(node: Node, room: Room, gone: list[Container], holds: list[Hold]) -> Room:
    """The part of `room` that the holds can do without, once those containers are gone."""
    later = room.copy()
    for container in gone:
        later.take(container.request.kind.shape, container.gpus, -1)
    for hold in holds:
        later.set_aside(hold.request.kind.shape, hold.nodes[node], node.free)
    return room.within(later)
