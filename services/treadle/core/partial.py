"""A state without the containers that are simply running, for readers that keep those elsewhere.

Their room stays taken and their queues charged; `unseen` counts them. Such a state folds a fact exactly as a whole
one does, once the containers and requests that the fact names have been taken back in. It must not decide.
"""

from treadle.core.partial_record import Small
from treadle.core.snapshot import dump, restore
from treadle.core.state import State
from treadle.core.values.model import Container, Request
from treadle.core.values.vectors import Room, Vector


def shed(state: State) -> tuple[list[Container], list[Request]]:
    """Leaves out all that neither waits, nor stops, nor draws on a reservation. Returns what went."""
    kept: set[Request] = set()
    containers: list[Container] = []
    for container in list(state.containers.values()):
        request = container.request
        kind = request.kind
        if container.stop_reason is not None or kind.draws:
            kept.add(request)
            continue
        id = container.id
        del state.containers[id], container.node.containers[id], request.containers[id]
        running = kind.queue.running[kind.priority]
        del running[id]
        if not running:
            del kind.queue.running[kind.priority]
        state.timers.unwatch(container)
        _count_unseen(container, 1)
        containers.append(container)
    requests = [request for app in state.apps.values() for request in app.requests.values()]
    for request in requests:
        if request.blockers:
            kept.update(state.tied_to(request))
    gone = [request for request in requests if not request.waits and request not in kept]
    for request in gone:
        state.remove_request(request)
    state.done.clear()
    state.done_order.clear()
    return containers, gone


def take_in(state: State, container: Container) -> None:
    """Makes an unseen container seen."""
    request, id = container.request, container.id
    state.containers[id] = container.node.containers[id] = request.containers[id] = container
    request.kind.queue.running.setdefault(request.kind.priority, {})[id] = container
    state.timers.watch(container)
    _count_unseen(container, -1)
    container.node.openings_for = ""
    request.censuses = None
    request.app.censuses = None


def _count_unseen(container: Container, times: int) -> None:
    container.node.unseen += times
    container.request.unseen += times
    container.request.kind.queue.unseen += times


def pack(state: State) -> Small:
    nodes = [node for node in state.nodes.by_name.values() if node.unseen]
    queues = [queue for queue in state.queues.by_path.values() if queue.used.amounts()]
    return Small(
        list(dump(state)),
        [(node.name, node.unseen, node.free.amounts(), node.free.devices) for node in nodes],
        [
            (q.path, q.unseen, q.used.amounts(), {user: used.amounts() for user, used in q.users.items()})
            for q in queues
        ],
        [(app.name, r.id, r.unseen) for app in state.apps.values() for r in app.requests.values() if r.unseen],
    )


def unpack(small: Small) -> State:
    state = restore(small.records)
    for name, unseen, amounts, devices in small.nodes:
        node, free = state.nodes.by_name[name], Room(amounts)
        node.unseen, free.devices = unseen, devices
        state.ledger.assume(node, free)
    for path, unseen, used, users in small.queues:
        queue = state.queues.by_path[path]
        queue.unseen, queue.used = unseen, Vector(used)
        queue.users = {user: Vector(amounts) for user, amounts in users.items()}
    for app, id, unseen in small.requests:
        state.apps[app].requests[id].unseen = unseen
    return state
