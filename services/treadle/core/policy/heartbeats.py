"""What a heartbeat means: a new description of its node, and containers that have ended or are gone."""

import msgspec

from treadle.core.policy import lifecycle
from treadle.core.policy.admit import was_issued
from treadle.core.run import Run
from treadle.core.state import State
from treadle.core.values.model import Container, Node
from treadle.core.values.quantities import MILLI, Invalid, amounts
from treadle_schemas import facts, inputs, limits


def label_texts(written: dict[str, str | bool | int | float], field: str) -> dict[str, str]:
    """A number or a boolean counts as the text that spells it."""
    for key in ("node", "rack"):
        if key in written:
            raise Invalid(f"{field}.{key}", "every node has this label and nobody can set it; use another key")
    return {
        key: value if isinstance(value, str) else msgspec.json.encode(value).decode() for key, value in written.items()
    }


def check_new_node(state: State, name: str) -> None:
    _check_length(name, "node")
    if len(state.nodes.by_name) >= limits.NODES:
        raise Invalid("node", f"a cluster has at most {limits.NODES:,} nodes; forget lost ones, or split it", "limit")


def _check_length(text: str, field: str) -> None:
    if len(msgspec.json.encode(text)) - 2 > limits.NODE_NAME_BYTES:
        raise Invalid(field, f"is longer than {limits.NODE_NAME_BYTES} bytes; shorten it", "limit")


def description(state: State, node: Node | None, beat: inputs.Heartbeat) -> facts.Described:
    if node is None:
        check_new_node(state, beat.node)
    if beat.address is not None:
        _check_length(beat.address, "address")
    resources = amounts(beat.resources)
    gpu = dict(resources).get("gpu", 0)
    if gpu % MILLI or gpu > limits.GPUS_ON_A_NODE * MILLI:
        raise Invalid("resources.gpu", f"a node has a whole number of GPUs, up to {limits.GPUS_ON_A_NODE:,}")
    boot = None if node is None or node.described is None else node.described.boot
    if beat.boot is not None:
        boot = str(beat.boot)
    haunted = False
    if beat.running:
        exited = {report.container for report in beat.exited}
        haunted = any(id not in state.containers and id not in exited and was_issued(state, id) for id in beat.running)
    labels = label_texts(beat.labels, "labels")
    return facts.Described(
        beat.node, beat.rack, resources, labels, beat.address, boot, beat.healthy, beat.runs, haunted
    )


def _vanished(node: Node, beat: inputs.Heartbeat) -> list[Container]:
    boot = None if node.described is None else node.described.boot
    rebooted = boot is not None and beat.boot is not None and str(beat.boot) != boot
    seen = beat.seen if beat.seen is not None and beat.running is not None else 0
    if not rebooted and not seen:
        return []
    listed = {*(beat.running or ()), *(report.container for report in beat.exited)}
    return [each for each in node.containers.values() if each.id not in listed and (rebooted or each.seq <= seen)]


def is_news(state: State, beat: inputs.Heartbeat) -> bool:
    """Whether the heartbeat would change anything, or be rejected."""
    node = state.nodes.by_name.get(beat.node)
    if node is None or not node.live or node.silent:
        return True
    try:
        if description(state, node, beat) != node.described:
            return True
    except Invalid:
        return True
    return any(report.container in node.containers for report in beat.exited) or bool(_vanished(node, beat))


def heartbeat(run: Run, beat: inputs.Heartbeat) -> None:
    node = run.state.nodes.by_name.get(beat.node)
    described = description(run.state, node, beat)
    vanished = [] if node is None else _vanished(node, beat)
    if node is None or not node.live or node.silent or described != node.described:
        run.emit(described)
    if node is not None:
        for report in beat.exited:
            if report.container in node.containers:
                container = node.containers[report.container]
                lifecycle.end(run, container, "failed" if report.exit_code else "finished", report.exit_code)
        lifecycle.lose(run, vanished)
