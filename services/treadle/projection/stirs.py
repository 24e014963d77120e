"""What woke a request: the last event since placing was done that bears on its reason to wait, and on its node."""

from typing import Final

from treadle.core.values.model import Request

# Where an event happened. The name of the node, queue, app or request follows.
CLUSTER: Final = "cluster"
PLAN: Final = "plan"
NODE: Final = "node:"
FREED: Final = "freed:"
QUEUE: Final = "queue:"
APP: Final = "app:"
REQUEST: Final = "request:"
YIELDED: Final = "yielded"
"""A waiting request went away, and with it any hold."""


def woken_by(stirs: dict[str, int], request: Request, node: str) -> int:
    """A step, or 0 if the request had not been told to wait or nothing is known."""
    if request.reason is None or not stirs:
        return 0
    own, rules = f"{REQUEST}{request.number}", [CLUSTER, NODE + node, APP + request.app.name]
    room = [own, FREED + node, *rules]
    likely = {
        "paused": [CLUSTER],
        "dependency": [own],
        "window": [PLAN],
        "no_node": [own, *rules],
        "too_big": [own, *rules],
        "quota": [own, CLUSTER, *(QUEUE + queue.path for queue in request.kind.queue.chain)],
    }.get(request.reason.code, room)
    for places in (likely, room, [YIELDED, PLAN]):
        if step := max(stirs.get(place, 0) for place in places):
            return step
    return 0
