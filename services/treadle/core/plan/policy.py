"""What `decide` asks of the plan."""

from treadle.core.model import Node
from treadle.core.quantities import Invalid
from treadle.core.run import Run
from treadle.core.state import State
from treadle_schemas import facts, inputs


def reserve(run: Run, message: inputs.Reserve) -> None:
    raise Invalid("type", "reservations are not built yet")


def unreserve(run: Run, message: inputs.Unreserve) -> None:
    raise Invalid("id", "no such reservation", "not_found")


def schedule_maintenance(run: Run, node: Node, message: inputs.Drain) -> None:
    raise Invalid("start", "maintenance windows are not built yet")


def cancel_maintenance(run: Run, node: Node) -> None:
    pass


def check_draw(state: State, request: facts.Accepted) -> None:
    """Raises `Invalid` unless the new request may draw on the reservation that it names."""
    raise Invalid("reservation", "no such reservation", "not_found")


def tend(run: Run) -> None:
    """Runs in every call, after the inputs and the other timers: repairs the plan and fires its timers."""
