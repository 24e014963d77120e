"""Where a request may run. Every hard constraint is a named set of nodes, and they intersect.

Placement, explanations, preemption and reservations all ask here.
"""

from collections.abc import Iterator
from typing import Final

from treadle.core.books.nodes import Nodes, lowest
from treadle.core.state import State
from treadle.core.values.model import ANY_LEVEL, RACK_LEVEL, App, Census, Kind, Node, Request
from treadle.core.values.settings import Settings
from treadle_schemas.values import Affinity, Locality

Constraint = tuple[str, int]
"""The field that sets it, and the nodes that it leaves."""

_READINESS: Final = (("healthy", "healthy"), ("heartbeat", "heard"), ("running", "clean"), ("drain", "undrained"))


def kind_constraints(nodes: Nodes, settings: Settings, kind: Kind) -> list[Constraint]:
    found: list[Constraint] = []
    asking = list(kind.queue.rules.where)
    if kind.where is not None:
        found.append(("where", nodes.matching(kind.where)))
        asking.append(kind.where)
    for where in kind.queue.rules.where:
        found.append(("queue", nodes.matching(where)))
    if settings.driver_where is not None and kind.spec.role == "driver":
        found.append(("driver_where", nodes.matching(settings.driver_where)))
    if settings.exclusive:
        asked = {key for where in asking for key in where.asks_for()}
        kept = 0
        for key in settings.exclusive:
            kept |= 0 if key in asked else nodes.having(key)
        found.append(("exclusive", ~kept))
    if kind.spec.has_command:
        found.append(("command", nodes.flagged["runs"]))
    if kind.spec.deny is not None:
        found.append(("deny", ~nodes.within(kind.spec.deny)))
    return found


def app_constraints(nodes: Nodes, app: App) -> list[Constraint]:
    found: list[Constraint] = []
    if app.allow is not None:
        found.append(("allow", nodes.within(app.allow)))
    if app.deny is not None:
        found.append(("deny", ~nodes.within(app.deny)))
    return found


def open_racks(nodes: Nodes, request: Request, level: int) -> set[str]:
    racks = set(request.racks)
    if level >= RACK_LEVEL:
        racks.update([nodes.by_name[name].rack for name in request.nodes if name in nodes.by_name])
    return racks


def _place_constraints(nodes: Nodes, request: Request, level: int) -> list[Constraint]:
    if not request.names_places or level >= ANY_LEVEL:
        return []
    named = nodes.among("node", request.nodes) | nodes.among("rack", open_racks(nodes, request, level))
    return [("nodes" if request.nodes else "racks", named)]


def locality(nodes: Nodes, request: Request, node: Node) -> Locality:
    """How close a node is to the places that the request names."""
    if node.name in request.nodes:
        return "node"
    return "rack" if node.rack in open_racks(nodes, request, RACK_LEVEL) else "any"


def census(state: State, group: Request | App | None, key: str, limit: int) -> Census:
    """The containers of a request or an app, counted by a label's value."""
    fresh = Census(key, limit, state.nodes.epoch)
    if group is None:
        return fresh
    known = [old for old in group.censuses or [] if old.epoch == fresh.epoch]
    for old in known:
        if old.key == key and old.limit == limit:
            return old
    for request in [group] if isinstance(group, Request) else list(group.requests.values()):
        for container in request.containers.values():
            state.count_in(fresh, container.node, 1)
    known.append(fresh)
    if isinstance(group, Request):
        group.censuses = known
    else:
        group.censuses = known
    return fresh


def target(state: State, affinity: Affinity) -> Request | App | None:
    app = affinity.app or ""
    return state.apps.get(app) if affinity.id is None else state.request(app, affinity.id)


def _company_constraints(state: State, request: Request) -> list[Constraint]:
    spec = request.kind.spec
    found: list[Constraint] = []
    if spec.near is not None:
        found.append(("near", census(state, target(state, spec.near), spec.near.by, 1).full))
    if spec.avoid is not None:
        found.append(("avoid", ~census(state, target(state, spec.avoid), spec.avoid.by, 1).full))
    if spec.same is not None:
        found.append(("same", census(state, request, spec.same, 1).full or state.nodes.having(spec.same)))
    if spec.spread is not None:
        crowded = census(state, request, spec.spread.by, spec.spread.max).full
        found.append(("spread", state.nodes.having(spec.spread.by) ^ crowded))
    return found


def constraints(state: State, request: Request, level: int) -> list[Constraint]:
    """All of them, in the order in which an explanation applies them to the live nodes."""
    nodes = state.nodes
    found = _place_constraints(nodes, request, level) + kind_constraints(nodes, state.settings, request.kind)
    found += app_constraints(nodes, request.app) + _company_constraints(state, request)
    return found + [(field, nodes.flagged[flag]) for field, flag in _READINESS]


def meeting(nodes: int, found: list[Constraint]) -> int:
    for _, left in found:
        nodes &= left
    return nodes


def permitted(state: State, request: Request) -> int:
    """The ready nodes on which every hard constraint holds, but for `nodes` and `racks`."""
    nodes, kind, app = state.nodes, request.kind, request.app
    if kind.epoch != nodes.epoch:
        found = kind_constraints(nodes, state.settings, kind)
        kind.epoch, kind.eligible, kind.anywhere = nodes.epoch, meeting(nodes.ready, found), not found
        kind.preferred = 0 if kind.prefer is None else nodes.matching(kind.prefer)
    left = kind.eligible
    if app.restricted:
        if app.epoch != nodes.epoch:
            app.epoch, app.eligible = nodes.epoch, meeting(nodes.ready, app_constraints(nodes, app))
        left &= app.eligible
    return meeting(left, _company_constraints(state, request)) if kind.social else left


def eligible(state: State, request: Request, level: int) -> int:
    """The nodes on which every hard constraint holds at a level of locality, free or not."""
    return meeting(permitted(state, request), _place_constraints(state.nodes, request, level))


def needs_domain(state: State, request: Request) -> str | None:
    """The key of `same`, if no running container has fixed its value yet."""
    same = request.kind.spec.same
    return same if same is not None and not census(state, request, same, 1).full else None


def domains(state: State, request: Request, nodes: int, among: int) -> Iterator[int]:
    """The parts of `nodes` within which the request's next containers must lie: one, or one for each value of `same`.

    Only those are given that have a node `among` these.
    """
    key = needs_domain(state, request)
    among &= nodes
    while among:
        domain = nodes
        if key is not None:
            domain &= state.nodes.labelled(key, state.nodes.at(lowest(among)).labels[key])
        yield domain
        among ^= among & domain
