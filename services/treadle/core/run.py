"""One call of `decide`: the facts so far, and the budget that is left."""

from treadle.core.apply import apply
from treadle.core.state import State
from treadle_schemas.terms import Fact


class Run:
    def __init__(self, state: State, budget: int) -> None:
        self.state = state
        self.now_ms = state.now_ms
        self.facts: list[object] = []
        self.budget = budget
        """In steps: about one for each container that starts or stops."""

    def emit(self, fact: Fact) -> None:
        """Records a fact and folds it."""
        self.facts.append(fact)
        apply(self.state, fact)
