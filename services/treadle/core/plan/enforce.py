"""Keeps the promises: opens and closes windows, stops borrowers in time, and takes lent room back."""

from itertools import islice
from typing import Final

from treadle.core.plan import drawing
from treadle.core.plan.claims import LENT, ORDER_BITS, Booking, Maintenance, StageBooking, need_of, order_of
from treadle.core.plan.seating import Use
from treadle.core.policy import lifecycle
from treadle.core.run import Run
from treadle.core.search.eligible import eligible
from treadle.core.search.tally import Tally
from treadle.core.values.model import Container, Node, Request
from treadle.core.values.vectors import Vector
from treadle_schemas import facts, plan
from treadle_schemas.values import EndReason

RECALL_MS: Final = 60_000
"""Work that borrowed an open window's room gets its grace, but no more than this."""
REQUESTS_AT_ONCE: Final = 512
REQUESTS_IN_VAIN: Final = 32


def _advance(run: Run, booking: Booking, step: plan.Step) -> None:
    run.budget -= 1 + len(booking.claims) // 4
    if isinstance(booking, StageBooking):
        run.emit(plan.StageAdvanced(booking.reservation.app, booking.reservation.id, booking.stage.index, step))
    elif isinstance(booking, Maintenance):
        run.emit(plan.MaintenanceAdvanced(booking.node.name, booking.when.start_ms, booking.when.end_ms, step))


def close_windows(run: Run) -> bool:
    """Ends the windows whose time is up, as far as no other step comes before them. Returns whether more are due."""
    while True:
        booking = run.state.timeline.steps.first()
        if booking is None or booking.when.end_ms > run.now_ms:
            return False
        if run.budget <= 0:
            return True
        _advance(run, booking, "over")


def advance_windows(run: Run) -> bool:
    """Returns whether more steps are due."""
    timeline, now_ms = run.state.timeline, run.now_ms
    while run.budget > 0:
        booking, far = timeline.steps.first(), timeline.far.first()
        if booking is not None and timeline.steps.first_rank() >> ORDER_BITS <= now_ms:
            _advance(run, booking, "over" if booking.when.end_ms <= now_ms else "lent" if booking.is_open() else "open")
        elif far is not None and far.next_start_ms() - timeline.lead_ms <= now_ms:
            _advance(run, far, "near")
        else:
            for window in sorted(timeline.emptying, key=order_of):
                _advance(run, window, "empty")
            return False
    return True


def _evict(run: Run, container: Container, booking: Booking, by_ms: int) -> None:
    reason: EndReason = "drained" if isinstance(booking, Maintenance) else "preempted"
    if container.stop_reason is None:
        by_ms = min(by_ms, run.now_ms + container.request.kind.spec.grace_ms)
    if by_ms < container.deadline_ms:
        run.emit(facts.Stopping(container.id, container.stop_reason or reason, by_ms, booking.title()))
        run.budget -= 1


def _break_gangs(run: Run, stopped: list[Container]) -> None:
    lifecycle.stop(run, stopped, "preempted")  # they are stopping already, so this reaches only the rest of their gangs


def clear_nodes(run: Run) -> bool:
    """Stops the borrowers whose time has come. Returns whether anything is due now."""
    state, timeline, now_ms = run.state, run.state.timeline, run.now_ms
    due: list[Node] = []
    for node in timeline.clearing.evicting(state.paused).ascending():
        if timeline.clearing.eviction_due_ms(node) > now_ms:
            break
        due.append(node)
    for node in due:
        if run.budget <= 0:
            break
        evictions = [each for each in timeline.clearing.evictions(node, state.paused) if each.due_ms <= now_ms]
        for eviction in evictions:
            _evict(run, eviction.container, eviction.booking, max(now_ms, eviction.by_ms))
        _break_gangs(run, [eviction.container for eviction in evictions])
        run.budget -= 1 + len(node.containers) // 4
    return bool(due) and min(timeline.next_deadline_ms(state.paused), state.timers.next_other_ms()) <= now_ms


def recall(run: Run) -> bool:
    """Takes lent room back for the requests that placing has left waiting. Returns whether it stopped anything."""
    timeline, before = run.state.timeline, len(run.facts)
    if timeline.called and not run.state.paused:
        for booking in sorted(timeline.called, key=order_of):
            if run.budget > 0 or len(run.facts) == before:
                _Recall(run, booking).go()
    return len(run.facts) > before


class _Recall:
    """It does not remember what it stopped before. As those are the first to be picked, it picks the same again."""

    def __init__(self, run: Run, booking: StageBooking) -> None:
        self.run = run
        self.booking = booking
        self.wanted: dict[Node, Vector] = {}
        self._owed: dict[str, list[tuple[Node, Use]]] = {}
        self._counts: dict[Node, int] = {}

    def go(self) -> None:
        in_vain = 0
        for request in islice(self.run.state.timeline.drawers[self.booking.key].ascending(), REQUESTS_AT_ONCE):
            in_vain += int(not self._ask(request))
            if in_vain == REQUESTS_IN_VAIN:
                break
        for node, wanted in self.wanted.items():
            self._clear(node, wanted)

    def _ask(self, request: Request) -> bool:
        """Notes on which nodes the stage owes the request room."""
        state, kind = self.run.state, request.kind
        most = min(request.pending, kind.max_running - len(request.containers))
        most = min(most, drawing.within_quota(self.booking, request))
        if request.blockers or most < request.needed():
            return False
        nodes = eligible(state, request, request.level) & self.booking.nodes
        tally = Tally(state, request)
        for node, use in self._nodes_owing(request) if nodes else ():
            if nodes >> node.slot & 1:
                owed = max(use.slots(kind.shape), use.claim.count - len(use.promised)) - self._counts.get(node, 0)
                count = tally.allowance(node, min(owed, node.total.slots(kind.shape, most), most - tally.size))
                if count:
                    tally.add(node, count)
                if tally.size == most:
                    break
        if tally.size < request.needed():
            return False
        for node, count in tally.nodes.items():
            self._counts[node] = self._counts.get(node, 0) + count
            self.wanted.setdefault(node, Vector()).add(need_of(kind.shape, count))
        return True

    def _nodes_owing(self, request: Request) -> list[tuple[Node, Use]]:
        """First those on which nothing more need be stopped."""
        shape = request.kind.shape
        if shape.key not in self._owed:
            coming: list[tuple[Node, Use]] = []
            taken: list[tuple[Node, Use]] = []
            for node, use in drawing.unspent(self.run.state.nodes, self.booking, shape, self.booking.nodes):
                room = node.free.copy()
                for container in node.containers.values():
                    if container.stop_reason is not None:
                        room.take(container.request.kind.shape, container.gpus, -1)
                (coming if room.slots(shape, 1) else taken).append((node, use))
            self._owed[shape.key] = coming + taken
        return self._owed[shape.key]

    def _clear(self, node: Node, wanted: Vector) -> None:
        run = self.run
        seating = run.state.timeline.seating(node, run.now_ms, list(node.containers.values()))
        for booking in seating.uses:
            if booking.phase == LENT:
                seating.lend(booking)
        left = seating.uses[self.booking].left
        for name, exact in wanted.amounts():
            seating.room.put(name, seating.room.get(name) - min(exact, left.get(name)))
        stopped = seating.unseated()
        for container in stopped:
            _evict(run, container, self.booking, run.now_ms + RECALL_MS)
        _break_gangs(run, stopped)
