"""The core's one entry: inputs in order, then the timers that are due, then placing."""

from collections.abc import Callable
from typing import Any, Final

from treadle.core.books.timers import RELAX
from treadle.core.plan import policy as plan
from treadle.core.policy import admit, heartbeats, lifecycle, operate, rounds
from treadle.core.policy.rounds import Culprit as Culprit
from treadle.core.run import Run
from treadle.core.state import State
from treadle.core.values.model import Container, Node, Request
from treadle.core.values.quantities import Invalid
from treadle_schemas import facts, inputs
from treadle_schemas.outputs import Output
from treadle_schemas.values import RejectCode, Source

POLICY_VERSION: Final = 1
"""Rises with every release that may decide otherwise on the same inputs; another `BUDGET` does."""
BUDGET: Final = 10_000
NODES_UNINDEXED: Final = 256
INPUTS: Final = 0
TIMERS: Final = 1
PLACING: Final = 2


class Decision:
    def __init__(self, made: list[Any], outputs: list[Output], marks: list[int], more: bool) -> None:
        self.facts: list[facts.AnyFact] = made
        self.outputs = outputs
        self.marks = marks
        """`facts[marks[i] : marks[i + 1]]` came from input `i`; later facts came from timers and placing."""
        self.more = more
        """The budget ran out: call again soon."""


def decide(
    state: State, received: list[inputs.Received], now_ms: int, upto: int = PLACING, budget: int = BUDGET
) -> Decision:
    """Changes the state by the facts that it returns. The budget bounds timers and placing, not the inputs."""
    state.advance(now_ms)
    outputs: list[Output] = []
    state.outbox = outputs
    run = Run(state, budget)
    marks, epoch = [0], state.nodes.epoch
    for item in received:
        _take(run, item)
        marks.append(len(run.facts))
    if state.nodes.epoch - epoch >= NODES_UNINDEXED:  # a fleet is joining; do not leave it all to the first request
        state.ledger.free.update()
        state.ledger.empty.update()
    run.budget = budget
    more = upto >= TIMERS and _fire_timers(run)
    if upto >= PLACING and not more:
        more = rounds.place(run) or plan.recall(run)
    state.outbox = None
    return Decision(run.facts, outputs, marks, more)


_HANDLERS: Final[dict[str, Callable[[Run, Any], None]]] = {
    "heartbeat": heartbeats.heartbeat,
    "label": operate.label,
    "drain": operate.drain,
    "undrain": operate.undrain,
    "forget": operate.forget,
    "configure": operate.configure,
    "pause": operate.pause,
    "resume": operate.resume,
    "node_lost": operate.node_lost,
    "node_silent": operate.node_silent,
    "request": admit.request,
    "resize": admit.resize,
    "release": admit.release,
    "cancel": admit.cancel,
    "restrict": admit.restrict,
    "sync": admit.sync,
    "reserve": plan.reserve,
    "unreserve": plan.unreserve,
}
_handlers_by_class: Final[dict[type, Callable[[Run, Any], None]]] = {}


def _take(run: Run, item: inputs.Received) -> None:
    untyped: Any = item  # compiled, a union of twenty types would be checked for each input
    message = untyped.message
    handler = _handlers_by_class.get(type(message))
    if handler is None:
        if isinstance(message, inputs.Unreadable):
            _reject(run, item, message.code, message.message, message.field, message.request)
            return
        handler = _handlers_by_class[type(message)] = _HANDLERS[message.__struct_config__.tag]
    ref = getattr(message, "ref", None)
    remark = None if ref is None else _remark(run.state, message)
    try:
        handler(run, message)
    except Invalid as error:
        _reject(run, item, error.code, str(error), error.field, getattr(message, "id", None))
        return
    if ref is not None:
        node = message.node if isinstance(message, inputs.Sync) else None
        run.emit(facts.Applied(ref, getattr(message, "app", None), node, remark))


def _remark(state: State, message: object) -> str | None:
    """A mistyped name is no error in these inputs, but whoever waits for the answer should hear of it."""
    if isinstance(message, inputs.Label):
        node = state.nodes.by_name.get(message.node)
        if node is None or node.described is None:
            return f'no node "{message.node}" has sent a heartbeat yet; the labels will wait for it'
    elif isinstance(message, inputs.Cancel) and message.id is None and message.app not in state.apps:
        return f'app "{message.app}" has nothing that runs or waits'
    return None


def _reject(run: Run, item: inputs.Received, code: RejectCode, text: str, field: str | None, id: str | None) -> None:
    source = Source(line=item.offset) if item.topic == inputs.FILE else Source(item.topic, item.partition, item.offset)
    app, ref = getattr(item.message, "app", None), getattr(item.message, "ref", None)
    run.emit(facts.Rejected(code, text, source, field, app, id, ref))


def _fire_timers(run: Run) -> bool:
    """Returns whether some are still due."""
    timers = run.state.timers
    while min(timers.next_ending_ms(), timers.next_other_ms()) <= run.now_ms:
        if run.budget <= 0:
            return True
        run.budget -= 1
        overdue = timers.endings.first()
        if overdue is not None and overdue.end_ms <= timers.next_other_ms():
            gang = overdue.request.kind.gang
            lifecycle.stop(run, list(overdue.request.containers.values()) if gang else [overdue], "timeout")
            continue
        owner = timers.others.first()
        if isinstance(owner, Container):
            lifecycle.end(run, owner, "timeout", None)
        elif isinstance(owner, Node):
            run.emit(facts.Draining(owner.name))
            lifecycle.stop(run, list(owner.containers.values()), "drained", f"the drain of {owner.name}")
        elif isinstance(owner, Request) and timers.next_other_kind() == RELAX:
            lifecycle.relax_if_due(run, owner)
        elif owner is not None:
            run.emit(facts.Promoted(owner.app.name, owner.id))
    return plan.tend(run)
