"""What each of the plan's facts, and each of its snapshot records, does to the state."""

from collections.abc import Callable
from typing import Any, Final

from treadle.core.folding.announce import announce
from treadle.core.plan import records
from treadle.core.plan.claims import AHEAD, EMPTY, LENT, OPEN, OVER, Booking, Maintenance, Reservation, StageBooking
from treadle.core.plan.when import When
from treadle.core.state import State
from treadle_schemas import outputs, plan

_PHASES: Final = {"open": OPEN, "lent": LENT, "empty": EMPTY, "over": OVER}


def _reservation(state: State, fact: plan.ReservationFact) -> Reservation:
    return state.timeline.reservations[fact.app, fact.id]


def _add(state: State, app: str, id: str, promise: plan.Promise, made_ms: int) -> Reservation:
    timeline = state.timeline
    timeline.granted += 1
    reservation = Reservation(app, id, promise, state.queues.by_path[promise.queue], timeline.granted, made_ms)
    timeline.reservations[app, id] = reservation
    return reservation


def _book(state: State, reservation: Reservation, stages: list[plan.Planned]) -> None:
    for planned in stages:
        booking = StageBooking(reservation, reservation.stages[planned.stage], planned.start_ms)
        reservation.bookings[planned.stage] = booking
        state.timeline.enter(booking)
        _put(state, booking, planned.nodes)
        state.timeline.offer(booking)


def _put(state: State, booking: Booking, nodes: dict[str, int]) -> None:
    for name, count in nodes.items():
        state.timeline.put(booking, state.nodes.by_name[name], count)


def _release(state: State, booking: Booking) -> None:
    if booking.phase != OVER:
        state.timeline.offer(booking)
        state.timeline.leave(booking)
        for node in list(booking.claims):
            state.timeline.claims.put(booking, node, 0)
        booking.phase, booking.near = OVER, False


def _remove(state: State, reservation: Reservation) -> None:
    for booking in reservation.bookings.values():
        _release(state, booking)
    reservation.bookings.clear()
    state.timeline.clear(reservation)
    del state.timeline.reservations[reservation.app, reservation.id]


def _times(reservation: Reservation) -> list[outputs.PlannedStage]:
    return [
        outputs.PlannedStage(booking.stage.index, booking.when.start_ms / 1000, booking.when.end_ms / 1000)
        for booking in reservation.booked()
    ]


def _granted(state: State, fact: plan.Granted) -> None:
    _book(state, _add(state, fact.app, fact.id, fact.promise, state.now_ms), fact.planned)
    _announce_grant(state, fact)


def _announce_grant(state: State, fact: plan.ReservationFact) -> None:
    times = _times(_reservation(state, fact))
    announce(state, outputs.Reserved(state.now_ms / 1000, state.seq + 1, fact.app, fact.id, times))


def _repacked(state: State, fact: plan.Repacked) -> None:
    booking = _reservation(state, fact).bookings[fact.stage]
    state.timeline.offer(booking)
    _put(state, booking, fact.nodes)


def _moved(state: State, fact: plan.Moved) -> None:
    reservation = _reservation(state, fact)
    before = _times(reservation)
    for stage in fact.left:
        _release(state, reservation.bookings.pop(stage))
    _book(state, reservation, fact.planned)
    times = _times(reservation)
    if times != before:
        announce(state, outputs.ReservationMoved(state.now_ms / 1000, state.seq + 1, fact.app, fact.id, times))


def _dropped(state: State, fact: plan.Dropped) -> None:
    _remove(state, _reservation(state, fact))
    announce(state, outputs.ReservationDropped(state.now_ms / 1000, state.seq + 1, fact.app, fact.id, fact.message))


def _unreserved(state: State, fact: plan.Unreserved) -> None:
    _remove(state, _reservation(state, fact))


def _advance(state: State, booking: Booking, step: plan.Step) -> None:
    timeline, when = state.timeline, booking.when
    if step == "over" and not when.every_ms:
        _release(state, booking)
        return
    if step != "near" and step != "empty":
        timeline.offer(booking)
    timeline.leave(booking)
    if step == "near":
        booking.near = True
    elif step == "over":
        later_ms = when.start_from(state.now_ms) - when.start_ms
        booking.near = booking.near and booking.is_open() and later_ms == when.every_ms
        booking.phase, when.start_ms, when.end_ms = AHEAD, when.start_ms + later_ms, when.end_ms + later_ms
    else:
        booking.near = booking.near and booking.is_open()
        booking.phase = _PHASES[step]
    timeline.enter(booking)


def _stage_advanced(state: State, fact: plan.StageAdvanced) -> None:
    reservation = _reservation(state, fact)
    booking = reservation.bookings[fact.stage]
    _advance(state, booking, fact.step)
    if all(each.phase == OVER for each in reservation.bookings.values()):
        _remove(state, reservation)
    elif reservation.lingers if fact.step == "over" else booking.nodes & ~state.nodes.ready:
        # Its containers no longer tie it to nodes that it may not use; or an ailing node has not come back in time.
        state.timeline.suspect(reservation)


def _displaced(state: State, fact: plan.Displaced) -> None:
    state.timeline.suspect(_reservation(state, fact))
    state.timeline.strained.update([state.nodes.by_name[name] for name in fact.nodes])


def _reviewed(state: State, fact: plan.Reviewed) -> None:
    reservation = _reservation(state, fact)
    reservation.lingers = fact.lingers
    state.timeline.clear(reservation)


def _add_window(state: State, window: Maintenance) -> None:
    state.timeline.maintenance.setdefault(window.node, []).append(window)
    state.timeline.enter(window)
    state.timeline.put(window, window.node, 1)


def _maintenance_planned(state: State, fact: plan.MaintenancePlanned) -> None:
    node = state.nodes.by_name[fact.node]
    _add_window(state, Maintenance(node, When(fact.start_ms, fact.end_ms)))
    state.timeline.doubt(node)


def _maintenance_advanced(state: State, fact: plan.MaintenanceAdvanced) -> None:
    node = state.nodes.by_name[fact.node]
    windows = state.timeline.maintenance[node]
    window = next(each for each in windows if (each.when.start_ms, each.when.end_ms) == (fact.start_ms, fact.end_ms))
    _advance(state, window, fact.step)
    if fact.step == "empty":
        announce(state, outputs.Drained(state.now_ms / 1000, state.seq + 1, node.name))
    elif fact.step == "over":
        windows.remove(window)
        if not windows:
            del state.timeline.maintenance[node]


def _maintenance_cancelled(state: State, fact: plan.MaintenanceCancelled) -> None:
    for window in state.timeline.maintenance.pop(state.nodes.by_name[fact.node]):
        _release(state, window)


_FOLDS: Final[dict[type, Callable[[State, Any], None]]] = {
    plan.Granted: _granted,
    plan.Regranted: _announce_grant,
    plan.Repacked: _repacked,
    plan.Moved: _moved,
    plan.Dropped: _dropped,
    plan.Unreserved: _unreserved,
    plan.StageAdvanced: _stage_advanced,
    plan.Displaced: _displaced,
    plan.Reviewed: _reviewed,
    plan.MaintenancePlanned: _maintenance_planned,
    plan.MaintenanceAdvanced: _maintenance_advanced,
    plan.MaintenanceCancelled: _maintenance_cancelled,
}


def apply_plan(state: State, fact: object) -> None:
    _FOLDS[type(fact)](state, fact)


def restore_plan(state: State, record: records.PlanRecord) -> None:
    """Called after all nodes, requests and containers are back."""
    timeline, piece = state.timeline, record.piece
    if isinstance(piece, records.ReservationRecord):
        reservation = _add(state, piece.app, piece.id, piece.promise, piece.made_ms)
        reservation.lingers = piece.lingers
        if piece.suspect:
            timeline.suspect(reservation)
    elif isinstance(piece, records.StageRecord):
        reservation = timeline.reservations[piece.app, piece.id]
        booking = StageBooking(reservation, reservation.stages[piece.stage], piece.start_ms)
        reservation.bookings[piece.stage] = booking
        booking.phase, booking.near = piece.phase, piece.near
        if booking.phase != OVER:
            timeline.enter(booking)
    elif isinstance(piece, records.ClaimsRecord):
        _put(state, timeline.reservations[piece.app, piece.id].bookings[piece.stage], piece.nodes)
    elif isinstance(piece, records.MaintenanceRecord):
        window = Maintenance(state.nodes.by_name[piece.node], When(piece.start_ms, piece.end_ms))
        window.phase, window.near = piece.phase, piece.near
        _add_window(state, window)
    else:
        timeline.strained.add(state.nodes.by_name[piece.node])
