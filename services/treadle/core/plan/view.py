"""The plan for people: capacity, promises and free room over time, and the windows behind them.

Nodes that no reservation's constraints tell apart form an active partition. Admission works on sets of nodes and
never lists partitions, so they are worked out here, when somebody asks.
"""

from typing import Final, Literal

from treadle.core.plan.claims import OVER, Booking, Maintenance, Reservation, Stage, StageBooking, order_of
from treadle.core.plan.dumping import counts
from treadle.core.plan.usable import usable
from treadle.core.plan.when import Load, changes, scaled
from treadle.core.state import State
from treadle.core.values.expr import parse
from treadle.core.values.model import Node
from treadle.core.values.quantities import outward
from treadle.core.values.vectors import Vector
from treadle_schemas import plan_view

DAY_MS: Final = 86_400_000
WINDOWS_SHOWN: Final = 20_000
"""Recurring windows are followed no further than it takes to show about so many."""
NAMES_SHOWN: Final = 3


def view(
    state: State,
    where: str | None = None,
    by: str | None = None,
    partitions: bool = False,
    until_ms: int | None = None,
    now_ms: int | None = None,
) -> plan_view.Plan:
    """The nodes that meet `where`: as one group, by the values of the label `by`, or by active partition."""
    book, timeline = state.nodes, state.timeline
    now_ms = max(state.now_ms, now_ms or 0)
    chosen = book.having("node") if not where else book.matching(parse(where))
    bookings = sorted([each for each in timeline.claims.bookings if not where or each.nodes & chosen], key=order_of)
    if until_ms is None:
        until_ms = max([now_ms + DAY_MS] + [booking.when.end_ms for booking in bookings])
    nodes = book.each(chosen & book.live & book.flagged["undrained"])
    groups: dict[str, list[Node]] = {}
    if partitions:
        groups = _partitions(state, nodes)
    elif by is None:
        groups[where or "all nodes"] = nodes
    else:
        for node in nodes:
            groups.setdefault(f"{by} = {node.labels[by]}" if by in node.labels else f"!{by}", []).append(node)
    shares = {name: _shares(state, members) for name, members in groups.items()}
    rate = sum([1 / each.when.every_ms for share in shares.values() for each in share if each.when.every_ms])
    until_ms = max(now_ms + 1, min(until_ms, now_ms + int(WINDOWS_SHOWN / rate)) if rate else until_ms)
    shown = {booking.reservation: None for booking in bookings if isinstance(booking, StageBooking)}
    return plan_view.Plan(
        now_ms / 1000,
        until_ms / 1000,
        [_group(name, groups[name], shares[name], now_ms, until_ms) for name in sorted(groups)],
        [_reservation(reservation) for reservation in shown],
        [
            plan_view.MaintenanceRow(each.node.name, each.when.start_ms / 1000, each.when.end_ms / 1000)
            for each in bookings
            if isinstance(each, Maintenance)
        ],
    )


def _constraint(stage: Stage) -> str:
    where = stage.kind.where
    plain = where is not None and stage.places is None and stage.kind.spec.deny is None
    return where.text(1) if where is not None and plain else f"nodes of {stage.app}/{stage.kind.spec.reservation}"


def _partitions(state: State, nodes: list[Node]) -> dict[str, list[Node]]:
    """Each is named for the constraints that its nodes meet."""
    everywhere = state.nodes.live & state.nodes.flagged["undrained"]
    names: dict[int, str] = {}
    for reservation in state.timeline.reservations.values():
        for booking in reservation.booked():
            members = usable(state, booking.stage)
            if booking.phase != OVER and members != everywhere and members not in names:
                names[members] = _constraint(booking.stage)
    # One row of digits for each constraint; a node's column is then its signature.
    width, titles = len(state.nodes.by_slot), list(names.values())
    table = "".join([format(members, f"0{width}b") for members in names])
    alike: dict[str, list[Node]] = {}
    for node in nodes:
        alike.setdefault(table[width - 1 - node.slot :: width], []).append(node)
    found: dict[str, list[Node]] = {}
    for signature, group in alike.items():
        met: list[str] = []
        index = signature.find("1")
        while index >= 0 and len(met) < NAMES_SHOWN:
            met.append(titles[index])
            index = signature.find("1", index + 1)
        more = signature.count("1") - len(met)
        name = (" & ".join(met) or ("other nodes" if names else "all nodes")) + (f" and {more:,} more" if more else "")
        found[name if name not in found else f"{name}, with {group[0].name}"] = group
    return found


def _shares(state: State, nodes: list[Node]) -> dict[Booking, Vector]:
    """What each booking takes of the nodes."""
    found: dict[Booking, Vector] = {}
    for node in nodes:
        for booking, claim in state.timeline.claims.on.get(node, {}).items():
            if booking not in found:
                found[booking] = Vector()
            found[booking].add(claim.need)
    return found


def _group(name: str, nodes: list[Node], shares: dict[Booking, Vector], now_ms: int, until_ms: int) -> plan_view.Group:
    capacity = Vector()
    for node in nodes:
        capacity.add(node.total)
    names = [resource for resource, _ in capacity.amounts()]
    bookings = list(shares)
    loads = [Load(booking.when, shares[booking]) for booking in bookings]
    promised, closed, free = Vector(), Vector(), scaled(capacity)
    windows: dict[Node, int] = {}  # a node's maintenance windows may overlap
    spans: list[plan_view.Span] = []
    since_ms = now_ms
    for time_ms, sign, index in [*changes(loads, now_ms, until_ms, WINDOWS_SHOWN + 1), (until_ms, 0, 0)]:
        if since_ms < min(time_ms, until_ms):
            start, since_ms = since_ms / 1000, min(time_ms, until_ms)
            span = plan_view.Span(start, since_ms / 1000, _out(promised, names), _out(closed, names), _out(free, names))
            if spans and (spans[-1].promised, spans[-1].maintenance) == (span.promised, span.maintenance):
                spans[-1].end = span.end
            else:
                spans.append(span)
        if sign:
            booking, taken = bookings[index], loads[index].need
            if isinstance(booking, Maintenance):
                before = windows.get(booking.node, 0)
                windows[booking.node] = before + sign
                taken = taken if before and before + sign else booking.node.total
            (closed if isinstance(booking, Maintenance) else promised).add(taken, sign)
            free.add(taken, -sign)
    return plan_view.Group(name, len(nodes), _out(capacity, names), spans)


def _out(vector: Vector, names: list[str]) -> plan_view.Quantities:
    return {name: outward(name, max(0, vector.get(name))) for name in names}


def _reservation(reservation: Reservation) -> plan_view.ReservationRow:
    promise = reservation.promise
    stages = []
    for booking in reservation.booked():
        stage, start, end = booking.stage, booking.when.start_ms / 1000, booking.when.end_ms / 1000
        phase: Literal["planned", "open", "over"] = "planned"
        if booking.is_open() or booking.phase == OVER:
            phase = "open" if booking.is_open() else "over"
        resources, where = stage.shape.outward, stage.kind.spec.where
        stages.append(
            plan_view.StageRow(stage.index, start, end, phase, stage.count, resources, where, counts(booking))
        )
    return plan_view.ReservationRow(
        reservation.app,
        reservation.id,
        promise.queue,
        promise.mode,
        promise.users,
        promise.earliest_ms / 1000,
        None if promise.deadline_ms is None else promise.deadline_ms / 1000,
        promise.every_ms / 1000 or None,
        stages,
    )
