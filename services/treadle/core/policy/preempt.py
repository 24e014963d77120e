"""Preemption: for a queue under its guarantee, or for a higher priority where the queue allows it.

Containers are stopped only if the request then starts, and a firm hold keeps the room that they free.
"""

from typing import Final

from treadle.core.books.queues import owed, quota
from treadle.core.policy import lifecycle
from treadle.core.run import Run
from treadle.core.search.eligible import domains, eligible
from treadle.core.search.victims import Cull
from treadle.core.state import State
from treadle.core.values.model import Queue, Request
from treadle.core.values.vectors import NEVER
from treadle_schemas import facts

AT_ONCE: Final = 512
"""Room for at most so many containers is made in one step, unless they are a gang."""
DOMAINS_COMPARED: Final = 4


def may_preempt(queue: Queue) -> bool:
    """Whether some request of the queue might."""
    if queue.rules.preempt and queue.running:
        return True
    if queue.guaranteed:
        for each in queue.chain:
            for name, exact in each.guarantee.items():
                if each.used.get(name) + each.awaited.get(name) < exact:
                    return True
    return False


class Preemption:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.looked_at = 0
        """How many nodes the last search looked at."""

    def make_room(self, request: Request) -> bool:
        """Stops containers for a request that cannot start, if it may and that is enough."""
        state, kind = self.run.state, request.kind
        self.looked_at = 0
        held = request.firm_size()
        most = request.pending if kind.gang else min(request.pending, held + AT_ONCE)
        limit = quota(request)
        if limit.field != "max":
            most = min(most, limit.count)
        least = held + request.needed()
        chain = kind.queue.chain
        claims = [(-min(most, held + owed(queue, kind.shape)), depth) for depth, queue in enumerate(chain)]
        for negated, depth in sorted(claims):  # the largest first, as one choice of victims stops fewer than two
            wanted, queue = -negated, chain[depth]
            if wanted >= least and self._try(request, _prey(state, queue), NEVER, least, wanted):
                return True
        if kind.queue.rules.preempt and most >= least and min(kind.queue.running, default=NEVER) < kind.priority:
            return self._try(request, [kind.queue], kind.priority, least, most)
        return False

    def _try(self, request: Request, prey: list[Queue], below: int, least: int, wanted: int) -> bool:
        cull = self._cheapest(request, prey, below, least, wanted) if prey else None
        if cull is None:
            return False
        allowed = cull.make_quota()
        if allowed < cull.tally.size:
            return allowed >= least and self._try(request, prey, below, least, allowed)
        state, nodes = self.run.state, cull.tally.nodes
        stopping = [each for node in nodes for each in node.containers.values() if each.stop_reason is not None]
        unclaimed = [each for each in stopping if not any(each.id in hold.victim_ids for hold in each.node.holds)]
        victims = [*cull.doomed, *unclaimed] or stopping
        if not victims:
            return False
        lifecycle.stop(self.run, victims, "preempted", request.title())
        ids = [victim.id for victim in victims]
        if request.hold is not None:
            ids += [id for id in request.hold.victims if id in state.containers]
        start_ms = max([state.containers[id].deadline_ms for id in ids])
        names = {node.name: count for node, count in nodes.items()}
        self.run.emit(facts.Held(request.app.name, request.id, names, start_ms, tuple(dict.fromkeys(ids))))
        return True

    def _cheapest(self, request: Request, prey: list[Queue], below: int, least: int, wanted: int) -> Cull | None:
        state = self.run.state
        nodes = state.ledger.empty.candidates(request.kind.shape, eligible(state, request, request.level))
        hold = request.firm_hold()
        firm = {} if hold is None else hold.nodes
        best: Cull | None = None
        compared = 0
        for domain in domains(state, request, nodes, nodes):
            if all(domain >> node.slot & 1 for node in firm):
                cull = Cull(state, request, prey, below)
                cull.make_room(domain, wanted)
                self.looked_at += cull.looked_at
                if cull.tally.size >= least:
                    if best is None or (-cull.tally.size, cull.cost) < (-best.tally.size, best.cost):
                        best = cull
                    compared += 1
                    if compared == DOMAINS_COMPARED:
                        break
        return best


def _prey(state: State, entitled: Queue) -> list[Queue]:
    """The queues outside the entitled one that run something, the furthest over its portion first."""
    ranked = [
        (-queue.used.share_of(state.nodes.total) / queue.portion, queue.path)
        for queue in state.queues.by_path.values()
        if queue.running and entitled not in queue.chain
    ]
    return [state.queues.by_path[path] for _, path in sorted(ranked)]


def drop_if_spent(run: Run, request: Request) -> bool:
    """Ends the firm hold of a request that cannot start, if its victims are all gone or it may not run there now."""
    hold = request.firm_hold()
    if hold is None:
        return False
    nodes = eligible(run.state, request, request.level)
    limit = quota(request)
    if limit.count < request.needed():
        awaits = limit.field == "max" and limit.queue.leaving.get(limit.resource) > 0
    else:
        containers = run.state.containers
        awaits = any(id in containers and containers[id].node in hold.nodes for id in hold.victims)
    if awaits and all(nodes >> node.slot & 1 for node in hold.nodes):
        return False
    run.emit(facts.Held(request.app.name, request.id, {}))
    return True
