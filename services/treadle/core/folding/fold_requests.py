"""What each fact about a request or a container does to the state."""

from bisect import bisect_left
from math import isqrt

from treadle.core.books.waits import APP, FIRST, QUOTA, USER
from treadle.core.folding import announce as told
from treadle.core.folding.announce import announce
from treadle.core.state import State
from treadle.core.values.model import Container, Hold, Reason, Request
from treadle.core.values.vectors import NEVER
from treadle_schemas import facts, outputs
from treadle_schemas.values import Dependency, EndReason, Status


def _request(state: State, fact: facts.RequestFact) -> Request:
    return state.apps[fact.app].requests[fact.id]


def _ease(state: State, request: Request) -> None:
    if request.kind.user is not None:
        state.waits.ease(request.kind.user, state.queues)


def restricted(state: State, fact: facts.Restricted) -> None:
    app = state.app(fact.app)
    app.allow, app.deny, app.epoch = fact.allow, fact.deny, -1
    app.restricted = fact.allow is not None or fact.deny is not None
    for request in app.requests.values():
        state.waits.enqueue(request)
        if request.hold is not None and not request.hold.firm:
            state.waits.hold(request, None)
    state.timeline.ruled(app.name)
    state.forget_if_idle(app)


def accepted(state: State, fact: facts.Accepted) -> None:
    state.accepted += 1
    request = state.add_request(fact, state.accepted, state.now_ms)
    kind = request.kind
    if fact.ties is not None:
        request.blockers = sum(state.request(other.app or "", other.id) is not None for other in fact.ties.after)
    request.estimate_ms = kind.runtime_ms()
    if kind.user is not None and kind.user in state.runtimes:
        earlier, last = state.runtimes[kind.user]
        # Limits are padded and habits change; the geometric mean of the two ranks better than either.
        request.estimate_ms = isqrt(request.estimate_ms * min(request.estimate_ms, (earlier + last) // 2 + 1))
    state.mix.observe(kind, request.count)
    state.waits.enqueue(request)
    state.seq += 1
    if state.outbox is not None:
        state.outbox.append(outputs.Accepted(state.now_ms / 1000, state.seq, request.app.name, request.id))


def repeated(state: State, fact: facts.Repeated) -> None:
    time, seq = state.now_ms / 1000, state.seq + 1
    done = state.done.get((fact.app, fact.id))
    if done is None:
        announce(state, outputs.Accepted(time, seq, fact.app, fact.id))
    else:
        announce(state, outputs.Finished(time, seq, fact.app, fact.id, done.status))


def _withdraw(request: Request, count: int) -> None:
    """Takes back so many waiting containers: first those that never ran."""
    request.pending -= count
    unstarted = min(count, request.unstarted)
    request.unstarted -= unstarted
    for _ in range(count - unstarted):
        assert request.again is not None
        request.again.popitem()


def resized(state: State, fact: facts.Resized) -> None:
    request = _request(state, fact)
    if fact.count < request.count:
        _withdraw(request, request.count - fact.count)
        state.waits.hold(request, None)
    else:
        request.unstarted += fact.count - request.count
        request.pending += fact.count - request.count
    request.count = fact.count
    state.waits.enqueue(request)
    _ease(state, request)


def withdrawn(state: State, fact: facts.Withdrawn) -> None:
    request = _request(state, fact)
    request.withdrawn = True
    _withdraw(request, request.pending)
    state.waits.enqueue(request)
    _ease(state, request)


def relaxed(state: State, fact: facts.Relaxed) -> None:
    request = _request(state, fact)
    request.level = fact.level
    state.waits.enqueue(request)


def promoted(state: State, fact: facts.Promoted) -> None:
    request = _request(state, fact)
    request.estimate_ms = 0
    state.waits.enqueue(request)


def placed(state: State, fact: facts.Placed) -> None:
    place(state, _request(state, fact), fact)


def place(state: State, request: Request, fact: facts.Placed) -> None:
    kind, spots, by_name = request.kind, fact.spots, state.nodes.by_name
    if kind.gang:
        request.peers = [by_name[spot.node].address or spot.node for spot in spots]
    end_ms = kind.end_ms(state.now_ms)
    for spot in spots:
        node = by_name[spot.node]
        state.seq += 1
        container = Container(spot, request, node, state.now_ms, end_ms, state.seq)
        if request.again is not None and spot.index in request.again:
            container.failures = request.again.pop(spot.index)[1]
        else:
            request.unstarted -= 1
            request.next_index += 1
        state.add_container(container)
        if request.hold is not None:
            state.waits.draw(request.hold, node)
        if node.claimed:
            state.timeline.started(container, state.now_ms)
        if state.outbox is not None:
            state.outbox.append(told.allocated(container))
    state.allocated += len(spots)
    request.pending -= len(spots)
    hold = request.hold
    if hold is not None and (not hold.size or (kind.social and not hold.firm)):  # `same` or `spread` may bar it now
        state.waits.hold(request, None)
    if not request.pending or (hold is not None and hold.firm):
        state.waits.enqueue(request)
    state.waits.wake(APP, request.app.name)
    _ease(state, request)


def stopping(state: State, fact: facts.Stopping) -> None:
    container = state.containers[fact.container]
    state.stop_container(container, fact.reason, fact.deadline_ms)
    container.stopped_ms, container.stop_seq = state.now_ms, state.seq + 1
    _note_break(container.request, fact.reason)
    if container.node.holds:
        state.waits.free(container.node)  # the holds start at another time now, so other work may fit before them
    if container.node.claimed:
        state.timeline.stopping(container)
    announce(state, told.stopping(container))


def dismissed(state: State, fact: facts.Dismissed) -> None:
    state.containers[fact.container].dismissed = True


def _note_break(request: Request, reason: EndReason) -> None:
    if request.kind.gang and request.broken is None and reason != "finished" and reason != "cancelled":
        request.broken = reason


def is_failure(reason: EndReason | None) -> bool:
    """Whether an ending uses up one of `retries`."""
    return reason == "failed" or reason == "timeout"


def ended(state: State, fact: facts.Ended) -> None:
    container = state.containers[fact.container]
    request, node, spot, reason = container.request, container.node, container.spot, fact.reason
    kind = request.kind
    state.remove_container(container)
    if node.claimed or kind.draws:
        state.timeline.ended(container, state.now_ms)
    _note_break(request, reason)
    if not fact.requeued:
        if reason == "cancelled" or container.dismissed:
            request.cancelled = True
        elif reason != "finished":
            request.failed = True
    elif kind.gang:
        request.restart = True
    else:
        if request.again is None:
            request.again = {}
        request.again[spot.index] = (spot.attempt + 1, container.failures + int(is_failure(reason)))
        request.pending += 1
    if not request.containers and not request.unseen:
        if request.restart and not request.withdrawn:
            _restart(request)
        elif kind.user is not None and (reason == "finished" or reason == "timeout"):
            state.learn_runtime(kind.user, state.now_ms - container.start_ms)
    # Other endings change nothing for the request that they do not change for its whole lane.
    if request.pending and (not request.waits or kind.social or kind.max_running != NEVER):
        state.waits.enqueue(request)
    if node.holds and container.stop_reason is not None:
        for hold in node.holds.copy():
            if container.id in hold.victim_ids:
                state.waits.enqueue(hold.request)  # it starts now, or gives the room up
    state.waits.free(node)
    state.waits.wake(APP, request.app.name)
    _ease(state, request)
    state.seq += 1
    if state.outbox is not None:
        state.outbox.append(
            outputs.Released(
                state.now_ms / 1000,
                state.seq,
                container.id,
                request.app.name,
                request.id,
                spot.index,
                spot.attempt,
                node.name,
                reason,
                fact.requeued,
                fact.exit_code,
            )
        )


def _restart(gang: Request) -> None:
    gang.attempt += 1
    gang.failures += int(is_failure(gang.broken))
    gang.unstarted = gang.pending = gang.count
    gang.next_index = 0
    gang.broken = gang.peers = None
    gang.restart = gang.cancelled = False


def _name_of(dependency: Dependency) -> tuple[str, str]:
    return dependency.app or "", dependency.id


def satisfied(dependent: Request, request: Request, status: Status) -> int:
    """How many of the dependent's `after` are met by the request's ending so; -1 if it can now never run."""
    ties = dependent.accepted.ties
    assert ties is not None
    name = (request.app.name, request.id)
    first: int = bisect_left(ties.after, name, key=_name_of)  # they are sorted, and there are two kinds of `on`
    waits = [other for other in ties.after[first : first + 2] if _name_of(other) == name]
    owned = ties.owner == request.id and dependent.app is request.app
    return -1 if owned or (status != "succeeded" and any(other.on == "success" for other in waits)) else len(waits)


def finished(state: State, fact: facts.Finished) -> None:
    request = _request(state, fact)
    if request.dependents is not None:
        for dependent in request.dependents.values():
            dependent.blockers -= max(0, satisfied(dependent, request, fact.status))
            if not dependent.blockers:
                state.waits.enqueue(dependent)
    state.remove_request(request)
    state.remember(facts.Done(request.accepted, fact.status, state.now_ms))
    state.seq += 1
    if state.outbox is not None:
        state.outbox.append(outputs.Finished(state.now_ms / 1000, state.seq, fact.app, fact.id, fact.status))


def waiting(state: State, fact: facts.Waiting) -> None:
    reason = Reason(fact.code, fact.field, fact.message)
    time = state.now_ms / 1000
    for app, id in fact.requests:
        state.apps[app].requests[id].reason = reason
        announce(state, outputs.Waiting(time, state.seq + 1, app, id, reason.code, reason.message, reason.field))


def relax_due_ms(state: State, request: Request) -> int:
    """When the request's next level of locality opens."""
    if not request.names_places or request.level >= request.kind.last_level:
        return NEVER
    return request.accepted_ms + (request.level + 1) * state.settings.locality_wait_ms


def parked(state: State, fact: facts.Parked) -> None:
    request = _request(state, fact)
    state.waits.park(request, fact.on, relax_due_ms(state, request))
    hold, holds = request.kind.queue.hold, FIRST in fact.on and QUOTA not in fact.on
    if hold is not None and (request.rank < hold.request.rank if holds else hold.request is request):
        state.waits.hold(hold.request, None)  # only a queue's first holds room
    if USER not in fact.on:
        _ease(state, request)


def held(state: State, fact: facts.Held) -> None:
    request = _request(state, fact)
    was_firm = request.firm_hold() is not None
    state.waits.hold(request, hold_of(state, request, fact, state.now_ms))
    if was_firm or fact.victims:
        state.waits.enqueue(request)  # with a firm hold, it is like no other request


def hold_of(state: State, request: Request, fact: facts.Held, since_ms: int) -> Hold | None:
    nodes = {state.nodes.by_name[name]: count for name, count in fact.nodes.items()}
    start_ms = NEVER if fact.start_ms is None else fact.start_ms
    return Hold(request, nodes, start_ms, fact.victims, since_ms) if nodes else None
