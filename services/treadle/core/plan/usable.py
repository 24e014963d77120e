"""The nodes on which a stage may be promised: those of a request with the same constraints."""

from treadle.core.plan.claims import Stage
from treadle.core.search.eligible import Constraint, app_constraints, kind_constraints, meeting
from treadle.core.state import State


def constraints(state: State, stage: Stage) -> list[Constraint]:
    nodes = state.nodes
    found: list[Constraint] = []
    if stage.places is not None:
        found.append(("nodes" if stage.places.nodes else "racks", nodes.within(stage.places)))
    found += kind_constraints(nodes, state.settings, stage.kind)
    if stage.app in state.apps:
        found += app_constraints(nodes, state.apps[stage.app])
    return [*found, ("drain", nodes.flagged["undrained"])]


def usable(state: State, stage: Stage) -> int:
    """Nodes that are unhealthy or silent are among them: that may pass, and costs no reservation its place."""
    if stage.epoch != state.nodes.epoch:
        stage.epoch, stage.eligible = state.nodes.epoch, meeting(state.nodes.live, constraints(state, stage))
    return stage.eligible
