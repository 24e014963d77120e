"""The plan as snapshot records. `folding` reads them back."""

from collections.abc import Iterator
from typing import Final

from treadle.core.plan import records
from treadle.core.plan.claims import Booking, Maintenance, Reservation, order_of
from treadle.core.plan.records import PlanRecord
from treadle.core.values.model import Node
from treadle.core.values.ranked import Ranked

NODES_IN_A_RECORD: Final = 1000


def counts(booking: Booking) -> dict[str, int]:
    """Its claims by node name, in the order of the nodes."""
    ordered = sorted([(node.slot, node.name, claim.count) for node, claim in booking.claims.items()])
    return {name: count for _, name, count in ordered}


def dump_plan(
    reservations: list[Reservation],
    suspects: Ranked[Reservation],
    maintenance: dict[Node, list[Maintenance]],
    strained: set[Node],
) -> Iterator[PlanRecord]:
    for reservation in reservations:
        app, id, suspect = reservation.app, reservation.id, reservation.number in suspects.items
        promise, made_ms = reservation.promise, reservation.made_ms
        yield PlanRecord(records.ReservationRecord(app, id, promise, made_ms, suspect, reservation.lingers))
        for booking in reservation.booked():
            stage, claims = booking.stage.index, list(counts(booking).items())
            yield PlanRecord(records.StageRecord(app, id, stage, booking.when.start_ms, booking.phase, booking.near))
            for first in range(0, len(claims), NODES_IN_A_RECORD):
                yield PlanRecord(records.ClaimsRecord(app, id, stage, dict(claims[first : first + NODES_IN_A_RECORD])))
    for window in sorted([window for windows in maintenance.values() for window in windows], key=order_of):
        name, when = window.node.name, window.when
        yield PlanRecord(records.MaintenanceRecord(name, when.start_ms, when.end_ms, window.phase, window.near))
    for name in sorted([node.name for node in strained]):
        yield PlanRecord(records.StrainedRecord(name))
