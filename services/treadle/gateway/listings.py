"""The routes that show the state, now or at a past moment."""

from typing import Annotated, Final

from litestar import get
from litestar.di import NamedDependency
from litestar.exceptions import NotFoundException
from litestar.params import FromPath, FromQuery, QueryParameter
from msgspec import Struct

from treadle import views
from treadle.core.plan.view import view
from treadle.gateway.moments import At, Moments
from treadle.gateway.problems import problems
from treadle.projection import Among
from treadle.views import AppRow, ContainerRow, DemandRow, LabelRow, NodeRow, Page, QueueRow, RequestRow
from treadle.views.fleet import node_row
from treadle.views.pages import by_position
from treadle_schemas import limits
from treadle_schemas.plan_view import Group, MaintenanceRow, ReservationRow

PAGE_ROWS: Final = 100
MOST_ROWS: Final = 5000

After = Annotated[str | None, QueryParameter(description="The `next` of the page before")]
Limit = Annotated[int, QueryParameter(ge=1, le=MOST_ROWS, description="Rows on a page")]
Where = Annotated[str | None, QueryParameter(max_length=limits.EXPRESSION_CHARS, description="A label expression")]
Named = FromQuery[str | None]
OnlyRequest = Annotated[str | None, QueryParameter(name="request", description="One request of `app`")]
Source = NamedDependency[Moments]


class AppDetail(Struct):
    """An app, with the first pages of `/v1/requests` and `/v1/containers` for it.

    Once none is live, `requests` holds its last ones, with how they ended.
    """

    app: AppRow
    requests: Page[RequestRow]
    containers: Page[ContainerRow]


class PlanPage(Struct):
    """One page of each of the three lists. `next` is set while any of them goes on."""

    time: float
    until: float
    groups: list[Group]
    reservations: list[ReservationRow]
    maintenance: list[MaintenanceRow]
    next: str | None


@get("/v1/nodes", summary="Nodes, by name", responses=problems())
async def nodes(
    moments: Source,
    where: Where = None,
    node: Named = None,
    at: At = None,
    after: After = None,
    limit: Limit = PAGE_ROWS,
) -> Page[NodeRow]:
    state = await moments.state(at)
    if node is None:
        return views.nodes(state, where, after, limit)
    found = [node_row(state.nodes.by_name[node])] if node in state.nodes.by_name else []
    return Page(found, total=len(found))


@get("/v1/labels", summary="Labels, with the room that has each value", responses=problems())
async def labels(
    moments: Source, key: Named = None, at: At = None, after: After = None, limit: Limit = PAGE_ROWS
) -> Page[LabelRow]:
    return views.labels(await moments.state(at), key, after, limit)


@get("/v1/queues", summary="Queues and their use", responses=problems())
async def queues(moments: Source, at: At = None, after: After = None, limit: Limit = PAGE_ROWS) -> Page[QueueRow]:
    return views.queues(await moments.state(at), after, limit)


@get("/v1/apps", summary="Apps that have live requests, oldest first", responses=problems())
async def apps(moments: Source, at: At = None, after: After = None, limit: Limit = PAGE_ROWS) -> Page[AppRow]:
    return views.apps(await moments.state(at, containers=True), after, limit)


@get("/v1/apps/{app:path}", summary="One app", responses=problems({404: "There has been no such app"}))
async def app(moments: Source, app: FromPath[str], at: At = None, limit: Limit = PAGE_ROWS) -> AppDetail:
    state, name = await moments.state(at, containers=True), app.removeprefix("/")
    if row := views.app(state, name):
        return AppDetail(row, views.requests(state, name, limit=limit), views.containers(state, name, limit=limit))
    if finished := await (await moments.store()).requests(Among(name, ended=True), moments.time_ms(at), limit):
        return AppDetail(AppRow(name, 0, 0, 0, None, None), Page(finished), Page([]))
    raise NotFoundException(f'there is no app "{name}"; /v1/apps lists those that have live requests')


@get("/v1/requests", summary="Live requests, each waiting one with its reason", responses=problems())
async def requests(
    moments: Source,
    app: Named = None,
    waiting: FromQuery[bool] = False,
    at: At = None,
    after: After = None,
    limit: Limit = PAGE_ROWS,
) -> Page[RequestRow]:
    return views.requests(await moments.state(at, containers=not waiting), app, waiting, after, limit)


@get("/v1/containers", summary="Live containers, oldest first", responses=problems())
async def containers(
    moments: Source,
    app: Named = None,
    only_request: OnlyRequest = None,
    node: Named = None,
    at: At = None,
    after: After = None,
    limit: Limit = PAGE_ROWS,
) -> Page[ContainerRow]:
    return views.containers(await moments.state(at, containers=node or True), app, only_request, node, after, limit)


@get("/v1/demand", summary="What waits, by shape, constraint and code", responses=problems())
async def demand(moments: Source, at: At = None, after: After = None, limit: Limit = PAGE_ROWS) -> Page[DemandRow]:
    return views.demand(await moments.state(at), after, limit)


@get("/v1/plan", summary="Reservations, maintenance windows, and the room that they leave", responses=problems())
async def plan(
    moments: Source,
    where: Where = None,
    by: Annotated[str | None, QueryParameter(description="A label key: one group for each of its values")] = None,
    at: At = None,
    after: After = None,
    limit: Limit = PAGE_ROWS,
) -> PlanPage:
    whole = view(await moments.state(at), where, by, now_ms=moments.time_ms(at) or moments.mirror.now_ms())
    longest = max(len(whole.groups), len(whole.reservations), len(whole.maintenance))
    page = by_position(range(longest), int, after, limit, None)
    cut = slice(page.items[0], page.items[-1] + 1) if page.items else slice(0)
    return PlanPage(
        whole.time, whole.until, whole.groups[cut], whole.reservations[cut], whole.maintenance[cut], page.next
    )


ROUTES: Final = [nodes, labels, queues, apps, app, requests, containers, demand, plan]
