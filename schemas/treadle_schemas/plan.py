"""The facts of the plan: reservations and maintenance windows."""

from treadle_schemas.terms import Fact


class Unreserved(Fact, tag="unreserved"):
    """A reservation was withdrawn."""

    app: str
    id: str


PlanFact = Unreserved
