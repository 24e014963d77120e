"""Finds times for a reservation's stages, each as early as fits, in the reservation's mode.

The search is bounded in steps. As they run out it first stops repacking others, then tries ever fewer of the possible
starts, and at last gives up.
"""

from typing import Final

from treadle.core.plan.claims import Reservation, Stage, StageBooking
from treadle.core.plan.draft import Draft
from treadle.core.plan.pack import pack
from treadle.core.plan.starts import later_starts, over_max

REPACKING_STEPS: Final = 30_000
CAREFUL_STEPS: Final = 60_000
STEPS: Final = 200_000
ORDERS: Final = 24
"""So many orders of the stages are tried in the mode `all`."""


class Planner:
    def __init__(self, draft: Draft, reservation: Reservation, haste: int = 1) -> None:
        """The steps are divided by `haste`."""
        self.draft = draft
        self.reservation = reservation
        self.failed: Stage | None = None
        """The stage that found no room."""
        self.gave_up = False
        self._repacking_ends = draft.steps + REPACKING_STEPS // haste
        self._care_ends = draft.steps + CAREFUL_STEPS // haste
        self._search_ends = draft.steps + STEPS // haste

    def plan(self, stages: list[Stage], earliest_ms: int, deadline_ms: int) -> list[StageBooking]:
        """Enters the stages in the draft. If they do not fit, it changes nothing and returns none."""
        self.draft.state.queues.refresh()
        mode, mark = self.reservation.promise.mode, self.draft.mark()
        if mode == "all":
            found = self._all(stages, earliest_ms, deadline_ms)
        elif mode == "any":
            found = self._any(stages, earliest_ms, deadline_ms)
        else:
            found = self._in_order(stages, earliest_ms, deadline_ms, gaps=mode == "order")
        if not found:
            self._spent()
            self.draft.undo(mark)
        return found

    def _any(self, stages: list[Stage], earliest_ms: int, deadline_ms: int) -> list[StageBooking]:
        for stage in stages:
            booking = self._earliest(stage, earliest_ms, deadline_ms)
            if booking is not None:
                return [booking]
        return []

    def _all(self, stages: list[Stage], earliest_ms: int, deadline_ms: int) -> list[StageBooking]:
        """A stage that finds its times taken by those before it changes places with them, and all start again."""
        mark = self.draft.mark()
        orders = [stages]
        failed = None
        for order in orders:
            found: list[StageBooking] = []
            for stage in order:
                booking = self._earliest(stage, earliest_ms, deadline_ms)
                if booking is None:
                    break
                found.append(booking)
            else:
                return found
            failed = self.failed if failed is None or not found else failed
            if not found or self.gave_up:
                break
            self.draft.undo(mark)
            count = len(found)
            for place in range(count):
                other = [*order[:place], order[count], *order[place:count], *order[count + 1 :]]
                if other not in orders and len(orders) < ORDERS:
                    orders.append(other)
        self.failed = failed
        return []

    def _in_order(self, stages: list[Stage], earliest_ms: int, deadline_ms: int, gaps: bool) -> list[StageBooking]:
        mark = self.draft.mark()
        found: list[StageBooking] = []
        while len(found) < len(stages):
            start_ms = found[-1].when.end_ms if found else earliest_ms
            later_ms = sum([stage.duration_ms for stage in stages[len(found) + 1 :]])
            booking = self._earliest(stages[len(found)], start_ms, deadline_ms - later_ms)
            if booking is None:
                return []
            if gaps or not found or booking.when.start_ms == start_ms:
                found.append(booking)
            else:
                earliest_ms = found[0].when.start_ms + booking.when.start_ms - start_ms
                self.draft.undo(mark)
                found = []
        return found

    def _earliest(self, stage: Stage, earliest_ms: int, deadline_ms: int) -> StageBooking | None:
        self.failed = stage
        last_ms = deadline_ms - stage.duration_ms
        first = StageBooking(self.reservation, stage, earliest_ms)
        if last_ms < earliest_ms or self._spent():
            return None
        if self._try(first):
            return first
        stride = waited = 0
        skipped_ms = None
        for start_ms in later_starts(self.draft, first, last_ms) if last_ms > earliest_ms else ():
            if self._spent():
                return None
            if waited < stride:
                waited, skipped_ms = waited + 1, start_ms
                continue
            booking = StageBooking(self.reservation, stage, start_ms)
            if self._try(booking):
                return booking
            waited, skipped_ms = 0, None
            if self.draft.steps > self._care_ends:
                stride = 2 * stride + 1
        if skipped_ms is None:
            return None
        booking = StageBooking(self.reservation, stage, skipped_ms)
        return booking if self._try(booking) else None

    def _spent(self) -> bool:
        self.gave_up = self.draft.steps >= min(self._search_ends, self.draft.last_step)
        return self.gave_up

    def _try(self, booking: StageBooking) -> bool:
        draft, mark = self.draft, self.draft.mark()
        draft.steps += 40
        draft.enter(booking)
        allowed = True
        if self.reservation.queue.limited:
            others = draft.meeting(booking)
            draft.steps += 4 * len(others)
            allowed = over_max(self.reservation, booking.stage, booking.when, others) is None
        if allowed and pack(draft, booking, self._repacking_ends):
            return True
        draft.undo(mark)
        return False
