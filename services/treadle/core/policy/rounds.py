"""Placing: goes through the queues in fair-share order, and through each queue's requests in theirs.

A round tries every ready request, and the parked ones that the freed room or quota might fit. A request that is left
without room is noted as the round passes it; its hold is made only when a later request finds room that it could use.
"""

from typing import Final

from treadle.core.books.queues import headroom, quota
from treadle.core.books.turns import Turn, Turns, earlier, lead_of
from treadle.core.books.waits import lane_key
from treadle.core.folding import fold_requests
from treadle.core.policy import backfill, lifecycle
from treadle.core.policy.explain import diagnose
from treadle.core.policy.preempt import Preemption, drop_if_spent, may_preempt
from treadle.core.policy.tell import overtaken, tell
from treadle.core.run import Run
from treadle.core.search.eligible import eligible, permitted
from treadle.core.search.offers import Offers
from treadle.core.search.place import Search, Seat, spots
from treadle.core.values.model import Lane, Request
from treadle.core.values.ranked import AFTER_ALL, BEFORE_ALL, Offer, Ranked
from treadle.core.values.vectors import NEVER
from treadle_schemas import facts

HOLDS: Final = 16
"""So many queues hold room at a time: the first in the fair-share order."""
REFUSALS: Final = 8
"""So many lanes in a round are tried, and told, where the room is free but promised."""
VAIN_SEARCHES: Final = 4
LONG_SEARCH: Final = 256
REST_MS: Final = 1000
FAILURE_STEPS: Final = 3


class Culprit(Exception):
    """The core failed while it was placing this request."""

    def __init__(self, app: str, id: str) -> None:
        super().__init__(f"while placing {app}/{id}")
        self.app = app
        self.id = id


def place(run: Run) -> bool:
    """Returns whether work is left."""
    state, waits = run.state, run.state.waits
    roused = sorted([queue.path for queue in state.resting if queue.rest_ms <= run.now_ms])
    for path in roused:
        run.emit(facts.Rested(path, 0))
    again = bool(roused or waits.freed or waits.any_ready())
    state.queues.refresh()
    tried: list[Request] = []
    while again and run.budget > 0:
        stirs, before = waits.stirs, state.allocated
        current = _Round(run, tried, roused)
        current.go()
        if state.allocated != before:
            tried.extend(overtaken(run, tried))
        # What others were given may have put them over their guarantees, and so within reach of preemption.
        again = run.budget <= 0 or waits.stirs != stirs or (current.searched and state.allocated != before)
        run.budget -= 1
    if not again and waits.freed:
        run.emit(facts.Settled())
    tell(run, tried)
    return again


class _Round:
    def __init__(self, run: Run, tried: list[Request], roused: list[str]) -> None:
        self.run = run
        self.state = run.state
        self.tried = tried
        self.roused = roused
        self.search = Search(run.state)
        self.offers = Offers(run.state, self.search)
        self.searched = False
        self.refusals = 0
        self.holders = 0
        self.unheld: list[tuple[Request, int]] = []
        """The requests that were passed and whose holds are not yet renewed, each with its nodes or -1."""

    def go(self) -> None:
        waits = self.state.waits
        turns = self._turns()
        readied = waits.readied
        while self.run.budget > 0:
            turn = turns.first()
            if turn is None:
                waits.tighten()
                return
            if not turns.errands and waits.readied == readied and not self._offer().admits(waits.least):
                return
            queue = turn.queue
            waits.moved[queue] = None
            request = self._next(turn) if waits.lanes else queue.ready.first()
            if queue.blocked.items and not turn.noted:
                self._note(turn, request)
            if request is not None:
                try:
                    self._try(turn, request, turns.leaves > 1)
                except Exception as error:
                    raise Culprit(request.app.name, request.id) from error
                self.offers.tries += 1
            if request is None or turns.leaves > 1:
                turns.put(turn, None if request is None else lead_of(queue))
            if not _has_errand(turn):
                turns.errands.discard(queue)

    def _turns(self) -> Turns:
        """Brings the order up to date, and starts each queue from its front."""
        state, waits = self.state, self.state.waits
        turns = state.turns
        if turns.epoch != state.nodes.epoch:  # shares are parts of the cluster's size
            turns.epoch = state.nodes.epoch
            waits.moved.update(dict.fromkeys(waits.queues))
        for queue in waits.moved:
            turn = turns.of(queue)
            turn.reset()
            turns.put(turn, lead_of(queue))
            if turn.lead is not None and _has_errand(turn):
                turns.errands.add(queue)
            else:
                turns.errands.discard(queue)
        waits.moved.clear()
        for lane in waits.pinned():
            if self._fits_its_nodes(lane):
                turn = turns.of(lane.head.kind.queue)
                if turn.pinned is None:
                    turn.pinned = Ranked()
                    turns.errands.add(turn.queue)
                    waits.moved[turn.queue] = None
                turn.pinned.add(lane.rank, lane)
        return turns

    def _offer(self) -> Offer:
        self.offers.renew()
        return self.offers.free() if self.refusals < REFUSALS else self.offers.unpromised()

    def _fits_its_nodes(self, lane: Lane) -> bool:
        for name in lane.head.nodes:
            node = self.state.nodes.by_name.get(name)
            if node is not None and node.free.slots(lane.head.kind.shape, 1):
                return True
        return False

    def _next(self, turn: Turn) -> Request | None:
        """The queue's first request that is worth a try."""
        queue = turn.queue
        best = queue.ready.first()
        if turn.freed != len(self.state.waits.freed):  # more has come free, which the lanes passed over may fit
            turn.freed, turn.room_rank = len(self.state.waits.freed), BEFORE_ALL
        if queue.short_of_room.items and turn.room_rank != AFTER_ALL:
            best = earlier(best, self._next_for_room(turn))
        if queue.short_of_quota.items and turn.quota_rank != AFTER_ALL:
            lane = queue.short_of_quota.first_admitted(headroom(queue), max(turn.rank, turn.quota_rank))
            turn.quota_rank = AFTER_ALL if lane is None else lane.rank
            best = earlier(best, lane)
        if turn.pinned is not None:
            best = earlier(best, self._next_pinned(turn, turn.pinned))
        if queue.blocked.items and turn.vain_searches < VAIN_SEARCHES and not queue.rest_ms and may_preempt(queue):
            for blocked in queue.blocked.ascending():
                if blocked.rank >= turn.rank:
                    return earlier(best, blocked)
        return best

    def _next_for_room(self, turn: Turn) -> Lane | None:
        offer = self._offer()
        lane = turn.queue.short_of_room.first_admitted(offer, max(turn.rank, turn.room_rank))
        while lane is not None and not self.offers.touch(permitted(self.state, lane.head)):
            lane = turn.queue.short_of_room.first_admitted(offer, lane.rank + 1)
        turn.room_rank = AFTER_ALL if lane is None else lane.rank
        return lane

    def _next_pinned(self, turn: Turn, lanes: Ranked[Lane]) -> Lane | None:
        while (lane := lanes.first()) is not None:
            listed = lanes.first_rank()
            wanting = lane.pinned and lane.rank >= turn.rank and self._fits_its_nodes(lane)
            if wanting and lane.rank == listed:
                return lane
            lanes.discard(listed)
            if wanting:  # its first request has started
                lanes.add(lane.rank, lane)
        return None

    def _note(self, turn: Turn, passing: Request | None) -> None:
        """Notes the queue's first blocked request, once the round has passed it."""
        queue = turn.queue
        lane = queue.blocked.first()
        if lane is None or (passing is not None and lane.rank >= passing.rank):
            return
        turn.noted = True
        if self.holders < HOLDS:
            self.holders += 1
            self.unheld.append((lane.head, -1))

    def _try(self, turn: Turn, request: Request, contested: bool) -> None:
        run, state, kind = self.run, self.state, request.kind
        shut = state.paused or request.blockers > 0
        shut = shut or (kind.draws and state.timeline.shut(request, run.now_ms) is not None)
        self.search.met_promise = False
        if request.level < kind.last_level:
            lifecycle.relax_if_due(run, request)
        lane = self._lane_ahead(request)
        if not shut:
            seats = self._seats(request, self._wanted(request, contested), lane)
            if seats:
                fact = facts.Placed(request.app.name, request.id, spots(state, request, seats))
                run.facts.append(fact)
                fold_requests.place(state, request, fact)
                run.budget -= len(fact.spots)
                return
        if drop_if_spent(run, request) or (not shut and self._preempt(turn, request)):
            return
        self._refuse(turn, request, lane)

    def _lane_ahead(self, request: Request) -> Lane | None:
        """The request's lane, or the one that it would join at the back, if that is parked."""
        lanes = self.state.waits.lanes
        lane = (request.lane or lanes.get(lane_key(request))) if lanes else None
        return lane if lane is not None and not lane.awake and lane.rank <= request.rank else None

    def _wanted(self, request: Request, contested: bool) -> int:
        """How many containers to place in this turn."""
        state, kind = self.state, request.kind
        wanted = request.pending
        if kind.queue.limited or kind.max_running != NEVER:
            allowed = quota(request).count
            if kind.draws and allowed < wanted:  # its queue was charged when the reservation was granted
                promised = state.timeline.promised(request, eligible(state, request, request.level), state.now_ms)
                allowed = max(allowed, min(promised, kind.max_running - len(request.containers)))
            if allowed < request.needed():
                return 0
            wanted = min(wanted, allowed)
            if contested and not kind.gang and kind.queue.limited:
                wanted = min(wanted, max(1, int(allowed * kind.queue.portion / 4)))
        if wanted == 1 or kind.gang:
            return wanted
        if contested:
            # Queues alternate container by container; but while room is plenty, a few at once change no outcome.
            plenty = 0 if request.names_places else state.ledger.free.candidates(kind.shape, permitted(state, request))
            wanted = min(wanted, max(1, int(plenty.bit_count() * kind.queue.portion / 4)))
        return min(wanted, max(1, self.run.budget))

    def _seats(self, request: Request, wanted: int, lane: Lane | None) -> list[Seat]:
        if not wanted or not self.state.ledger.spare.holds(request.kind.shape, request.needed()):
            return []
        among = -1
        if lane is not None and lane.short_of_room and not lane.pinned and not request.kind.draws:
            self.offers.renew()
            among = self.offers.nodes  # the lane found no room elsewhere, and none has come
        seats = self.search.find(request, wanted, among)
        while seats and self.unheld and self._hold_against(seats):
            seats = self.search.find(request, wanted, among)
        return seats

    def _hold_against(self, seats: list[Seat]) -> bool:
        """Renews the holds of the passed requests that could use these seats, until one stands on them."""
        state = self.state
        position = 0
        while position < len(self.unheld):
            passed, nodes = self.unheld[position]
            if nodes == -1:
                nodes = state.ledger.empty.candidates(passed.kind.shape, eligible(state, passed, passed.level))
                self.unheld[position] = (passed, nodes)
            contested = [seat.node for seat in seats if nodes >> seat.node.slot & 1]
            if not contested:
                position += 1
                continue
            del self.unheld[position]
            if passed.waits:
                backfill.hold_for(self.run, self.search, passed, nodes, contested[0])
                self.search.passed.add(passed)
                if passed.hold is not None and any(node in passed.hold.nodes for node in contested):
                    return True
        return False

    def _preempt(self, turn: Turn, request: Request) -> bool:
        queue = turn.queue
        is_parked = request.lane is not None and not request.lane.awake
        if (is_parked and (queue.rest_ms or turn.vain_searches >= VAIN_SEARCHES)) or not may_preempt(queue):
            return False
        if queue.rest_ms and turn.vain_searches:
            return False
        preemption = Preemption(self.run)
        if preemption.make_room(request):
            self.run.budget -= preemption.looked_at
            return True
        self.searched = True
        turn.vain_searches += 1
        if preemption.looked_at > LONG_SEARCH and queue.path not in self.roused and not queue.rest_ms:
            self.run.emit(facts.Rested(queue.path, self.run.now_ms + REST_MS))
        return False

    def _refuse(self, turn: Turn, request: Request, lane: Lane | None) -> None:
        """Parks the request, and with it those like it."""
        kind, told = request.kind, request.reason
        turn.rank = max(turn.rank, request.rank + 1)
        self.refusals += int(self.search.met_promise)
        if lane is not None and lane.short_of_room and not kind.bounded():
            on = lane.on  # nothing but room can be in its way
            if request.lane is lane and told is not None and not (self.search.met_promise and told.code == "capacity"):
                return
        else:
            on = diagnose(self.state, request).on
        if lane is None or request.lane is not lane or lane.on != on:
            self.run.emit(facts.Parked(request.app.name, request.id, on))
            self.run.budget -= FAILURE_STEPS
        self.tried.append(request)


def _has_errand(turn: Turn) -> bool:
    """Whether the queue may have something to do even if no room is on offer."""
    queue = turn.queue
    if queue.ready.items or queue.short_of_quota.items or turn.pinned is not None:
        return True
    # A parent's use changes without its children being looked at again.
    return bool(queue.blocked.items) and (may_preempt(queue) or (queue.parent is not None and queue.parent.guaranteed))
