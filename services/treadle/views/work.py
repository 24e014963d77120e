"""What the cluster is asked for: apps, their requests and containers, and what still waits."""

from collections.abc import Collection, Iterable
from itertools import chain
from typing import Final

from treadle.core.state import State
from treadle.core.values.model import App, Container, Request
from treadle.core.why.answer import waiting_requests
from treadle.views.pages import by_position
from treadle.views.rows import AppRow, ContainerRow, DemandRow, Page, RequestRow

REQUESTS_SUMMED: Final = 10_000


def _app_row(app: App) -> AppRow:
    row = AppRow(app.name, len(app.requests), None, None, app.allow, app.deny)
    if row.requests <= REQUESTS_SUMMED:
        row.running = sum(len(request.containers) + request.unseen for request in app.requests.values())
        row.waiting = sum(request.pending for request in app.requests.values())
    return row


def app(state: State, name: str) -> AppRow | None:
    return _app_row(state.apps[name]) if name in state.apps else None


def apps(state: State, after: str | None = None, limit: int = 100) -> Page[AppRow]:
    """Oldest first."""
    return by_position(state.apps.values(), _app_row, after, limit, len(state.apps))


def request_row(request: Request) -> RequestRow:
    spec, launch, reason = request.kind.spec, request.accepted.launch, request.reason
    running = len(request.containers) + request.unseen
    row = RequestRow(
        app=request.app.name,
        request=request.id,
        status="running" if running else "waiting",
        queue=spec.queue,
        user=spec.user,
        priority=spec.priority,
        count=request.count,
        running=running,
        waiting=request.pending,
        resources=request.kind.shape.outward,
        accepted=request.accepted_ms / 1000,
        where=spec.where,
    )
    if reason is not None:
        row.code, row.field, row.message = reason.code, reason.field, reason.message
    if launch is not None:
        row.command, row.env = launch.command, sorted(launch.env) if launch.env else None
    return row


def _requests_of(state: State, app: str) -> Collection[Request]:
    return state.apps[app].requests.values() if app in state.apps else ()


def requests(
    state: State, app: str | None = None, waiting: bool = False, after: str | None = None, limit: int = 100
) -> Page[RequestRow]:
    """Those that have not finished, app by app. With `waiting`, those that wait, in each queue's order."""
    found: Iterable[Request]
    if waiting:
        found = waiting_requests(state) if app is None else [each for each in _requests_of(state, app) if each.waits]
        found = sorted(found, key=lambda request: request.rank)
        total = len(found)
    elif app is None:
        found, total = chain.from_iterable(each.requests.values() for each in state.apps.values()), state.live_requests
    else:
        found, total = _requests_of(state, app), len(_requests_of(state, app))
    return by_position(found, request_row, after, limit, total)


def _container_row(container: Container) -> ContainerRow:
    request, spot = container.request, container.spot
    return ContainerRow(
        container=container.id,
        app=request.app.name,
        request=request.id,
        index=spot.index,
        attempt=spot.attempt,
        node=container.node.name,
        status="running" if container.stop_reason is None else "stopping",
        resources=request.kind.shape.outward,
        started=container.start_ms / 1000,
        gpus=container.gpus,
        locality=spot.locality,
        reason=container.stop_reason,
    )


def containers(
    state: State,
    app: str | None = None,
    request: str | None = None,
    node: str | None = None,
    after: str | None = None,
    limit: int = 100,
) -> Page[ContainerRow]:
    """Those that have not ended, oldest first. `request` is one of `app`."""
    found: Iterable[Container]
    total = None
    if node is not None:
        there = state.nodes.by_name[node].containers.values() if node in state.nodes.by_name else ()
        found = [each for each in there if app in (None, each.request.app.name) and request in (None, each.request.id)]
        total = len(found)
    elif app is None:
        found, total = state.containers.values(), len(state.containers)
    elif request is None:
        found = chain.from_iterable(each.containers.values() for each in _requests_of(state, app))
    else:
        owner = state.request(app, request)
        found, total = (owner.containers.values(), len(owner.containers)) if owner else ((), 0)
    return by_position(found, _container_row, after, limit, total)


def demand(state: State, after: str | None = None, limit: int = 100) -> Page[DemandRow]:
    """What has waited longest comes first. `where` is all that a new node's labels would have to meet."""
    groups: dict[object, list[Request]] = {}
    for request in sorted(waiting_requests(state), key=lambda request: request.number):
        spec, reason = request.kind.spec, request.reason
        shape = (request.kind.shape.key, spec.queue, spec.where, spec.role, spec.gang)
        groups.setdefault((shape, _places(request), reason and (reason.code, reason.field)), []).append(request)

    def row(group: list[Request]) -> DemandRow:
        first = group[0]
        kind, reason, (nodes, racks) = first.kind, first.reason, _places(first)
        driver_where = state.settings.driver_where if kind.spec.role == "driver" else None
        wheres = [where for where in (kind.where, *kind.queue.rules.where, driver_where) if where is not None]
        return DemandRow(
            resources=kind.shape.outward,
            queue=kind.queue.path,
            where=" & ".join(where.text(int(len(wheres) > 1)) for where in wheres) or None,
            nodes=nodes,
            racks=racks,
            gang=kind.gang,
            code=reason.code if reason else None,
            field=reason.field if reason else None,
            requests=len(group),
            containers=sum(request.pending for request in group),
            since=first.accepted_ms / 1000,
        )

    return by_position(groups.values(), row, after, limit, len(groups))


def _places(request: Request) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The nodes and racks to which it is bound."""
    return ((), ()) if request.kind.spec.relax == "any" else (request.nodes, request.racks)
