"""The state as a series of small records, and back. Equal states give equal records."""

from collections.abc import Iterable, Iterator
from typing import Any

from treadle.core.apply import apply
from treadle.core.books.mix import MixRecord
from treadle.core.folding import fold_nodes, fold_requests
from treadle.core.plan.folding import restore_plan
from treadle.core.plan.timeline import PlanRecord
from treadle.core.snapshot_records import (
    ContainerRecord,
    Footer,
    FreedRecord,
    Header,
    HoldRecord,
    NodeRecord,
    ParkedRecord,
    Progress,
    RequestRecord,
    RuntimesRecord,
)
from treadle.core.snapshot_records import SnapshotRecord as SnapshotRecord
from treadle.core.state import State
from treadle.core.values.model import Container, Reason, Request
from treadle.core.values.vectors import NEVER
from treadle_schemas import facts


def dump(state: State) -> Iterator[SnapshotRecord]:
    count = 0
    for record in _records(state):
        count += 1
        yield record
    yield Footer(count)


def _number(request: Request) -> int:
    return request.number


def _records(state: State) -> Iterator[Any]:
    settings = state.settings
    resting = dict(sorted([(queue.path, queue.rest_ms) for queue in state.resting]))
    counters = (state.now_ms, state.seq, state.accepted, state.allocated)
    yield Header(*counters, state.paused, settings.config, settings.version, resting)
    nodes = [node for node in state.nodes.by_slot if node is not None]
    for node in nodes:
        flags = (node.live, node.silent, node.overdue, node.draining, node.drained)
        yield NodeRecord(node.name, node.slot, node.described, node.overrides, *flags, node.drain_deadline_ms)
    for name in sorted([app.name for app in state.apps.values() if app.restricted]):
        yield facts.Restricted(name, state.apps[name].allow, state.apps[name].deny)
    requests = sorted([request for app in state.apps.values() for request in app.requests.values()], key=_number)
    for request in requests:
        yield request_record(request)
    for container in state.containers.values():
        yield _container_record(container)
    for request in requests:
        hold = request.hold
        if hold is not None:
            held = {node.name: count for node, count in hold.nodes.items()}
            start_ms = None if hold.start_ms == NEVER else hold.start_ms
            yield HoldRecord(facts.Held(request.app.name, request.id, held, start_ms, hold.victims), hold.since_ms)
    yield from state.timeline.dump()
    for request in requests:
        if request.lane is not None:
            yield ParkedRecord(request.number, request.lane.on, request.lane.awake)
    for node in nodes:
        if node in state.waits.freed:
            yield FreedRecord(node.name)
    yield from state.mix.dump()
    yield from state.done_order
    for user, last_two_ms in state.runtimes.items():
        yield RuntimesRecord(user, last_two_ms)


def request_record(request: Request) -> RequestRecord:
    r = request
    record = RequestRecord(r.accepted, r.number, r.accepted_ms, r.count, r.next_index, r.estimate_ms, r.level)
    if r.pending or r.kind.gang or r.withdrawn or r.failed or r.cancelled:
        again = [(index, attempt, failures) for index, (attempt, failures) in (r.again or {}).items()]
        reason = None if r.reason is None else (r.reason.code, r.reason.field, r.reason.message)
        outcome = (r.withdrawn, r.failed, r.cancelled, r.blockers)
        record.progress = Progress(
            r.unstarted, again, *outcome, r.attempt, r.failures, r.broken, r.restart, r.peers, reason
        )
    return record


def _container_record(container: Container) -> ContainerRecord:
    c = container
    stop = None if c.stop_reason is None else (c.stop_reason, c.deadline_ms, c.stopped_ms, c.stop_seq)
    return ContainerRecord(c.request.number, c.spot, c.seq, c.start_ms, c.end_ms, c.failures, stop, c.dismissed)


def restore(records: Iterable[SnapshotRecord]) -> State:
    """Raises `ValueError` unless the records are whole."""
    state = State()
    requests: dict[int, Request] = {}
    untyped: Iterable[Any] = records
    for count, record in enumerate(untyped):
        if type(record) is Footer:
            if record.records != count:
                break
            return state
        _restore(state, requests, record)
    raise ValueError("the snapshot is not whole")


def _restore(state: State, requests: dict[int, Request], record: Any) -> None:
    kind = type(record)
    if kind is ContainerRecord:
        _restore_container(state, requests[record.request], record)
    elif kind is RequestRecord:
        requests[record.number] = restore_request(state, record)
    elif kind is facts.Done:
        state.remember(record)
    elif kind is NodeRecord:
        _restore_node(state, record)
    elif kind is ParkedRecord:
        request = requests[record.request]
        state.waits.park(request, record.on, fold_requests.relax_due_ms(state, request))
        if record.awake and request.lane is not None:
            state.waits.wake_lane(request.lane)
    elif kind is HoldRecord:
        request = state.apps[record.held.app].requests[record.held.id]
        state.waits.hold(request, fold_requests.hold_of(state, request, record.held, record.since_ms))
    elif kind is FreedRecord:
        state.waits.freed.add(state.nodes.by_name[record.node])
    elif kind is RuntimesRecord:
        state.runtimes[record.user] = record.last_two_ms
    elif kind is facts.Restricted:
        apply(state, record)
    elif kind is Header:
        _restore_header(state, record)
    elif isinstance(record, MixRecord):
        state.mix.restore(record)
    elif isinstance(record, PlanRecord):
        restore_plan(state, record)
    else:
        raise ValueError(f"the snapshot holds an unknown record, {kind.__name__}")


def _restore_header(state: State, header: Header) -> None:
    state.now_ms, state.seq, state.paused = header.now_ms, header.seq, header.paused
    state.accepted, state.allocated = header.accepted, header.allocated
    apply(state, facts.Configured(header.config, header.version))
    for path, until_ms in header.resting.items():
        apply(state, facts.Rested(path, until_ms))


def _restore_node(state: State, record: NodeRecord) -> None:
    node = state.nodes.add(record.name, record.slot)
    node.overrides, node.silent, node.overdue = record.overrides, record.silent, record.overdue
    node.draining, node.drained = record.draining, record.drained
    fold_nodes.set_drain_deadline(state, node, record.drain_deadline_ms)
    if record.described is not None:
        fold_nodes.describe(state, node, record.described, record.live)


def restore_request(state: State, record: RequestRecord) -> Request:
    r = state.add_request(record.accepted, record.number, record.accepted_ms)
    r.count, r.next_index, r.estimate_ms, r.level = record.count, record.next_index, record.estimate_ms, record.level
    r.unstarted = r.pending = 0
    p = record.progress
    if p is not None:
        r.unstarted, r.pending = p.unstarted, p.unstarted + len(p.again)
        r.again = {index: (attempt, failures) for index, attempt, failures in p.again} or None
        r.withdrawn, r.failed, r.cancelled, r.blockers = p.withdrawn, p.failed, p.cancelled, p.blockers
        r.attempt, r.failures, r.broken, r.restart, r.peers = p.attempt, p.failures, p.broken, p.restart, p.peers
        state.waits.enqueue(r)
        r.reason = None if p.reason is None else Reason(p.reason[0], p.reason[1], p.reason[2])
    return r


def _restore_container(state: State, request: Request, record: ContainerRecord) -> None:
    node = state.nodes.by_name[record.spot.node]
    container = Container(record.spot, request, node, record.start_ms, record.end_ms, record.seq)
    container.failures, container.dismissed = record.failures, record.dismissed
    state.add_container(container)
    if record.stop is not None:
        reason, deadline_ms, container.stopped_ms, container.stop_seq = record.stop
        state.stop_container(container, reason, deadline_ms)
