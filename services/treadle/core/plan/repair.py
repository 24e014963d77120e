"""Mends the plan after nodes, labels or rules have changed: repack in place, else move inside the window, else drop.

Reservations are looked at oldest first, and one that finds no room takes it from newer ones, which come next. So the
newest moves or drops first.
"""

from collections.abc import Callable
from typing import Final

from treadle.core.plan import promises
from treadle.core.plan.claims import OVER, Booking, Reservation, StageBooking, order_of
from treadle.core.plan.commit import commit, planned, strand, waiting_on
from treadle.core.plan.draft import Draft
from treadle.core.plan.pack import fill, pack
from treadle.core.plan.planner import Planner
from treadle.core.plan.refusal import never
from treadle.core.plan.seating import Use
from treadle.core.plan.usable import usable
from treadle.core.run import Run
from treadle.core.values.model import Node
from treadle.core.values.vectors import NEVER
from treadle_schemas import plan

CAUSE: Final = "nodes, labels or rules changed"
REPACKING_STEPS: Final = 10_000
STEPS: Final = 120_000
"""Once a reservation's repair has taken so many, it repacks no more and takes the first way out that it finds."""
STEPS_IN_THE_BUDGET: Final = 10
"""So many steps of a draft take about as long as one of `decide`."""


def repair(run: Run) -> None:
    """Takes half of the budget, so that windows open and other work starts while a great loss is being repaired."""
    budget = run.budget // 2
    left = budget
    while left >= 0:
        reservation = run.state.timeline.suspects.first()
        if reservation is None:
            break
        mending = _Repair(run, reservation)
        mending.go()
        left -= 2 + mending.draft.steps // STEPS_IN_THE_BUDGET
    run.budget -= budget - max(0, left)


class _Repair:
    def __init__(self, run: Run, reservation: Reservation) -> None:
        self.run = run
        self.state = run.state
        self.reservation = reservation
        self.draft = Draft(run.state, ailing=True)
        self.lingers = False
        self.moved: list[StageBooking] = []
        self.left: list[int] = []
        self._overrules = False

    def go(self) -> None:
        draft, reservation = self.draft, self.reservation
        bookings = [booking for booking in reservation.booked() if booking.phase != OVER]
        for booking in bookings:
            self._strip(booking)
        broken = [booking for booking in bookings if booking.size < booking.stage.count and not self._refill(booking)]
        if broken and not self._move(bookings, broken):
            draft.undo()
            self._drop(broken[0])
            return
        if not broken:
            for booking in bookings:
                self._leave_ailing_nodes(booking)
        self._emit()

    def _strip(self, booking: StageBooking) -> None:
        """Gives up the claims on nodes that it may not use, and those that older bookings have no room beside."""
        state, draft = self.state, self.draft
        for node in state.nodes.each(booking.nodes & ~usable(state, booking.stage)):
            running = self._running(booking, node)
            self.lingers |= running > 0
            draft.put(booking, node, min(running, booking.count_on(node)))
        draft.before = booking.number + 1
        strained = [node.slot for node in booking.claims if node in state.timeline.strained]
        for slot in sorted(strained):
            node = state.nodes.at(slot)
            room = draft.claims.room_for(booking, node, draft.beside(booking, node), booking.count_on(node))
            draft.put(booking, node, room)
        draft.before = NEVER
        draft.steps += 20 + len(booking.claims) // 4

    def _running(self, booking: StageBooking, node: Node) -> int:
        """How many of the containers that were promised on the node run, rounded up."""
        if not booking.is_open():
            return 0
        use = Use(booking.claims[node], list(node.containers.values()))
        return max(1, use.claim.count - use.slots(booking.shape)) if use.promised else 0

    def _refill(self, booking: StageBooking) -> bool:
        draft = self.draft
        mark = draft.mark()
        if self._pack(booking, 1):
            return True
        fill(draft, booking, booking.stage.count - booking.size)
        if self._overrule(lambda: self._pack(booking, 4), draft.meeting(booking)):
            return True
        draft.undo(mark)
        return False

    def _pack(self, booking: StageBooking, haste: int) -> bool:
        return pack(self.draft, booking, min(STEPS, self.draft.steps + REPACKING_STEPS // haste))

    def _overrule(self, attempt: Callable[[], bool], others: list[Booking]) -> bool:
        """Makes the attempt while overlooking the newer of the others: as few as it takes, from the newest back."""
        draft, mark = self.draft, self.draft.mark()
        numbers = sorted({other.number for other in others if other.number > self.reservation.number})
        fits, fails = -1, len(numbers)
        while fails - fits > 1 and (fits < 0 or draft.steps < STEPS):
            middle = 0 if fits < 0 else (fits + fails) // 2
            draft.before = numbers[middle]
            fits, fails = (middle, fails) if attempt() else (fits, middle)
            draft.undo(mark)
        done = False
        if fits >= 0:
            draft.before = numbers[fits]
            done = attempt()
        draft.before = NEVER
        self._overrules |= done
        return done

    def _move(self, bookings: list[StageBooking], broken: list[StageBooking]) -> bool:
        """Tries to keep the stages that are whole where they are, and then only those that have begun."""
        promise = self.reservation.promise
        ordered = promise.mode == "order" or promise.mode == "order_no_gap"
        unbegun = [each for each in bookings if each in broken or not each.is_open() or promise.every_ms]
        for moving in [unbegun] if ordered or promise.every_ms or unbegun == broken else [broken, unbegun]:
            mark = self.draft.mark()
            for booking in moving:
                self.draft.remove(booking)
            self.left = [booking.stage.index for booking in moving]
            if self._replan(4) or self._overrule(lambda: self._replan(16), list(self.draft.claims.bookings)):
                return True
            self.draft.undo(mark)
        return False

    def _replan(self, haste: int) -> bool:
        reservation, promise = self.reservation, self.reservation.promise
        stages = reservation.stages if promise.mode == "any" else [reservation.stages[index] for index in self.left]
        kept = [each.when.end_ms for each in reservation.booked() if each.stage.index not in self.left]
        for earliest_ms, deadline_ms in promises.windows(promise, reservation.made_ms, self.run.now_ms):
            if kept and promise.mode != "all":
                earliest_ms = max(earliest_ms, max(kept))
                if promise.mode == "order_no_gap":
                    deadline_ms = min(deadline_ms, max(kept) + sum([stage.duration_ms for stage in stages]))
            self.moved = Planner(self.draft, reservation, haste).plan(stages, earliest_ms, deadline_ms)
            if self.moved:
                return True
        return False

    def _leave_ailing_nodes(self, booking: StageBooking) -> None:
        """Only as far as there is room elsewhere: the node may well be back in time."""
        draft = self.draft
        draft.ailing = False
        for node in self.state.nodes.each(booking.nodes & ~self.state.nodes.ready):
            mark = draft.mark()
            draft.put(booking, node, min(self._running(booking, node), booking.count_on(node)))
            if not self._pack(booking, 4):
                draft.undo(mark)
                break

    def _emit(self) -> None:
        run, reservation, draft = self.run, self.reservation, self.draft
        app, id = reservation.app, reservation.id
        stages = planned(self.moved)
        displaced = self._displaced() if self._overrules else {}
        cause = f"the repair of {reservation.title()}"
        commit(run, draft, cause)
        if stages:
            unplanned = [index for index in self.left if all(stage.stage != index for stage in stages)]
            stranded = waiting_on(run, reservation, unplanned)
            run.emit(plan.Moved(app, id, self.left, stages, CAUSE))
            strand(run, stranded, f"{reservation.title()} moved to another stage")
        for other, nodes in displaced.items():
            run.emit(plan.Displaced(other.app, other.id, sorted(nodes), cause))
        run.emit(plan.Reviewed(app, id, self.lingers))

    def _displaced(self) -> dict[Reservation, set[str]]:
        """The newer reservations that no longer fit where the draft has made claims, oldest first."""
        claims = self.draft.claims
        found: dict[StageBooking, set[str]] = {}
        for node in self.draft.edited():
            for other, claim in claims.on.get(node, {}).items():
                if isinstance(other, StageBooking) and other.number > self.reservation.number:
                    older = claims.beside(other, node, other.number + 1)
                    if claims.room_for(other, node, older, claim.count) < claim.count:
                        found.setdefault(other, set()).add(node.name)
        displaced: dict[Reservation, set[str]] = {}
        for booking in sorted(found, key=order_of):
            displaced.setdefault(booking.reservation, set()).update(found[booking])
        return displaced

    def _drop(self, broken: StageBooking) -> None:
        run, reservation, stage = self.run, self.reservation, broken.stage
        hopeless = never(self.state, reservation, stage)
        why = f"stages[{stage.index}]: no room is left before its deadline" if hopeless is None else str(hopeless)
        stranded = waiting_on(run, reservation, sorted(reservation.bookings))
        run.emit(plan.Dropped(reservation.app, reservation.id, f"{CAUSE}; {why}"))
        strand(run, stranded, f"{reservation.title()} was dropped")
