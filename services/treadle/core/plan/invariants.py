"""What must hold of the plan, checked afresh. Only tests call it."""

from treadle.core.plan.claims import LENT, OVER, StageBooking
from treadle.core.plan.usable import usable
from treadle.core.state import State


def check_plan(state: State) -> None:
    """Raises `AssertionError`, with the story of what broke."""
    timeline, claims = state.timeline, state.timeline.claims
    stages = [each for reservation in timeline.reservations.values() for each in reservation.booked()]
    stages = [booking for booking in stages if booking.phase != OVER]
    windows = [window for each in timeline.maintenance.values() for window in each]
    assert set(claims.bookings) == {*stages, *windows} == set(timeline.steps.items.values()), "a booking is astray"
    assert timeline.called == {each for each in stages if each.phase == LENT and each.key in timeline.drawers}
    assert timeline.lead_ms == max([spec.grace_ms for spec in state.kinds], default=0)
    for node in state.nodes.by_name.values():
        keeps = [each.near or (each.is_open() and not timeline.lends(each, "")) for each in claims.on.get(node, {})]
        assert node.claimed == any(keeps), f"node {node.name} is wrongly marked"
    for node, bookings in claims.on.items():
        assert state.nodes.by_name.get(node.name) is node, f"the forgotten node {node.name} has claims"
        assert all(booking in claims.bookings for booking in bookings), f"node {node.name} has a stray claim"
    for booking in stages if not timeline.suspects.items else ():
        _check_stage(state, booking)


def _check_stage(state: State, booking: StageBooking) -> None:
    claims = state.timeline.claims
    story = f"stage {booking.stage.index} of {booking.title()} is on {[node.name for node in booking.claims]}"
    assert sum([claim.count for claim in booking.claims.values()]) == booking.stage.count, f"{story}, but not in full"
    assert booking.reservation.lingers or not booking.nodes & ~usable(state, booking.stage), f"{story}, but may not be"
    for node, claim in booking.claims.items():
        others = claims.beside(booking, node)
        # With recurring windows a peak may be overestimated, and differently from each claim's side.
        if not booking.when.every_ms and all(not other.when.every_ms for other in others):
            assert claims.room_for(booking, node, others, claim.count) == claim.count, f"{story}; {node.name} is full"
