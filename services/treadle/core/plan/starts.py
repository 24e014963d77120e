"""The times at which a stage is worth trying: whenever something in its way ends, unless totals rule it out.

Totals may refuse, but never grant. They are those of the stage's nodes, and those of its queues' `max`.
"""

from collections.abc import Iterator
from heapq import heapify, heappop, heapreplace
from math import gcd

from treadle.core.plan.claims import AHEAD, NOTHING, Booking, Reservation, Stage, StageBooking, slots
from treadle.core.plan.draft import Draft
from treadle.core.plan.usable import usable
from treadle.core.plan.when import WINDOWS_COMPARED, Load, When, changes, common_period_ms, peak, scaled
from treadle.core.state import State
from treadle.core.values.model import Queue
from treadle.core.values.vectors import NEVER, Vector


def size_when_empty(state: State, stage: Stage, nodes: int) -> tuple[Vector, int]:
    """The total of those nodes that hold one of the stage's containers, and how many they hold."""
    total, count = Vector(), 0
    for node in state.nodes.each(nodes):
        holds = slots(node.total, NOTHING, stage.shape, stage.count)
        if holds:
            total.add(node.total)
            count += holds
    return total, count


def _charges(queue: Queue, bookings: list[Booking]) -> list[Load]:
    return [
        Load(booking.when, booking.stage.whole)
        for booking in bookings
        if isinstance(booking, StageBooking) and queue in booking.reservation.queue.chain
    ]


def over_max(reservation: Reservation, stage: Stage, when: When, others: list[Booking]) -> tuple[Queue, str] | None:
    """The queue whose `max` the stage would pass beside the others, which meet it, and in which resource."""
    for queue in reservation.queue.chain:
        if queue.max:
            charges = _charges(queue, others)
            taken = peak(charges, when) if charges else NOTHING
            for name, _ in stage.shape.needs:
                if taken.get(name) + stage.whole.get(name) > queue.max.get(name, NEVER):
                    return queue, name
    return None


def later_starts(draft: Draft, booking: StageBooking, last_ms: int) -> Iterator[int]:
    """The starts to try after the booking's own, up to `last_ms`. The last one given is the likeliest to fit."""
    state, stage, reservation = draft.state, booking.stage, booking.reservation
    first_ms, every_ms, nodes = booking.when.start_ms, booking.when.every_ms, draft.nodes_for(booking)
    capacity, count = size_when_empty(state, stage, nodes)
    draft.steps += 3 * nodes.bit_count()
    if count < stage.count or over_max(reservation, stage, booking.when, []) is not None:
        return
    window = When(first_ms, NEVER if every_ms else last_ms + stage.duration_ms)
    others = [other for other in draft.claims.meeting(window) if other.number < draft.before]
    draft.steps += 8 * len(others)
    others = [other for other in others if _contends(state, other, nodes) or reservation.queue.limited]
    # Once the last window that does not recur is over, the plan only repeats itself.
    settled_ms = max([first_ms] + [other.when.end_ms for other in others])
    last_ms = min(last_ms, settled_ms + common_period_ms([other.when.every_ms for other in others], last_ms))
    to_ms = last_ms + stage.duration_ms
    confined = [Load(other.when, other.stage.whole) for other in _confined(draft, stage, others, nodes)]
    full = _full(confined, {name: capacity.get(name) for name, _ in stage.shape.needs}, stage, first_ms, to_ms)
    for queue in reservation.queue.chain:
        if queue.max:
            full += _full(_charges(queue, others), queue.max, stage, first_ms, to_ms)
    full.sort(reverse=True)
    open_ms = first_ms
    for start_ms in _ends(others, every_ms, first_ms, last_ms):
        while full and full[-1][0] < start_ms + stage.duration_ms:
            open_ms = max(open_ms, full.pop()[1])
        draft.steps += 2
        if start_ms >= open_ms:
            yield start_ms


def _contends(state: State, other: Booking, nodes: int) -> bool:
    return bool(nodes & (other.nodes | (usable(state, other.stage) if isinstance(other, StageBooking) else 0)))


def _confined(draft: Draft, stage: Stage, others: list[Booking], nodes: int) -> list[StageBooking]:
    """Those that lie wholly on the nodes that hold the stage's containers, and cannot leave them."""
    for name, exact in stage.shape.needs:
        nodes = draft.state.ledger.empty.having(name, exact, nodes)
    return [
        other
        for other in others
        if isinstance(other, StageBooking)
        and other.size == other.stage.count
        and (other.nodes | (draft.nodes_for(other) if other.phase == AHEAD else 0) | nodes) == nodes
    ]


def _full(loads: list[Load], limits: dict[str, int], stage: Stage, from_ms: int, to_ms: int) -> list[tuple[int, int]]:
    """The stretches of time in which the loads leave too little of a limit for the stage."""
    names = [name for name, _ in stage.shape.needs if name in limits]
    taken = scaled(stage.whole)
    found: list[tuple[int, int]] = []
    since_ms = NEVER
    for time_ms, sign, index in changes(loads, from_ms, to_ms, max(2, 16 * WINDOWS_COMPARED // max(1, len(loads)))):
        taken.add(loads[index].need, sign)
        if any(taken.get(name) > limits[name] for name in names):
            since_ms = min(since_ms, time_ms)
        elif since_ms != NEVER:
            found.append((since_ms, time_ms))
            since_ms = NEVER
    return found


def _ends(others: list[Booking], every_ms: int, first_ms: int, last_ms: int) -> Iterator[int]:
    """The starts after `first_ms` at which one of the stage's windows would open just as another's closes."""
    heap: list[tuple[int, int]] = []
    for other in others:
        step_ms, end_ms = gcd(every_ms, other.when.every_ms), other.when.end_ms
        if every_ms:
            end_ms = first_ms + 1 + (end_ms - first_ms - 1) % step_ms
        elif step_ms:
            end_ms = other.when.start_from(first_ms) + other.when.length_ms()
        heap.append((end_ms, step_ms))
    heap = list(set(heap))
    heapify(heap)
    while heap and heap[0][0] <= last_ms:
        end_ms, step_ms = heap[0]
        if step_ms:
            heapreplace(heap, (end_ms + step_ms, step_ms))
        else:
            heappop(heap)
        if end_ms > first_ms:
            first_ms = end_ms
            yield end_ms
