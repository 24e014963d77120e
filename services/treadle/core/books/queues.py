"""The book of queues: the tree, what each uses, and what it may use."""

from treadle.core.books.nodes import Nodes
from treadle.core.values.model import Container, Queue, Request
from treadle.core.values.quantities import Invalid
from treadle.core.values.ranked import Offer, unlimited
from treadle.core.values.settings import Settings
from treadle.core.values.vectors import NEVER, Shape, Vector
from treadle_schemas.decode import suggest


class Queues:
    def __init__(self, nodes: Nodes, settings: Settings) -> None:
        self.nodes = nodes
        self.by_path: dict[str, Queue] = {}
        """A parent stands before its children."""
        self._relative: list[Queue] = []
        self._epoch = -1
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        old, self.by_path = self.by_path, {}
        weights: dict[str, float] = {}
        for path, rules in settings.queues.items():
            above = path.rpartition(".")[0]
            weights[above] = weights.get(above, 0.0) + rules.weight
        for path, rules in settings.queues.items():
            above = path.rpartition(".")[0]
            parent = self.by_path.get(above)
            queue = self.by_path[path] = old.get(path) or Queue(path, parent, rules)
            queue.rules = rules
            queue.leaf = path not in weights
            queue.portion = rules.weight / weights[above] * (parent.portion if parent else 1.0)
            _resolve(queue, Vector())
            caps = [rules.max, rules.user_max]
            queue.limited = any(cap.fixed or cap.relative for cap in caps) or bool(parent and parent.limited)
            queue.guaranteed = bool(rules.guarantee.fixed or rules.guarantee.relative or (parent and parent.guaranteed))
            queue.relative = any(cap.relative for cap in caps) or bool(parent and parent.relative)
        self._relative = [
            queue
            for queue in self.by_path.values()
            if queue.rules.guarantee.relative or queue.rules.max.relative or queue.rules.user_max.relative
        ]
        self._epoch = -1

    def leaf(self, path: str) -> Queue:
        """The queue that an input names. Raises `Invalid` unless it takes requests."""
        queue = self.by_path.get(path)
        if queue is None:
            leaves = [known.path for known in self.by_path.values() if known.leaf]
            raise Invalid("queue", f'there is no queue "{path}"; {suggest(path, leaves)}', "not_found")
        if not queue.leaf:
            child = next(known.path for known in self.by_path.values() if known.leaf and queue in known.chain)
            raise Invalid("queue", f'"{path}" is a parent; use one of its queues, such as "{child}"')
        return queue

    def refresh(self) -> None:
        """Works out the limits that are percentages. Call it before reading `guarantee`, `max` or `user_max`."""
        if self._epoch == self.nodes.epoch:
            return
        self._epoch = self.nodes.epoch
        capacities = {self.nodes.live: self.nodes.total}
        for queue in self._relative:
            usable = self.nodes.live
            for where in queue.rules.where:
                usable &= self.nodes.matching(where)
            if usable not in capacities:
                capacity = capacities[usable] = Vector()
                for node in self.nodes.each(usable):
                    capacity.add(node.total)
            _resolve(queue, capacities[usable])


def _resolve(queue: Queue, capacity: Vector) -> None:
    queue.guarantee = queue.rules.guarantee.of(capacity)
    queue.max = queue.rules.max.of(capacity)
    queue.user_max = queue.rules.user_max.of(capacity)


def charge(container: Container, times: int) -> None:
    """Counts a container against its queues and its user; with `times=-1`, takes it off."""
    kind = container.request.kind
    for queue in kind.queue.chain:
        queue.used.add(kind.shape, times)
        if kind.user is not None:
            used = queue.users.get(kind.user)
            if used is None:
                used = queue.users[kind.user] = Vector()
            used.add(kind.shape, times)
            if not (used.cpu or used.memory or used.gpu or used.other):
                del queue.users[kind.user]


class Quota:
    """How many more containers a request may start, and the limit that says so."""

    def __init__(self, count: int, field: str, queue: Queue, resource: str) -> None:
        self.count = count
        self.field = field
        self.queue = queue
        self.resource = resource


def quota(request: Request, relief: dict[Queue, Vector] | None = None) -> Quota:
    """`relief` is what is about to leave each queue."""
    kind = request.kind
    least = Quota(kind.max_running - len(request.containers), "max_running", kind.queue, "")
    own = request.firm_size()
    for queue in kind.queue.chain if kind.queue.limited else ():
        for name, exact in kind.shape.needs:
            if name in queue.max:
                taken = queue.used.get(name) + queue.awaited.get(name) - own * exact
                if relief is not None and queue in relief:
                    taken -= relief[queue].get(name)
                if (queue.max[name] - taken) // exact < least.count:
                    least = Quota((queue.max[name] - taken) // exact, "max", queue, name)
            if name in queue.user_max and kind.user is not None:
                taken = queue.users[kind.user].get(name) if kind.user in queue.users else 0
                if (queue.user_max[name] - taken) // exact < least.count:
                    least = Quota((queue.user_max[name] - taken) // exact, "user_max", queue, name)
    return least


def headroom(leaf: Queue, user: str | None = None) -> Offer:
    """What the `max` of the queue and its parents leave; or, given a user, their `user_max`."""
    room = unlimited()
    for queue in leaf.chain:
        used = queue.used if user is None else queue.users.get(user)
        for name, most in (queue.max if user is None else queue.user_max).items():
            left = max(0, most - (0 if used is None else used.get(name)))
            if name in ("cpu", "memory", "gpu"):
                room.put(name, min(room.get(name), left))
            else:
                room.other[name] = min(room.other.get(name, NEVER), left)
    return Offer(room, room, room, NEVER)


def owed(queue: Queue, shape: Shape) -> int:
    """How many more containers of the shape lie within the queue's own guarantee."""
    count = NEVER
    for name, exact in shape.needs:
        if name in queue.guarantee:
            count = min(count, (queue.guarantee[name] - queue.used.get(name) - queue.awaited.get(name)) // exact)
    return max(0, count) if count != NEVER else 0


def standing(queue: Queue, shape: Shape, total: Vector) -> float:
    """Among siblings the lowest goes first: those under their guarantee, then by dominant share over weight."""
    if queue.guarantee:
        filled = -1.0
        for name, _ in shape.needs:
            if name in queue.guarantee:
                filled = max(filled, queue.used.get(name) / queue.guarantee[name] if queue.guarantee[name] else 1.0)
        if 0 <= filled < 1:
            return filled - 1
    return queue.used.share_of(total) / queue.rules.weight
