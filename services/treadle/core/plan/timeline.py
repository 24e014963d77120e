"""The book of claims over time."""

from collections.abc import Iterator

from treadle.core.model import Container, Node, Queue, Request
from treadle.core.nodes import Nodes
from treadle.core.vectors import NEVER, Room
from treadle.core.waits import Waits
from treadle_schemas.terms import Record


class PlanRecord(Record, tag="plan"):
    """A piece of the plan, in a snapshot."""


class Timeline:
    def __init__(self, nodes: Nodes, waits: Waits) -> None:
        self.nodes = nodes
        self.waits = waits

    def spare(self, node: Node, room: Room, end_ms: int, now_ms: int, gone: set[Container] | None = None) -> Room:
        """The part of `room` on a `claimed` node that ordinary work ending at `end_ms` may take now.

        `room` is the node's free room or less; with `gone`, it is the room once those containers have ended.
        """
        return room

    def shut(self, request: Request, now_ms: int) -> str | None:
        """For a request that draws on a reservation: why it must wait for its window, if it must."""
        return None

    def drawable(self, request: Request, now_ms: int) -> list[tuple[Node, Room]]:
        """The room that is free now and promised to the request's stage. It is taken first, past holds and quotas."""
        return []

    def started(self, container: Container, now_ms: int) -> None:
        """A container started on a claimed node."""

    def ended(self, container: Container, now_ms: int) -> None:
        """A container ended on a claimed node, or one of a request that draws on a reservation."""

    def changed(self, node: Node) -> None:
        """The node's size, labels or readiness changed, or it is about to be forgotten."""

    def ruled(self, app: str | None) -> None:
        """The configuration changed (None), or this app's allow and deny lists."""

    def protects(self, container: Container, now_ms: int) -> bool:
        """Whether a container that draws on a reservation is safe from preemption."""
        return False

    def deadline_ms(self, container: Container, wanted_ms: int, now_ms: int) -> int:
        """The deadline for a stop on a claimed node: `wanted_ms`, or earlier if its room is promised by then."""
        return wanted_ms

    def charges(self, queue: Queue) -> bool:
        return False

    def next_deadline_ms(self) -> int:
        return NEVER

    def dump(self) -> Iterator[PlanRecord]:
        return iter(())
