"""What must hold of every state, checked by counting afresh. Tests call it; it is too slow for anything else."""

from treadle.core.books.waits import lane_key
from treadle.core.plan.invariants import check_plan
from treadle.core.state import State
from treadle.core.values.model import Container, Node, Request
from treadle.core.values.vectors import Vector


def check(state: State) -> None:
    """Raises `AssertionError`, with the story of what broke."""
    check_plan(state)
    for node in state.nodes.by_name.values():
        _check_node(state, node)
    requests = [request for app in state.apps.values() for request in app.requests.values()]
    for request in requests:
        _check_request(state, request)
    containers = list(state.containers.values())
    assert len(containers) == sum(len(request.containers) for request in requests), "a container has no request"
    assert len(requests) == state.live_requests == sum(kind.requests for kind in state.kinds.values())
    for queue in state.queues.by_path.values():
        inside = [each for each in containers if queue in each.request.kind.queue.chain]
        assert queue.used.amounts() == _sum(inside), f"queue {queue.path} counts {queue.used.amounts()}"
        leaving = [each for each in inside if each.stop_reason is not None]
        assert queue.leaving.amounts() == _sum(leaving), f"queue {queue.path} expects {queue.leaving.amounts()} back"
        awaited = Vector()
        for request in requests:
            if request.hold is not None and request.hold.firm and queue in request.kind.queue.chain:
                awaited.add(request.kind.shape, sum(request.hold.nodes.values()))
        assert queue.awaited.amounts() == awaited.amounts(), f"queue {queue.path} awaits {queue.awaited.amounts()}"
        assert queue.waiting == sum(request.waits and request.kind.queue is queue for request in requests)


def _sum(containers: list[Container]) -> object:
    total = Vector()
    for container in containers:
        total.add(container.request.kind.shape)
    return total.amounts()


def _check_node(state: State, node: Node) -> None:
    free = node.total.copy()
    for container in node.containers.values():
        free.take(container.request.kind.shape, container.gpus)
    story = f"node {node.name} runs {list(node.containers)} and counts {node.free.amounts()}, {node.free.devices} free"
    assert free.amounts() == node.free.amounts(), story
    assert [part for part in free.devices if part] == [part for part in node.free.devices if part], story
    assert node.live or not node.containers, story
    assert node.ready == bool(state.nodes.ready >> node.slot & 1), story
    assert not (node.drained and node.containers), story
    for name, _ in free.amounts():
        exact = free.usable(name)
        assert exact <= 0 or state.ledger.free.having(name, exact, 1 << node.slot), f"{story}; the index differs"
    for hold in node.holds:
        assert hold.request.hold is hold and node in hold.nodes, f"node {node.name} has a stray hold"


def _check_request(state: State, request: Request) -> None:
    story = f"{request.title()} has {request.pending} waiting and runs {list(request.containers)}"
    assert request.pending == request.unstarted + len(request.again or {}), story
    assert request.pending or request.containers, f"{story}, but has not finished"
    assert request.waits == bool(request.pending), story
    assert not (request.kind.gang and request.pending and request.containers), f"{story}, but is a gang"
    assert request.hold is None or request.waits, f"{story}, but holds room"
    lane, ready = request.lane, request.kind.queue.ready.items
    if lane is not None:
        assert state.waits.lanes.get(lane_key(request)) is lane, f"{story}, in the wrong lane"
        assert lane.members.first() is lane.head and (lane.rank in ready) == lane.awake, f"{story}, in a lost lane"
    elif request.waits:
        assert ready.get(request.rank) is request, f"{story}, but is neither ready nor parked"
