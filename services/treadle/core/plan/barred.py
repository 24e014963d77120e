"""Nodes that look free but are being kept clear, so that placement does not try each of them for every request."""

from treadle.core.plan.timeline import Timeline
from treadle.core.values.model import Kind, Node


class Barred:
    """Lasts for one round, in which the plan leaves ever less to a kind unless it has just offered room."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._offers = timeline.offers
        self._nodes: dict[Kind, int] = {}

    def nodes(self, kind: Kind, now_ms: int) -> int:
        """Some of the nodes on which the plan leaves the kind no room."""
        timeline = self.timeline
        if self._offers != timeline.offers:
            self._offers = timeline.offers
            self._nodes.clear()
        nodes = self._nodes.get(kind)
        if nodes is None:
            nodes = timeline.in_maintenance
            by_ms = min(now_ms + kind.spec.grace_ms, kind.end_ms(now_ms) - 1)
            for booking in timeline.guarding:
                keeps = booking.is_open() and not timeline.lends(booking, "")
                if booking.key != kind.draws_on and (keeps or (booking.near and booking.next_start_ms() <= by_ms)):
                    nodes |= booking.crowds_out(kind.shape)
            self._nodes[kind] = nodes
        return nodes

    def note(self, kind: Kind, node: Node, now_ms: int) -> None:
        """The plan left the kind no room on this node."""
        self._nodes[kind] = self.nodes(kind, now_ms) | 1 << node.slot
