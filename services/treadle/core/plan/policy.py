"""What `decide` asks of the plan. Each handler raises `Invalid` before it emits anything."""

from typing import Final

from treadle.core.plan import enforce, promises
from treadle.core.plan.claims import Reservation, StageBooking
from treadle.core.plan.commit import commit, planned, strand, waiting_on
from treadle.core.plan.draft import Draft
from treadle.core.plan.planner import Planner
from treadle.core.plan.refusal import refusal
from treadle.core.plan.repair import repair
from treadle.core.plan.seating import Seating
from treadle.core.run import Run
from treadle.core.state import State
from treadle.core.values.model import Node
from treadle.core.values.quantities import Invalid, instant_in_words, instant_ms
from treadle_schemas import facts, inputs, limits, plan
from treadle_schemas.decode import suggest

STEPS: Final = 250_000
"""For all the searches of one `reserve`."""


def reserve(run: Run, message: inputs.Reserve) -> None:
    state, timeline, app, id = run.state, run.state.timeline, message.app, message.id
    earlier = timeline.reservations.get((app, id))
    if earlier is not None:
        # In a repeat, "+1h" means what it meant the first time.
        if promises.normalised(message, earlier.made_ms) != earlier.promise:
            raise Invalid("id", f"{earlier.title()} has other content; use a new id, or unreserve it first", "conflict")
        run.emit(plan.Regranted(app, id))
        return
    promise = promises.normalised(message, run.now_ms)
    promises.check_times(promise, run.now_ms)
    if len(timeline.stages) + len(promise.stages) > limits.STAGES_IN_THE_PLAN:
        raise Invalid("stages", f"the plan holds at most {limits.STAGES_IN_THE_PLAN:,} stages; unreserve some", "limit")
    reservation = Reservation(app, id, promise, state.queues.leaf(promise.queue), timeline.granted + 1, run.now_ms)
    draft = Draft(state, last_step=STEPS)
    stages = planned(_admit(draft, reservation))
    commit(run, draft, reservation.title())
    run.emit(plan.Granted(app, id, promise, stages))


def _admit(draft: Draft, reservation: Reservation) -> list[StageBooking]:
    """A window opens late enough for running work to have its grace, unless the deadline does not allow that."""
    state = draft.state
    planner = Planner(draft, reservation)
    windows = promises.windows(reservation.promise, state.now_ms, state.now_ms)
    for earliest_ms, deadline_ms in windows:
        found = planner.plan(reservation.stages, earliest_ms, deadline_ms)
        if found:
            clear_ms = max([_clear_ms(state, booking) for booking in found])
            if clear_ms <= earliest_ms or draft.steps > STEPS // 2:
                return found
            draft.undo()
            later = Planner(draft, reservation, haste=4).plan(reservation.stages, clear_ms, deadline_ms)
            later = later or Planner(draft, reservation).plan(reservation.stages, earliest_ms, deadline_ms)
            if later:
                return later
    raise refusal(planner, windows[-1][0], windows[-1][1])


def _clear_ms(state: State, booking: StageBooking) -> int:
    """When the work that is in the booking's way could be gone, with all its grace; 0 if that is in time."""
    start_ms, clear_ms = booking.when.start_ms, 0
    for node in booking.claims if start_ms < state.now_ms + state.timeline.lead_ms else ():
        staying = [container for container in node.containers.values() if container.gone_ms() > start_ms]
        claims = list(state.timeline.claims.on[node].values())
        for container in Seating(node, claims, start_ms, staying).unseated() if staying else ():
            gone_ms = min(container.gone_ms(), state.now_ms + container.request.kind.spec.grace_ms)
            clear_ms = max(clear_ms, gone_ms if gone_ms > start_ms else 0)
    return clear_ms


def _reservation(state: State, app: str, id: str, field: str) -> Reservation:
    found = state.timeline.reservations.get((app, id))
    if found is None:
        known = [each.id for each in state.timeline.reservations.values() if each.app == app]
        fix = suggest(id, known[:1000]) if known else "reserve it first, or check its app"
        raise Invalid(field, f"there is no reservation {app}/{id}, or it is over; {fix}", "not_found")
    return found


def unreserve(run: Run, message: inputs.Unreserve) -> None:
    reservation = _reservation(run.state, message.app, message.id, "id")
    stranded = waiting_on(run, reservation, sorted(reservation.bookings))
    run.emit(plan.Unreserved(message.app, message.id))
    strand(run, stranded, f"{reservation.title()} was withdrawn")


def check_draw(state: State, request: facts.Accepted) -> None:
    """Raises `Invalid` unless the new request may draw on the reservation that it names."""
    spec = request.spec
    reservation = _reservation(state, spec.reservation_app or request.app, spec.reservation or "", "reservation")
    if reservation.app != request.app and spec.user not in reservation.promise.users:
        raise Invalid("user", f"{reservation.title()} is another app's; name a user that is among its users")
    if spec.stage not in reservation.bookings:
        stages = ", ".join([str(index) for index in sorted(reservation.bookings)])
        raise Invalid("stage", f"{reservation.title()} has no planned stage {spec.stage}; use {stages}", "not_found")


def schedule_maintenance(run: Run, node: Node, message: inputs.Drain) -> None:
    if message.start is None or message.end is None:
        raise Invalid("start" if message.start is None else "end", "missing; a maintenance window has start and end")
    if message.timeout is not None:
        raise Invalid("timeout", "a maintenance window clears its node by start; leave timeout out")
    now_ms = run.now_ms
    start_ms, end_ms = instant_ms(message.start, now_ms, "start"), instant_ms(message.end, now_ms, "end")
    if end_ms <= max(start_ms, now_ms):
        raise Invalid("end", f"is not after {instant_in_words(max(start_ms, now_ms))}; put it later")
    promises.check_horizon(end_ms, now_ms, "end")
    if start_ms <= now_ms:  # it begins once running work has had its grace
        grace_ms = max([each.request.kind.spec.grace_ms for each in node.containers.values()], default=0)
        start_ms = now_ms + min(grace_ms, enforce.RECALL_MS, (end_ms - now_ms) // 2)
    windows = run.state.timeline.maintenance.get(node, [])
    if any(window.when.start_ms <= start_ms and end_ms <= window.when.end_ms for window in windows):
        return
    if len(windows) >= limits.MAINTENANCE_WINDOWS_ON_A_NODE:
        raise Invalid(
            "start", f"a node has at most {len(windows)} maintenance windows; undrain withdraws them", "limit"
        )
    run.emit(plan.MaintenancePlanned(node.name, start_ms, end_ms))


def cancel_maintenance(run: Run, node: Node) -> None:
    if node in run.state.timeline.maintenance:
        run.emit(plan.MaintenanceCancelled(node.name))


def tend(run: Run) -> bool:
    """Runs after the inputs and the other timers: repairs the plan and fires its own. Returns whether work is left."""
    if not run.state.timeline.steps.items:
        return False
    if enforce.close_windows(run):
        return True
    repair(run)
    return enforce.advance_windows(run) or enforce.clear_nodes(run)


def recall(run: Run) -> bool:
    """Runs after placing. Returns whether work is left."""
    return enforce.recall(run) or bool(run.state.timeline.suspects.items)
