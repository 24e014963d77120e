"""Judges what the scheduler chose: each placement, each preemption, and each request that it left waiting."""

from math import inf

from tests.core.oracle.lifecycle import Lifecycle
from tests.core.oracle.world import EXPRESSIONS, LAST_LEVEL, RESOURCES, chain, usage

FRONT = 4
"""So many blocked requests of a queue are sure to be looked at whenever room frees."""
FEW = 8
"""With more nodes the scheduler may serve in batches, and with more waiting requests it may tell them late."""


class Oracle(Lifecycle):
    def __init__(self):
        super().__init__()
        self.victims = []
        """Of the preemption whose outputs are being read."""
        self.debts = []
        """For each preemption under way: its victims, and the requests of which one must then start."""
        self.preemptors = set()
        """The waiting requests for which room may have been freed."""
        self.backlogs = {}
        """For each request, the most that have waited with it."""

    def take(self, message):
        super().take(message)
        if message["type"] not in ("request", "release"):
            self.debts = []

    def see(self, output):
        if output.get("reason") not in ("preempted", "gang_broken") or output["type"] != "stopping":
            self.judge_preemption()
        super().see(output)

    def see_stopping(self, output, request):
        container = self.containers[output["container"]]
        if output["reason"] == "preempted":
            self.victims.append(container)
        super().see_stopping(output, request)

    def see_allocated(self, output, request):
        node = self.nodes[output["node"]]
        assert node.live and not self.paused and not self.awaits(request)
        assert not self.faults(request, node, self.level(request))
        assert self.slots(request, node), "over capacity"
        assert min(self.quotas(request).values()) >= request.needed, self.quotas(request)
        self._check_devices(output, request, node)
        self._check_closest(output, request, node)
        self._check_order(request, node)
        first = self._first_blocked(request)
        before = first and self._soonest(first)
        super().see_allocated(output, request)
        assert not first or self._soonest(first) == before, f"it delays {first}, which could start at {before}"
        self.debts = [(victims, requests) for victims, requests in self.debts if request not in requests]
        if not request.pending:
            self.preemptors.discard(request)
            if request.gang:
                members = [each.allocated for each in self.running(request)]
                assert all(each["peers"] == [one["node"] for one in members] for each in members)

    def _check_devices(self, output, request, node):
        gpu, devices = request.resources.get("gpu", 0), output.get("gpus", [])
        assert len(set(devices)) == len(devices) == (gpu if gpu >= 1 else bool(gpu))
        free = self.free_devices(node, self.on(node))
        assert all(free[device] >= min(gpu, 1) for device in devices), "a device is over capacity"

    def _closeness(self, request, node):
        named = node.name in (request.nodes or ())
        locality = 0 if named else 1 if self.distance(request, node) < 2 else 2
        return locality, not EXPRESSIONS[request.prefer][0](node.labels)

    def _check_closest(self, output, request, node):
        """Among nodes with room that nobody else could be holding, locality wins, and then `prefer`."""
        if request.nodes or request.racks:
            assert output["locality"] == ("node", "rack", "any")[self._closeness(request, node)[0]]
        if not request.same and request not in self.preemptors:
            for other in self.eligible(request):
                closer = self._closeness(request, other) < self._closeness(request, node)
                assert not (closer and self.slots(request, other)) or self._holders(request, other), other.name

    def _surely_before(self, one, other):
        """Whether `one` comes first in the queue of both."""
        fifo = [*self.inherited(one.queue, "order"), "fifo"][0] == "fifo"
        if one.queue != other.queue:
            return False
        return one.priority > other.priority or (one.priority == other.priority and fifo and one.number < other.number)

    def _share(self, queue):
        """The dominant share, over the weight."""
        totals = {name: sum(n.beat["resources"].get(name, 0) for n in self.live_nodes()) for name in RESOURCES}
        shares = [usage(self.inside(queue), name) / total for name, total in totals.items() if total]
        return max(shares) / self.rules(queue).get("weight", 1)

    def _is_poorer(self, one, other):
        """Whether fair share puts the queue of `one` first, where no guarantee has a say."""
        for mine, theirs in zip(reversed(chain(one.queue)), reversed(chain(other.queue)), strict=False):
            if mine != theirs:
                guaranteed = self.rules(mine).get("guarantee") or self.rules(theirs).get("guarantee")
                return not guaranteed and self._share(mine) < self._share(theirs) - 1e-9
        return False

    def _check_order(self, request, node):
        """Nobody who comes earlier could have taken this room."""
        if self.preemptors or len(self.nodes) > FEW or (request.gang and self.running(request)):
            return
        for other in self.waiting():
            earlier = self._surely_before(other, request) or self._is_poorer(other, request)
            if earlier and not other.near and node in self.eligible(other) and self.may_run(other, nodes=[node]):
                assert set(self._holders(other, node)) - {request}, f"{other} comes before {request}"

    def _could_hold(self, request):
        """Whether only room keeps it from starting."""
        return self.room(
            request, self.eligible(request, LAST_LEVEL[request.relax]), self.containers.values()
        ) >= request.needed and (not self.awaits(request) and min(self.quotas(request).values()) >= request.needed)

    def _holders(self, request, node):
        """The waiting requests for which the node's room might be kept from this one."""
        return [
            other
            for other in self.waiting()
            if other is not request
            and node in self.eligible(other)
            and self.slots(other, node, self.containers.values())
            and (other in self.preemptors or (self._could_hold(other) and not self._surely_before(request, other)))
        ]

    def _first_blocked(self, request):
        """The request that this one passes and must not delay, where nothing else bears on when that one starts."""
        waiting = self.waiting()
        if len(self.nodes) > FEW or self.preemptors:
            return None
        if any(each.queue != request.queue or each.near or each.avoid for each in waiting):
            return None
        blocked = [each for each in waiting if each is not request and self._could_hold(each)]
        for first in blocked:
            if all(each is first or self._surely_before(first, each) for each in [*blocked, request]):
                return first

    def _soonest(self, request):
        """When the request finds room, going by `max_runtime` and the deadlines of stops."""
        nodes, containers = self.eligible(request), self.containers.values()
        for time in sorted({self.now, inf, *[each.gone for each in containers]}):
            if self.room(request, nodes, [each for each in containers if each.gone <= time]) >= request.needed:
                return time

    def _is_owed(self, request, queue):
        """Whether the request's next containers lie within the queue's guarantee."""
        guarantee = self.amounts(queue, "guarantee")
        names = [name for name in request.resources if name in guarantee]
        return names and all(
            usage(self.inside(queue), name) + request.resources[name] * request.needed <= guarantee[name]
            for name in names
        )

    def _outranks(self, request, victim):
        allowed = [*self.inherited(request.queue, "preempt"), False][0]
        return allowed and victim.request.queue == request.queue and victim.request.priority < request.priority

    def _may_stop(self, request, victim, leaving):
        if request.near and victim in self.company(request, request.near):
            return False
        if self._outranks(request, victim):
            return True
        for queue in set(chain(victim.request.queue)) - set(chain(request.queue)):
            guarantee = self.amounts(queue, "guarantee")
            names = [name for name in victim.request.resources if name in guarantee]
            if names and all(usage(self.inside(queue, leaving), name) <= guarantee[name] for name in names):
                return False
        return any(
            self._is_owed(request, queue) for queue in set(chain(request.queue)) - set(chain(victim.request.queue))
        )

    def judge_preemption(self):
        victims, self.victims = self.victims, []
        if not victims:
            return
        stopping = [each for each in self.containers.values() if each.stop]
        earlier = [each for each in stopping if each not in victims]
        served = set()
        for victim in victims:
            entitled = [each for each in self.waiting() if self._may_stop(each, victim, earlier)]
            assert entitled, f"nobody may preempt {victim}"
            helped = {each for each in entitled if self.may_run(each, stopping)}
            assert helped, f"{victim} is preempted, but none of {entitled} can start then"
            served |= helped
        if len(served) == 1 and not self.preemptors - served:
            self._check_fewest(*served, victims, stopping)
        self.preemptors |= served
        self.debts.append((stopping, served))

    def _check_fewest(self, request, victims, stopping):
        def starts(without):
            room = self.room(request, self.eligible(request), without)
            return min(request.pending, room, *self.quotas(request, without).values())

        for victim in victims:
            spared = self.running(victim.request) if victim.request.gang else [victim]
            without = [each for each in stopping if each not in spared]
            assert starts(without) < starts(stopping), f"{request} gains nothing from the preemption of {victim}"

    def check_at_rest(self):
        """The scheduler has nothing more to do at this instant."""
        self.judge_preemption()
        self.check_nothing_is_overdue()
        for victims, requests in self.debts:
            is_over = not any(each.id in self.containers for each in victims)
            excused = any(not each.pending or each.near or each.avoid for each in requests)
            assert not is_over or excused, f"{victims} were stopped for one of {requests}, but none started"
        stopping = [each for each in self.containers.values() if each.stop]
        if not stopping:
            self.preemptors, self.debts = set(), []
        # A request that could preempt first takes the room of those that are stopping anyway.
        self.preemptors |= {each for each in self.waiting() if stopping and self._could_claim(each, stopping)}
        for request in self.waiting():
            assert request.told, f"{request} waits, and was not told why"
            if self.may_run(request) and not self._quota_is_awaited(request):
                unheld = [node for node in self.eligible(request) if not self._holders(request, node)]
                assert not self.may_run(request, nodes=unheld), f"{request} waits, but may run: {request.told}"
            self._check_reason(request)
            self._check_no_preemption_is_due(request)

    def _check_reason(self, request):
        """In a backlog `capacity` may stand for `promised` and the reverse; in a long one any reason may be old."""
        backlog = self.backlogs[request] = max(self.backlogs.get(request, 0), len(self.waiting()))
        codes = {request.told["code"]}
        if backlog > FEW and codes <= {"capacity", "promised"}:
            codes = {"capacity", "promised"}
        is_true = any(self._is_true(request, code, request.told.get("field")) for code in codes)
        assert is_true or backlog > 4 * FEW, f"false: {request.told}"

    def _could_claim(self, request, stopping):
        entitled = any(self._is_owed(request, queue) for queue in chain(request.queue))
        entitled = entitled or any(self._outranks(request, each) for each in self.containers.values())
        return entitled and self.may_run(request, stopping)

    def _quota_is_awaited(self, request):
        """Whether what is left of a `max` may be kept for a request that has preempted."""
        capped = {queue for queue in chain(request.queue) if self.amounts(queue, "max")}
        return any(each is not request and capped & set(chain(each.queue)) for each in self.preemptors)

    def _is_true(self, request, code, field):
        last = LAST_LEVEL[request.relax]
        widest = self.eligible(request, last)
        when_empty = self.room(request, widest, self.containers.values()) >= request.needed
        match code:
            case "paused":
                return self.paused
            case "dependency":
                return self.awaits(request)
            case "no_node":
                return not widest
            case "too_big":
                return widest and not when_empty
            case "quota":
                return self.quotas(request)[field] < request.needed or self._quota_is_awaited(request)
            case "locality":
                return when_empty and len(self.eligible(request)) < len(widest)
            case "capacity":
                return when_empty and self.room(request, self.eligible(request)) < request.needed
            case "promised":
                return self.room(request, self.eligible(request)) >= request.needed

    def _check_no_preemption_is_due(self, request):
        in_queue = [each for each in self.waiting() if each.queue == request.queue]
        if self.preemptors or len(in_queue) > FRONT or self.may_run(request):
            return
        containers = self.containers.values()
        unguarded = [each for each in containers if not self.inherited(each.request.queue, "guarantee")]
        lower = [each for each in containers if self._outranks(request, each) and self._may_stop(request, each, ())]
        for prey in ([each for each in unguarded if self._may_stop(request, each, ())], lower):
            prey = [each for each in prey if not each.stop]
            if min(self.quotas(request)["user_max"], self.quotas(request)["max_running"]) >= request.needed:
                assert not self.may_run(request, prey), f"{request} waits, but may preempt some of {prey}"
