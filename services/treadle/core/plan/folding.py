"""Folds the plan's facts."""

from treadle.core.plan.timeline import PlanRecord
from treadle.core.state import State
from treadle_schemas.plan import PlanFact


def apply_plan(state: State, fact: PlanFact) -> None:
    pass


def restore_plan(state: State, record: PlanRecord) -> None:
    """Called after all nodes, requests and containers are back."""
