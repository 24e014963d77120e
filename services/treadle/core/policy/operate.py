"""What operators send, and the verdicts on nodes. Each function raises `Invalid` before it emits anything."""

from treadle.core.plan.policy import cancel_maintenance, schedule_maintenance
from treadle.core.policy import lifecycle
from treadle.core.policy.heartbeats import check_new_node, label_texts
from treadle.core.run import Run
from treadle.core.state import State
from treadle.core.values.model import Node
from treadle.core.values.quantities import Invalid, duration_ms
from treadle.core.values.settings import Settings
from treadle.core.values.vectors import NEVER
from treadle_schemas import facts, inputs, limits


def _node(state: State, name: str) -> Node:
    if name not in state.nodes.by_name:
        raise Invalid("node", f'there is no node "{name}"; check its name', "not_found")
    return state.nodes.by_name[name]


def label(run: Run, message: inputs.Label) -> None:
    node = run.state.nodes.by_name.get(message.node)
    if node is None:
        check_new_node(run.state, message.node)
    old = {} if node is None else node.overrides
    overrides = {key: value for key, value in old.items() if key not in message.reset}
    for key in label_texts(dict.fromkeys(message.remove, ""), "remove"):
        if key in message.set:
            raise Invalid("remove", f'"{key}" is in set too; leave it out of one')
        overrides[key] = None
    overrides.update(label_texts(message.set, "set"))
    if len(overrides) > limits.LABELS_ON_A_NODE:
        raise Invalid("set", f"at most {limits.LABELS_ON_A_NODE} labels of a node can be set; reset some", "limit")
    if overrides != old:
        run.emit(facts.Labelled(message.node, overrides))


def drain(run: Run, message: inputs.Drain) -> None:
    node = _node(run.state, message.node)
    if message.start is not None or message.end is not None:
        schedule_maintenance(run, node, message)
        return
    deadline_ms = NEVER if message.timeout is None else run.now_ms + duration_ms(message.timeout, "timeout")
    # A repeat may bring the deadline forward, but never puts it off.
    if not node.draining or (deadline_ms < node.drain_deadline_ms and not node.drained):
        run.emit(facts.Draining(node.name, None if deadline_ms == NEVER else deadline_ms))
        lifecycle.report_if_drained(run, node)


def undrain(run: Run, message: inputs.Undrain) -> None:
    node = _node(run.state, message.node)
    cancel_maintenance(run, node)
    if node.draining:
        run.emit(facts.Undrained(node.name))


def forget(run: Run, message: inputs.Forget) -> None:
    node = _node(run.state, message.node)
    if node.live and not node.drained:
        raise Invalid("node", f'"{node.name}" is live; drain it, or wait until it is lost', "conflict")
    cancel_maintenance(run, node)
    _lose(run, node)
    run.emit(facts.Forgotten(node.name))


def _lose(run: Run, node: Node) -> None:
    if node.live:
        run.emit(facts.Lost(node.name))
        lifecycle.lose(run, list(node.containers.values()))


def node_lost(run: Run, message: inputs.NodeLost) -> None:
    node = _node(run.state, message.node)
    if not run.state.paused:
        _lose(run, node)
    elif node.live and not node.overdue:
        run.emit(facts.Silenced(node.name, overdue=True))


def node_silent(run: Run, message: inputs.NodeSilent) -> None:
    node = _node(run.state, message.node)
    if node.live and not node.silent:
        run.emit(facts.Silenced(node.name))


def configure(run: Run, message: inputs.Configure) -> None:
    state = run.state
    version = state.settings.version
    if message.if_version is not None and message.if_version != version:
        raise Invalid("if_version", f"the configuration is at version {version}; read it again", "conflict")
    paths = Settings(message.config).queues
    parents = {path.rpartition(".")[0] for path in paths}
    for queue in state.queues.by_path.values():
        if (queue.path not in paths or queue.path in parents) and (queue.requests or state.timeline.charges(queue)):
            change = "be removed" if queue.path not in paths else "become a parent"
            raise Invalid(f"config.queues.{queue.path}", f"still has work, so it cannot {change}; keep it", "conflict")
    run.emit(facts.Configured(message.config, version + 1))


def pause(run: Run, message: inputs.Pause) -> None:
    if not run.state.paused:
        run.emit(facts.Paused(True))


def resume(run: Run, message: inputs.Resume) -> None:
    if run.state.paused:
        run.emit(facts.Paused(False))
        for node in run.state.nodes.each(run.state.nodes.live & ~run.state.nodes.flagged["heard"]):
            if node.overdue:
                _lose(run, node)
