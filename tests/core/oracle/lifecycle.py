"""Follows the inputs and outputs, and checks that each output was due and that none is missing."""

from collections import Counter
from math import inf

from tests.core.oracle.world import Container, Node, Request, World

FAILURES = ("failed", "timeout")


class Lifecycle(World):
    def __init__(self):
        super().__init__()
        self.seq = 0
        self.issued = set()

    def take(self, message):
        """An input that was not rejected."""
        getattr(self, f"take_{message['type']}")(message)
        self.known = {}

    def see(self, output):
        assert output["seq"] > self.seq and output["time"] == self.now
        self.seq = output["seq"]
        request = self.requests.get((output.get("app"), output.get("request")))
        getattr(self, f"see_{output['type']}")(output, request)

    def may_reject(self, message):
        """Whether the input, which is well formed, may be refused in this state."""
        node, request = self.nodes.get(message.get("node")), self.requests.get((message.get("app"), message.get("id")))
        if message["type"] == "resize":
            return request.status or request.withdrawn or (request.gang and not request.pending) or request.max_running
        if message["type"] == "forget":
            return node is None or node.live or not node.beat
        return message["type"] in ("drain", "undrain", "node_lost", "label") and (node is None or not node.beat)

    def take_heartbeat(self, beat):
        node = self.nodes.setdefault(beat["node"], Node(beat["node"]))
        rebooted = node.beat and node.beat["boot"] != beat["boot"]
        node.beat, node.live, node.overdue = beat, True, False
        running = beat.get("running", ())
        node.haunted = any(id not in self.containers for id in running)
        exited = {each["container"]: each["exit_code"] for each in beat.get("exited", ())}
        for container in self.on(node):
            if container.id in exited:
                self.take_release({"container": container.id, "exit_code": exited[container.id]})
            elif container.id not in running and (rebooted or container.allocated["seq"] <= beat.get("seen", 0)):
                container.ending = ("node_lost", None)

    def take_label(self, message):
        overrides = self.nodes.setdefault(message["node"], Node(message["node"])).overrides
        for key in message.get("reset", ()):
            overrides.pop(key, None)
        overrides.update(dict.fromkeys(message.get("remove", ())), **message.get("set", {}))
        if not overrides and not self.nodes[message["node"]].beat:
            del self.nodes[message["node"]]

    def take_drain(self, message):
        node = self.nodes[message["node"]]
        node.draining, node.drain_at = True, min(node.drain_at, self.now + message.get("timeout", inf))

    def take_undrain(self, message):
        node = self.nodes[message["node"]]
        node.draining, node.drained, node.drain_at = False, False, inf

    def take_forget(self, message):
        assert not self.on(self.nodes.pop(message["node"]))

    def take_node_lost(self, message):
        node = self.nodes[message["node"]]
        node.overdue = self.paused and node.live
        if not self.paused:
            node.live = False
            for container in self.on(node):
                container.ending = ("node_lost", None)

    def take_configure(self, message):
        self.config = message["config"]

    def take_pause(self, message):
        self.paused = True

    def take_resume(self, message):
        self.paused = False
        for node in self.nodes.values():
            if node.overdue:
                self.take_node_lost({"node": node.name})

    def take_restrict(self, message):
        self.lists[message["app"]] = message

    def take_request(self, sent):
        if (sent["app"], sent["id"]) not in self.requests:
            request = Request(sent, len(self.requests), self.now, sent["count"], sent["count"])
            self.requests[sent["app"], sent["id"]] = request
            self._cancel_if_doomed(request)

    def take_resize(self, message):
        request = self.requests[message["app"], message["id"]]
        change = max(message["count"] - request.count, -request.pending)
        request.count += change
        request.unstarted += change
        while request.unstarted < 0:
            request.again.popitem()
            request.unstarted += 1
        request.told = request.told if request.pending else None

    def take_release(self, message):
        if container := self.containers.get(message["container"]):
            container.ending = ("failed" if message["exit_code"] else "finished", message["exit_code"])

    def take_cancel(self, message):
        for id in message.get("containers", ()):
            if id in self.containers:
                self.containers[id].cancelled = True
        for request in self.requests.values():
            if (
                "containers" not in message
                and request.app == message["app"]
                and message.get("id") in (None, request.id)
            ):
                self._withdraw(request, message.get("keep_running"))

    def _withdraw(self, request, keep_running=False):
        if not request.status:
            request.withdrawn, request.unstarted, request.again = True, 0, {}
            for container in self.running(request):
                container.cancelled |= not keep_running

    def _cancel_if_doomed(self, request):
        needed = [self.requests[each["app"], each["id"]] for each in request.after or () if each["on"] == "success"]
        orphan = request.owner and self.requests[request.app, request.owner].status
        if orphan or any(each.status in ("failed", "cancelled") for each in needed):
            self._withdraw(request)

    def see_accepted(self, output, request):
        assert not request.status

    def see_waiting(self, output, request):
        assert request.pending, f"nothing of {request} waits"
        assert output["message"]
        told = request.told or {}
        assert (told.get("code"), told.get("field")) != (output["code"], output.get("field")), "the reason is the same"
        request.told = output

    def see_allocated(self, output, request):
        self.known = {}
        assert output["container"] not in self.issued, "the id was used before"
        self.issued.add(output["container"])
        assert request.pending and output["resources"] == request.resources
        if output["index"] in request.again:
            assert output["attempt"] == request.again.pop(output["index"])
        else:
            assert request.unstarted and (output["index"], output["attempt"]) == (request.next_index, request.attempt)
            request.unstarted -= 1
            request.next_index += 1
        request.told = request.told if request.pending else None
        node, limit = self.nodes[output["node"]], self.now + self.runtime(request)
        self.containers[output["container"]] = Container(output["container"], request, node, output, limit)
        node.containers.append(self.containers[output["container"]])

    def due_stops(self, container):
        due = {
            "cancelled": container.cancelled,
            "timeout": container.limit <= self.now,
            "drained": container.node.drain_at <= self.now,
            "gang_broken": container.request.broken,
        }
        return [reason for reason, is_due in due.items() if is_due]

    def see_stopping(self, output, request):
        container = self.containers[output["container"]]
        assert not container.stop, "it was stopped before"
        assert output["reason"] in [*self.due_stops(container), "preempted"]
        assert output["deadline"] == self.now + request.grace
        container.stop, container.deadline = output["reason"], output["deadline"]
        self._note_break(request, container.stop)

    def _note_break(self, request, reason):
        if request.gang and not request.broken and reason not in ("finished", "cancelled"):
            request.broken = reason

    def see_released(self, output, request):
        self.known = {}
        container = self.containers.pop(output["container"])
        container.node.containers.remove(container)
        assert container.ending or container.deadline <= self.now, "nothing ended it"
        reason, exit_code = container.ending or (None, None)
        reason = container.stop or reason
        assert (output["reason"], output.get("exit_code")) == (reason, exit_code)
        self._note_break(request, reason)
        index, failure = None if request.gang else output["index"], (request.broken or reason) in FAILURES
        again = request.failures[index] < (request.retries or 0) if failure else request.requeue
        again = again and not request.withdrawn and not container.cancelled and reason != "finished"
        assert output["requeued"] == again
        if not again:
            request.endings.add(reason if not container.cancelled or reason in FAILURES else "cancelled")
        elif request.gang:
            request.restart = True
        else:
            request.again[index] = output["attempt"] + 1
            request.failures[index] += failure
        if request.restart and not request.withdrawn and not self.running(request):
            request.failures += Counter({None: int(request.broken in FAILURES)})
            request.unstarted, request.next_index, request.attempt = request.count, 0, request.attempt + 1
            request.broken, request.restart, request.endings = None, False, set()

    def see_finished(self, output, request):
        assert not request.pending and not self.running(request)
        possible = {{"finished": "succeeded", "cancelled": "cancelled"}.get(end, "failed") for end in request.endings}
        if request.withdrawn:
            possible = {"cancelled"}
        assert output["status"] in (possible - {"succeeded"} or {"succeeded"})
        request.status = output["status"]
        for other in self.requests.values():
            self._cancel_if_doomed(other)

    def see_drained(self, output, request):
        node = self.nodes[output["node"]]
        assert node.draining and not self.on(node)
        node.drained = True

    def check_nothing_is_overdue(self):
        for container in self.containers.values():
            assert not container.ending and container.deadline > self.now, f"{container} should have been released"
            assert container.stop or not self.due_stops(container), f"{container} should be stopping"
        for request in self.requests.values():
            running = self.running(request)
            assert request.status or request.pending or running, f"{request} should have finished"
            assert not (request.gang and request.pending and running), f"only a part of the gang {request} runs"
        for node in self.nodes.values():
            assert not node.draining or node.drained or self.on(node), f"{node.name} should be drained"
