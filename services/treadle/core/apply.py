"""Folds facts into the state. Nothing here chooses: an old journal folds the same under any later policy."""

from collections.abc import Callable, Iterable
from typing import Any, Final

from treadle.core.books.turns import Turns
from treadle.core.folding import fold_nodes, fold_requests
from treadle.core.folding.announce import announce, announce_state
from treadle.core.plan.folding import apply_plan
from treadle.core.state import State
from treadle.core.values.settings import Settings
from treadle_schemas import facts, outputs


def _configured(state: State, fact: facts.Configured) -> None:
    state.settings = Settings(fact.config, fact.version)
    state.queues.configure(state.settings)
    state.turns = Turns(state.nodes.total)
    state.nodes.epoch += 1
    state.resting = {queue for queue in state.resting if queue.path in state.queues.by_path}
    state.timeline.ruled(None)
    for app in state.apps.values():
        for request in app.requests.values():
            if request.waits:
                state.waits.enqueue(request)  # its rank and its timers depend on the settings


def _paused(state: State, fact: facts.Paused) -> None:
    state.paused = fact.paused
    for lane in state.waits.lanes.values():
        state.waits.wake_lane(lane)


def _rested(state: State, fact: facts.Rested) -> None:
    queue = state.queues.by_path[fact.queue]
    queue.rest_ms = fact.until_ms
    if fact.until_ms:
        state.resting.add(queue)
    else:
        state.resting.discard(queue)


def _settled(state: State, fact: facts.Settled) -> None:
    state.waits.freed.clear()


def _applied(state: State, fact: facts.Applied) -> None:
    announce(state, outputs.Applied(state.now_ms / 1000, state.seq + 1, fact.ref, fact.app, fact.node, fact.remark))


def _rejected(state: State, fact: facts.Rejected) -> None:
    time, seq = state.now_ms / 1000, state.seq + 1
    announce(
        state,
        outputs.Rejected(time, seq, fact.code, fact.message, fact.source, fact.field, fact.app, fact.request, fact.ref),
    )


_FOLDS: Final[dict[type, Callable[[State, Any], None]]] = {
    facts.Configured: _configured,
    facts.Paused: _paused,
    facts.Described: fold_nodes.described,
    facts.Labelled: fold_nodes.labelled,
    facts.Draining: fold_nodes.draining,
    facts.Drained: fold_nodes.drained,
    facts.Undrained: fold_nodes.undrained,
    facts.Silenced: fold_nodes.silenced,
    facts.Lost: fold_nodes.lost,
    facts.Forgotten: fold_nodes.forgotten,
    facts.Restricted: fold_requests.restricted,
    facts.Accepted: fold_requests.accepted,
    facts.Repeated: fold_requests.repeated,
    facts.Resized: fold_requests.resized,
    facts.Withdrawn: fold_requests.withdrawn,
    facts.Relaxed: fold_requests.relaxed,
    facts.Promoted: fold_requests.promoted,
    facts.Placed: fold_requests.placed,
    facts.Finished: fold_requests.finished,
    facts.Stopping: fold_requests.stopping,
    facts.Dismissed: fold_requests.dismissed,
    facts.Ended: fold_requests.ended,
    facts.Waiting: fold_requests.waiting,
    facts.Parked: fold_requests.parked,
    facts.Held: fold_requests.held,
    facts.Rested: _rested,
    facts.Settled: _settled,
    facts.Applied: _applied,
    facts.Rejected: _rejected,
    facts.Synced: announce_state,
}


def apply(state: State, fact: object) -> None:
    """Folds one fact."""
    _FOLDS.get(type(fact), apply_plan)(state, fact)


def fold(
    state: State, now_ms: int, entry_facts: Iterable[facts.AnyFact], outputs: list[outputs.Output] | None = None
) -> None:
    """Folds the facts of one entry, and appends their outputs to `outputs` if that is given."""
    state.advance(now_ms)
    state.outbox = outputs
    untyped: Iterable[object] = entry_facts  # compiled, a union of thirty types would be checked for each fact
    for fact in untyped:
        apply(state, fact)
    state.outbox = None
