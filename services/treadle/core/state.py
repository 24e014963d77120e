"""The books, together."""

from collections import deque
from typing import Final

from treadle.core.books.ledger import Ledger
from treadle.core.books.mix import Mix
from treadle.core.books.nodes import Nodes
from treadle.core.books.queues import Queues, charge
from treadle.core.books.timers import FORCE, Timers
from treadle.core.books.turns import Turns
from treadle.core.books.waits import Waits
from treadle.core.plan.timeline import Timeline
from treadle.core.values.model import App, Census, Container, Kind, Node, Queue, Request
from treadle.core.values.settings import Settings
from treadle.core.values.vectors import NEVER
from treadle_schemas import facts
from treadle_schemas.config import Config
from treadle_schemas.facts import Done
from treadle_schemas.outputs import Output
from treadle_schemas.terms import Spec
from treadle_schemas.values import EndReason

USERS_REMEMBERED: Final = 65_536


class State:
    def __init__(self) -> None:
        self.now_ms = 0
        self.seq = 0
        """The last one given."""
        self.accepted = 0
        self.allocated = 0
        """How many requests and containers there have ever been."""
        self.paused = False
        self.settings = Settings(Config())
        self.nodes = Nodes()
        self.ledger = Ledger(self.nodes)
        self.queues = Queues(self.nodes, self.settings)
        self.timers = Timers()
        self.waits = Waits(self.timers)
        self.turns = Turns(self.nodes.total)
        self.timeline = Timeline(self.nodes, self.waits)
        self.mix = Mix()
        self.kinds: dict[Spec, Kind] = {}
        self.apps: dict[str, App] = {}
        self.live_requests = 0
        self.containers: dict[str, Container] = {}
        """Oldest first."""
        self.done: dict[tuple[str, str], Done] = {}
        self.done_order: deque[Done] = deque()
        self.runtimes: dict[str, tuple[int, int]] = {}
        """How long each user's last two requests ran; the user heard from longest ago comes first."""
        self.resting: set[Queue] = set()
        self.outbox: list[Output] | None = None
        """Where `apply` puts outputs, if anybody wants them."""

    def advance(self, now_ms: int) -> None:
        self.now_ms = max(self.now_ms, now_ms)
        while self.done_order and self.done_order[0].time_ms + self.settings.id_memory_ms < self.now_ms:
            old = self.done_order.popleft().accepted
            del self.done[old.app, old.id]

    def next_deadline(self) -> int | None:
        """When `decide` must next be called, even without inputs."""
        due_ms = min(self.timers.next_ending_ms(), self.timers.next_other_ms())
        due_ms = min(due_ms, self.timeline.next_deadline_ms(self.paused))
        for queue in self.resting:
            due_ms = min(due_ms, queue.rest_ms)
        return None if due_ms == NEVER else due_ms

    def request(self, app: str, id: str) -> Request | None:
        """The request, unless it has finished."""
        found = self.apps.get(app)
        return None if found is None else found.requests.get(id)

    def app(self, name: str) -> App:
        app = self.apps.get(name)
        if app is None:
            app = self.apps[name] = App(name)
        return app

    def forget_if_idle(self, app: App) -> None:
        if not app.requests and not app.restricted:
            del self.apps[app.name]

    def add_request(self, accepted: facts.Accepted, number: int, accepted_ms: int) -> Request:
        spec = accepted.spec
        kind = self.kinds.get(spec)
        if kind is None:
            kind = self.kinds[spec] = Kind(spec, self.queues.by_path[spec.queue])
            self.timeline.count_grace(spec.grace_ms, 1)
        app = self.app(accepted.app)
        # One copy of each serves all requests.
        accepted.spec, accepted.app = kind.spec, app.name
        if accepted.nodes:
            known = self.nodes.by_name
            accepted.nodes = tuple([known[name].name if name in known else name for name in accepted.nodes])
        request = Request(accepted, app, kind, number, accepted_ms)
        app.requests[request.id] = request
        kind.requests += 1
        kind.queue.requests += 1
        self.live_requests += 1
        if accepted.ties is not None:
            for tied in self.tied_to(request):
                if tied.dependents is None:
                    tied.dependents = {}
                tied.dependents[number] = request
        return request

    def remove_request(self, request: Request) -> None:
        for tied in self.tied_to(request):
            if tied.dependents is not None:
                tied.dependents.pop(request.number, None)
        del request.app.requests[request.id]
        self.forget_if_idle(request.app)
        kind = request.kind
        kind.requests -= 1
        kind.queue.requests -= 1
        self.live_requests -= 1
        if not kind.requests:
            del self.kinds[kind.spec]
            self.timeline.count_grace(kind.spec.grace_ms, -1)

    def tied_to(self, request: Request) -> list[Request]:
        """The live requests that this one comes after, or is owned by."""
        ties = request.accepted.ties
        if ties is None:
            return []
        found = [self.request(other.app or "", other.id) for other in ties.after]
        if ties.owner is not None:
            found.append(self.request(request.app.name, ties.owner))
        # A later request with the same id is a stranger.
        return [other for other in found if other is not None and other.number < request.number]

    def remember(self, done: Done) -> None:
        self.done[done.accepted.app, done.accepted.id] = done
        self.done_order.append(done)

    def learn_runtime(self, user: str, runtime_ms: int) -> None:
        earlier = self.runtimes.pop(user, None)
        self.runtimes[user] = (runtime_ms if earlier is None else earlier[1], runtime_ms)
        if len(self.runtimes) > USERS_REMEMBERED:
            del self.runtimes[next(iter(self.runtimes))]

    def add_container(self, container: Container) -> None:
        request, id = container.request, container.id
        kind = request.kind
        self.containers[id] = container.node.containers[id] = request.containers[id] = container
        running = kind.queue.running.get(kind.priority)
        if running is None:
            running = kind.queue.running[kind.priority] = {}
        running[id] = container
        self.timers.watch(container)
        self._count(container, 1)

    def stop_container(self, container: Container, reason: EndReason, deadline_ms: int) -> None:
        if container.stop_reason is None:
            self._retire(container)
            container.stop_reason = reason
            for queue in container.request.kind.queue.chain:
                queue.leaving.add(container.request.kind.shape)
        container.deadline_ms = self.timers.move(FORCE, container.seq, container, container.deadline_ms, deadline_ms)
        container.node.openings_for = ""

    def remove_container(self, container: Container) -> None:
        request, id = container.request, container.id
        del self.containers[id], container.node.containers[id], request.containers[id]
        if container.stop_reason is None:
            self._retire(container)
        else:
            self.timers.move(FORCE, container.seq, container, container.deadline_ms, NEVER)
            for queue in request.kind.queue.chain:
                queue.leaving.add(request.kind.shape, -1)
        self._count(container, -1)

    def _retire(self, container: Container) -> None:
        kind = container.request.kind
        running = kind.queue.running[kind.priority]
        del running[container.id]
        if not running:
            del kind.queue.running[kind.priority]
        self.timers.unwatch(container)

    def _count(self, container: Container, times: int) -> None:
        request = container.request
        self.ledger.take(container.node, request.kind.shape, container.gpus, times)
        charge(container, times)
        self.waits.moved[request.kind.queue] = None
        if request.censuses is not None:
            for census in request.censuses:
                self.count_in(census, container.node, times)
        if request.app.censuses is not None:
            for census in request.app.censuses:
                self.count_in(census, container.node, times)

    def count_in(self, census: Census, node: Node, times: int) -> None:
        value = node.labels.get(census.key)
        if value is None or census.epoch != self.nodes.epoch:
            return
        before = census.counts.pop(value, 0)
        if before + times:
            census.counts[value] = before + times
        if (before >= census.limit) != (before + times >= census.limit):
            census.full ^= self.nodes.labelled(census.key, value)
