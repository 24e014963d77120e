"""From a draft to facts, and what follows when stages lose their place."""

from treadle.core.plan.claims import Reservation, StageBooking, order_of
from treadle.core.plan.draft import Draft
from treadle.core.plan.dumping import counts
from treadle.core.policy import lifecycle
from treadle.core.run import Run
from treadle.core.values.model import Request
from treadle_schemas import plan


def planned(bookings: list[StageBooking]) -> list[plan.Planned]:
    return [
        plan.Planned(booking.stage.index, booking.when.start_ms, booking.when.end_ms, counts(booking))
        for booking in sorted(bookings, key=order_of)
    ]


def commit(run: Run, draft: Draft, cause: str) -> None:
    """Takes the draft back, and emits what it changed in bookings that keep their times."""
    changes = draft.changes()
    draft.undo()
    for booking, nodes in changes:
        reservation = booking.reservation
        run.emit(plan.Repacked(reservation.app, reservation.id, booking.stage.index, nodes, cause))


def waiting_on(run: Run, reservation: Reservation, stages: list[int]) -> list[Request]:
    """The requests that wait for these stages."""
    found: list[Request] = []
    for index in stages:
        key = reservation.stages[index].kind.draws_on
        if key in run.state.timeline.stages and key in run.state.timeline.drawers:
            found.extend(run.state.timeline.drawers[key].ascending())
    return found


def strand(run: Run, requests: list[Request], cause: str) -> None:
    """Cancels what waits of them. Their running containers stay."""
    for request in requests:
        if lifecycle.is_live(run, request):
            lifecycle.cancel(run, request, cause, keep_running=True)
