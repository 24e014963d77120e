"""What the cluster has: nodes, their labels, and the queues that share them."""

from collections import Counter
from collections.abc import Iterable

from treadle.core.state import State
from treadle.core.values.expr import parse
from treadle.core.values.model import Node
from treadle.core.values.quantities import MILLI, outward
from treadle.core.values.vectors import Vector
from treadle.views.pages import by_name, by_position
from treadle.views.rows import LabelRow, NodeRow, NodeStatus, Page, QueueRow, Resources, Summary


def resources(amounts: Iterable[tuple[str, int]]) -> Resources:
    return {name: outward(name, exact) for name, exact in amounts}


def _free(total: Vector, free: Vector) -> Resources:
    return resources((name, max(0, free.get(name))) for name, _ in total.amounts())


def status(node: Node) -> NodeStatus:
    if node.ready:
        return "ready"
    if node.described is None:
        return "expected"
    if not node.live:
        return "lost"
    if node.draining:
        return "drained" if node.drained else "draining"
    return "silent" if node.silent else "busy" if node.described.healthy else "unhealthy"


def own_labels(node: Node) -> dict[str, str]:
    """Without `node` and `rack`, which every node has."""
    labels = node.labels or node.overrides
    return {key: value for key, value in sorted(labels.items()) if value is not None and key not in ("node", "rack")}


def node_row(node: Node) -> NodeRow:
    return NodeRow(
        node=node.name,
        rack=node.rack,
        status=status(node),
        address=node.address,
        labels=own_labels(node),
        total=resources(node.total.amounts()),
        free=_free(node.total, node.free),
        containers=len(node.containers) + node.unseen,
        devices=[max(0, free) / MILLI for free in node.free.devices[: len(node.total.devices)]],
    )


def nodes(state: State, where: str | None = None, after: str | None = None, limit: int = 100) -> Page[NodeRow]:
    book = state.nodes
    names = [node.name for node in book.each(book.matching(parse(where, "where")))] if where else book.by_name
    return by_name(names, lambda name: node_row(book.by_name[name]), after, limit)


def labels(state: State, key: str | None = None, after: str | None = None, limit: int = 100) -> Page[LabelRow]:
    book = state.nodes

    def row(label: tuple[str, str]) -> LabelRow:
        having = book.each(book.labelled(*label) & book.live)
        total, free = Vector(), Vector()
        for node in having:
            total.add(node.total)
            free.add(node.free.within(node.free))  # A node that has shrunk owes the others nothing.
        exclusive = label[0] in state.settings.exclusive
        return LabelRow(*label, len(having), resources(total.amounts()), _free(total, free), exclusive)

    keys = [key] if key else [each for each in book.keys() if each != "node"]  # noqa: SIM118
    pairs = [(each, value) for each in keys for value in book.values(each)]
    return by_position(pairs, row, after, limit, len(pairs))


def queues(state: State, after: str | None = None, limit: int = 100) -> Page[QueueRow]:
    state.queues.refresh()
    running, waiting = Counter[str](), Counter[str]()
    for leaf in state.queues.by_path.values():
        if leaf.running or leaf.unseen or leaf.waiting:
            for queue in leaf.chain:
                running[queue.path] += sum(map(len, leaf.running.values())) + leaf.unseen
                waiting[queue.path] += leaf.waiting

    def row(path: str) -> QueueRow:
        queue = state.queues.by_path[path]
        share = round(queue.used.share_of(state.nodes.total), 4)
        amounts = (queue.used.amounts(), queue.guarantee.items(), queue.max.items(), queue.user_max.items())
        used, guarantee, most, user_most = map(resources, amounts)
        return QueueRow(
            path, queue.leaf, queue.rules.weight, share, used, guarantee, most, user_most, running[path], waiting[path]
        )

    return by_name(state.queues.by_path, row, after, limit)


def summary(state: State) -> Summary:
    book = state.nodes
    statuses = Counter(status(node) for node in book.each(book.having("node") & ~book.ready))
    statuses["ready"] = book.ready.bit_count()
    statuses["expected"] = len(book.by_name) - statuses.total()
    every_queue, used = state.queues.by_path.values(), Vector()
    for queue in every_queue:
        if queue.parent is None:
            used.add(queue.used)
    return Summary(
        time=state.now_ms / 1000,
        paused=state.paused,
        version=state.settings.version,
        nodes={name: count for name, count in statuses.items() if count},
        total=resources(book.total.amounts()),
        used=resources(used.amounts()),
        running=len(state.containers) + sum(queue.unseen for queue in every_queue),
        waiting=sum(queue.waiting for queue in state.waits.queues),
    )
