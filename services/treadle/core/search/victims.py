"""Which containers to stop so that a request fits: the fewest and cheapest, drivers last, a gang as a whole."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from typing import Final

from treadle.core.books.nodes import lowest
from treadle.core.books.queues import Quota, quota
from treadle.core.search.tally import Tally
from treadle.core.state import State
from treadle.core.values.model import Container, Kind, Node, Queue, Request
from treadle.core.values.vectors import NEVER, Room, Vector

FEW_NODES: Final = 64
"""Up to so many eligible nodes are all compared; of more, a sample of those with the youngest victims."""
SAMPLE: Final = 4

UNTOUCHABLE: Final = 4
DRIVER: Final = 2
UNDER_GUARANTEE: Final = 1

Cost = tuple[int, float, int, float]
"""The worst penalty, containers stopped for each one started, the highest priority, and the work that is lost."""


class _Bid:
    """Stopping these units makes room for `slots` containers on a node. A unit is one container, or a whole gang."""

    def __init__(self, node: Node, units: list[list[Container]], slots: int, cost: Cost) -> None:
        self.node = node
        self.units = units
        self.slots = slots
        self.cost = cost


class Cull:
    """A choice of victims from the queues `prey`, among their containers of priority under `below`."""

    def __init__(self, state: State, request: Request, prey: list[Queue], below: int) -> None:
        self.state = state
        self.request = request
        self.prey = prey
        self.below = below
        self.doomed: dict[Container, None] = {}
        self.tally = Tally(state, request)
        self.cost: Cost = (0, 0.0, -NEVER, 0.0)
        self.looked_at = 0
        self._prey = set(prey)
        self._next_worst = UNTOUCHABLE  # the least penalty that the last bid passed over
        self._units: list[list[Container]] = []
        self._relief: dict[Queue, Vector] = {}
        self._bids: list[tuple[Cost, int, _Bid]] = []
        self._latest: dict[Node, _Bid | None] = {}
        if (hold := request.firm_hold()) is not None:
            for node, count in hold.nodes.items():
                self.tally.add(node, count)

    def make_room(self, nodes: int, wanted: int) -> None:
        """Dooms containers on the nodes until `tally` has `wanted` containers, or no more can be had."""
        few = nodes.bit_count() <= FEW_NODES
        source = iter(self.state.nodes.each(nodes)) if few else self._likely(nodes)
        while self.tally.size < wanted:
            while few or not self._bids or (len(self._bids) < SAMPLE and self._bids[0][0][:2] > (0, 1.0)):
                node = next(source, None)
                if node is None:
                    break
                if node not in self._latest:
                    self._ask(node, wanted)
            if not self._bids:
                break
            bid = heappop(self._bids)[2]
            if self._latest[bid.node] is bid:
                for node in self._accept(bid, wanted):
                    if self.tally.size < wanted and nodes >> node.slot & 1:
                        self._ask(node, wanted)
        if self.tally.size > 1:
            self._reprieve(self._units, self._suffices, self._crowd())

    def _crowd(self) -> bool:
        """Moves containers into the room that the last victims leave over, so that earlier ones may be spared."""
        nodes = self.tally.nodes
        last = self._units[-1][0].node if self._units else None
        if last is None or last not in nodes or self.request.kind.social:
            return False
        spare = self._future(last).slots(self.request.kind.shape, self.tally.size)
        before = nodes[last]
        for unit in self._units[::-1] if spare else []:
            node = unit[0].node
            if node is not last and node in nodes:
                moved = min(spare, nodes[node])
                spare -= moved
                nodes[last] += moved
                nodes[node] -= moved
                if not nodes[node]:
                    del nodes[node]
        return nodes[last] != before

    def _suffices(self, unit: list[Container]) -> bool:
        nodes = {member.node for member in unit if member.node in self.tally.nodes}
        return all(self._future(node, 1).slots(self.request.kind.shape, 1) for node in nodes)

    def _reprieve(
        self, units: list[list[Container]], suffices: Callable[[list[Container]], bool], moved: bool = False
    ) -> None:
        """Spares the units that later ones have made needless. Among victims of one size there are seldom any."""
        if (
            moved
            or len({(unit[0].request.kind.shape.key, len(unit)) for unit in units}) > 1
            or self.request.kind.shape.gpu
        ):
            for unit in list(units):
                self._doom(unit, -1)
                if suffices(unit):
                    units.remove(unit)
                else:
                    self._doom(unit, 1)

    def make_quota(self) -> int:
        """Dooms more containers where a queue's `max` is in the way. Returns how many containers may then start."""
        victims = self._youngest()
        units: list[list[Container]] = []
        while (limit := self._quota()).count < self.tally.size and limit.field == "max":
            for victim in victims:
                kind = victim.request.kind
                helps = limit.queue in kind.queue.chain and kind.shape.get(limit.resource)
                if helps and self._penalty(self._unit(victim)) < UNTOUCHABLE:
                    units.append(self._unit(victim))
                    self._doom(units[-1], 1)
                    break
            else:
                return limit.count
        self._reprieve(units, lambda _: self._quota().count >= self.tally.size)
        return limit.count

    def _quota(self) -> Quota:
        return quota(self.request, {queue: self._leaving(queue) for queue in self.request.kind.queue.chain})

    def _youngest(self) -> Iterator[Container]:
        for role in ("task", "driver"):
            for queue in self.prey:
                for priority in sorted(queue.running):
                    if priority < self.below:
                        for container in reversed(queue.running[priority].values()):
                            if container.request.kind.spec.role == role:
                                yield container

    def _likely(self, nodes: int) -> Iterator[Node]:
        fitting = self.state.ledger.free.candidates(self.request.kind.shape, nodes)
        while fitting:
            node = self.state.nodes.at(lowest(fitting))
            fitting ^= 1 << node.slot
            if not any(hold.firm for hold in node.holds):
                yield node
        for container in self._youngest():
            if container.node not in self._latest and nodes >> container.node.slot & 1:
                yield container.node

    def _leaving(self, queue: Queue) -> Vector:
        if queue not in self._relief:
            self._relief[queue] = Vector()
            self._relief[queue].add(queue.leaving)
        return self._relief[queue]

    def _doom(self, unit: list[Container], sign: int) -> None:
        kind = unit[0].request.kind
        for queue in kind.queue.chain:
            self._leaving(queue).add(kind.shape, sign * len(unit))
        for container in unit:
            if sign > 0:
                self.doomed[container] = None
            else:
                del self.doomed[container]

    def _unit(self, container: Container) -> list[Container]:
        if not container.request.kind.gang:
            return [container]
        return [member for member in container.request.containers.values() if member.stop_reason is None]

    def _penalty(self, unit: list[Container]) -> int:
        """A queue loses containers only while it is over its guarantee, so it never takes them back: no flapping."""
        kind = unit[0].request.kind
        if unit[0] in self.doomed:
            return UNTOUCHABLE
        if kind.draws and any(self.state.timeline.protects(member, self.state.now_ms) for member in unit):
            return UNTOUCHABLE
        near, victim = self.request.kind.spec.near, unit[0].request
        if near is not None and near.app == victim.app.name and near.id in (None, victim.id):
            return UNTOUCHABLE  # the request needs its company
        penalty = DRIVER if kind.spec.role == "driver" else 0
        for queue in kind.queue.chain:
            if queue in self.request.kind.queue.chain:
                break
            if queue.guarantee:
                over = [
                    (queue.used.get(name) - self._leaving(queue).get(name) - queue.guarantee[name]) / exact
                    for name, exact in kind.shape.needs
                    if name in queue.guarantee
                ]
                if over and max(over) <= 0:
                    return UNTOUCHABLE
                if over and max(over) < len(unit):
                    penalty |= UNDER_GUARANTEE
        return penalty

    def _ask(self, node: Node, wanted: int) -> None:
        self.looked_at += 1
        bid = None
        most = self.tally.allowance(node, wanted - self.tally.size)
        if most:
            worst = 0
            while bid is None and worst < UNTOUCHABLE:
                self._next_worst = UNTOUCHABLE
                bid = self._bid(node, most, worst)
                worst = self._next_worst
        self._latest[node] = bid
        if bid is not None:
            heappush(self._bids, (bid.cost, self.looked_at, bid))

    def _future(self, node: Node, but: int = 0) -> Room:
        """The node's room once the stopping and the doomed are gone, less all that is spoken for `but` so many."""
        room = node.free.copy()
        gone = {each for each in node.containers.values() if each.stop_reason is not None or each in self.doomed}
        for container in gone:
            room.take(container.request.kind.shape, container.gpus, -1)
        for hold in node.holds:
            if hold.firm and hold.request is not self.request:
                room.set_aside(hold.request.kind.shape, hold.nodes[node], node.free)
        room.set_aside(self.request.kind.shape, self.tally.nodes.get(node, 0) - but, node.free)
        if node.claimed:
            now_ms = self.state.now_ms
            return self.state.timeline.spare(node, room, self.request, self.request.kind.end_ms(now_ms), now_ms, gone)
        return room

    def _bid(self, node: Node, most: int, worst: int) -> _Bid | None:
        shape = self.request.kind.shape
        units: list[list[Container]] = []
        penalty = 0
        room = self._future(node)
        while not room.slots(shape, 1):
            unit = self._most_useful(node, room, most, worst)
            if not unit:
                break
            penalty = max(penalty, self._penalty(unit))
            self._doom(unit, 1)
            units.append(unit)
            room = self._future(node)
        slots = room.slots(shape, most)
        if slots and len(units) > 1:
            self._reprieve(units, lambda _: self._future(node).slots(shape, 1) > 0)
            slots = self._future(node).slots(shape, most)
        for unit in units:
            self._doom(unit, -1)
        if not slots:
            return None
        victims = [container for unit in units for container in unit]
        priority = max([victim.request.kind.priority for victim in victims], default=-NEVER)
        return _Bid(node, units, slots, (penalty, len(victims) / slots, priority, self._lost_work(victims)))

    def _most_useful(self, node: Node, room: Room, most: int, worst: int) -> list[Container]:
        shape = self.request.kind.shape
        lacking = room.lacks(shape)
        best: list[Container] = []
        best_score = (0.0, 0.0, 0, 0.0)
        seen: set[Kind | Request] = set()
        for container in reversed(node.containers.values()):
            kind = container.request.kind
            if kind.priority >= self.below or kind.queue not in self._prey:
                continue
            twin: Kind | Request = container.request if kind.gang else kind
            if twin in seen or container.stop_reason is not None or container in self.doomed:
                continue
            if kind.gang or not (kind.shape.gpu or kind.draws):
                seen.add(twin)  # the youngest of its kind stands for the others
            unit = self._unit(container)
            penalty = self._penalty(unit)
            if penalty > worst:
                self._next_worst = min(self._next_worst, penalty)
                continue
            after = room.copy()
            for member in unit:
                if member.node is node:
                    after.take(kind.shape, member.gpus, -1)
            gain = lacking - after.lacks(shape)
            score = (
                -round(gain / len(unit), 9),
                -after.slots(shape, most) / len(unit),
                kind.priority,
                self._lost_work(unit),
            )
            if gain > 0 and (not best or score < best_score):
                best, best_score = unit, score
        return best

    def _lost_work(self, victims: list[Container]) -> float:
        lost = 0.0
        for victim in victims:
            lost += victim.request.kind.shape.share_of(self.state.nodes.total) * (
                self.state.now_ms - victim.start_ms + 1
            )
        return lost

    def _accept(self, bid: _Bid, wanted: int) -> list[Node]:
        """Takes the bid if it still holds. Returns the nodes whose bids are out of date."""
        count = self.tally.allowance(bid.node, min(bid.slots, wanted - self.tally.size))
        taken: list[list[Container]] = []
        for unit in bid.units if count else []:
            if self._penalty(unit) <= bid.cost[0]:
                self._doom(unit, 1)
                taken.append(unit)
        if not count or len(taken) < len(bid.units):
            for unit in taken:
                self._doom(unit, -1)
            return [bid.node]
        self.tally.add(bid.node, count)
        self._units.extend(taken)
        penalty, _, priority, lost = self.cost
        self.cost = (max(penalty, bid.cost[0]), float(len(self.doomed)), max(priority, bid.cost[2]), lost + bid.cost[3])
        return list(dict.fromkeys([bid.node, *[member.node for unit in taken for member in unit]]))
