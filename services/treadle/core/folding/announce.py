"""Outputs, made from the state as facts are folded, so that whoever folds the journal can make them too."""

from treadle.core.state import State
from treadle.core.values.model import Container, Request
from treadle_schemas import facts, outputs


def announce(state: State, output: outputs.Output) -> None:
    """Sends an output that was made with `state.seq + 1`."""
    state.seq += 1
    if state.outbox is not None:
        state.outbox.append(output)


def allocated(container: Container) -> outputs.Allocated:
    request, node, spot = container.request, container.node, container.spot
    kind = request.kind
    output = outputs.Allocated(
        container.start_ms / 1000,
        container.seq,
        container.id,
        request.app.name,
        request.id,
        spot.index,
        spot.attempt,
        node.name,
        node.rack,
        kind.shape.outward,
        node.address,
        container.gpus,
        spot.locality,
        kind.user,
        request.peers,
    )
    launch = request.accepted.launch
    if launch is not None:
        output.command, output.cwd, output.env, output.count = launch.command, launch.cwd, launch.env, request.count
    return output


def stopping(container: Container) -> outputs.Stopping:
    request = container.request
    assert container.stop_reason is not None
    return outputs.Stopping(
        container.stopped_ms / 1000,
        container.stop_seq,
        container.id,
        request.app.name,
        request.id,
        container.node.name,
        container.stop_reason,
        container.deadline_ms / 1000,
    )


def synced_items(state: State, app: str | None, node: str | None) -> list[Request | Container]:
    """What the answer to a `sync` lists."""
    items: list[Request | Container] = []
    if app is not None and app in state.apps:
        for request in state.apps[app].requests.values():
            items.append(request)
            items.extend(request.containers.values())
    elif node is not None and node in state.nodes.by_name:
        items.extend(state.nodes.by_name[node].containers.values())
    return items


def announce_state(state: State, fact: facts.Synced) -> None:
    items = synced_items(state, fact.app, fact.node)
    start = 0
    for number, size in enumerate(fact.parts, 1):
        part = items[start : start + size]
        start += size
        containers = [item for item in part if isinstance(item, Container)]
        output = outputs.State(
            state.now_ms / 1000,
            state.seq + 1,
            fact.ref,
            [_request_state(item) for item in part if isinstance(item, Request)],
            [allocated(container) for container in containers],
            number == len(fact.parts),
            [stopping(container) for container in containers if container.stop_reason is not None],
            fact.app,
            fact.node,
        )
        if number == 1 and fact.app in state.apps:
            output.allow, output.deny = state.apps[fact.app].allow, state.apps[fact.app].deny
        announce(state, output)


def _request_state(request: Request) -> outputs.RequestState:
    told = outputs.RequestState(request.app.name, request.id, request.count, request.pending, len(request.containers))
    if request.reason is not None:
        told.code, told.message = request.reason.code, request.reason.message
    return told
