"""Folds entries into a state, and notes the rows that they make. The rows depend on the journal alone."""

from collections.abc import Callable
from typing import Any, Final

import msgspec

from treadle.core.apply import apply
from treadle.core.decide import PLACING
from treadle.core.state import State
from treadle.core.values.model import Node, Queue, Request
from treadle.core.values.quantities import MILLI
from treadle.journal.entries import raw_inputs, to_received
from treadle.projection import rows, stirs
from treadle.projection.database import Batch
from treadle.projection.past import pack
from treadle.projection.records import Head
from treadle.projection.sources import BLOCK_BITS
from treadle.views.fleet import node_row
from treadle_schemas import facts, limits, topics
from treadle_schemas.journal import Entry, RawInput
from treadle_schemas.terms import Spec

QUEUE_USE_MS: Final = 5000

_UNTOLD: Final = frozenset(("parked", "rested", "settled", "applied", "synced", "doubted", "reviewed"))
_TOLD_BY_THEIR_INPUT: Final = frozenset(("draining", "dismissed", "forgotten", "unreserved", "regranted"))
_COMMANDS: Final = frozenset((topics.REQUESTS, topics.LABELS, topics.CONFIG))
_NODE_FIELDS: Final = ("status", "rack", "address", "total", "labels")


_HEAD: Final = msgspec.json.Decoder(Head)
_NO_HEAD: Final = Head()


class Recorder:
    def __init__(self, state: State, step: int, stirred: dict[str, int]) -> None:
        self.state = state
        self.step = step
        self.stirs = stirred
        self.time_ms = state.now_ms
        self._head = _NO_HEAD
        self._cause: int | None = None
        """The input whose facts are being folded, and the step of its own event if it has one."""
        self._last: Request | None = None
        self._last_block = 0
        """What was last mentioned. Neighbouring events mostly have the same app and queue."""
        self._handlers: dict[type, Callable[[Any], None]] = {
            facts.Accepted: self._accepted,
            facts.Placed: self._placed,
            facts.Ended: self._ended,
            facts.Finished: self._finished,
            facts.Stopping: self._stopping,
            facts.Waiting: self._waiting,
            facts.Rejected: self._rejected,
            facts.Repeated: self._repeated,
            facts.Resized: self._resized,
            facts.Withdrawn: self._withdrawn,
            facts.Relaxed: self._advanced,
            facts.Promoted: self._advanced,
            facts.Held: self._held,
            facts.Restricted: self._restricted,
            facts.Configured: self._ruled,
            facts.Paused: self._ruled,
            facts.Described: self._described,
            facts.Labelled: self._labelled,
            facts.Undrained: self._undrained,
        }
        self._begin()

    def _begin(self) -> None:
        self._specs: dict[Spec, tuple[Any, ...]] = {}
        self._requests: list[tuple[Any, ...]] = []
        self._containers: list[tuple[Any, ...]] = []
        self._endings: list[tuple[Any, ...]] = []
        self._finishes: list[tuple[Any, ...]] = []
        self._events: list[tuple[Any, ...]] = []
        self._nodes: list[tuple[Any, ...]] = []
        self._entries: list[tuple[Any, ...]] = []
        self._use: list[tuple[Any, ...]] = []
        self._mentions: set[tuple[str, int]] = set()
        self._queues: set[tuple[Queue, int]] = set()

    def take(self) -> Batch:
        """The rows since the last call."""
        batch: Batch = {
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?)": self._entries,
            rows.ADD_SPEC: list(self._specs.values()),
            rows.ADD_REQUEST: self._requests,
            rows.ADD_CONTAINER: self._containers,
            rows.END_CONTAINER: self._endings,
            rows.END_REQUEST: self._finishes,
            rows.ADD_NODE: self._nodes,
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)": self._events,
            "INSERT OR REPLACE INTO queue_use VALUES (?, ?, ?, ?, ?, ?)": self._use,
            "INSERT OR IGNORE INTO mentions VALUES (?, ?)": list(self._mentions),
        }
        self._begin()
        return batch

    def record(self, entry: Entry) -> None:
        self.state.advance(entry.time_ms)
        self.time_ms = entry.time_ms
        made, marks = entry.facts, entry.marks
        untyped: list[Any] = made  # Compiled, a union of forty types would be checked for each fact.
        handlers, other, start = self._handlers, self._other, 0
        for position, raw in enumerate(raw_inputs(entry)):
            own = untyped[start : marks[position + 1]]
            start += len(own)
            self._input(raw, own)
            for fact in own:
                handlers.get(type(fact), other)(fact)
        self._head, self._cause = _NO_HEAD, None
        for fact in untyped[start:]:
            handlers.get(type(fact), other)(fact)
        if entry.upto == PLACING and not entry.more:
            self.stirs.clear()
        self.end_entry(entry.sequence, pack(made))

    def end_entry(self, sequence: int, packed: bytes | None) -> None:
        self._entries.append((sequence, self.time_ms, self.step, self.state.seq, packed))
        self._mentions.update((each.path, block) for queue, block in self._queues for each in queue.chain)
        time_ms = self.time_ms // QUEUE_USE_MS * QUEUE_USE_MS
        for queue in {queue for queue, _ in self._queues}:
            used = queue.used
            self._use.append((queue.path, time_ms, used.cpu / MILLI, used.memory, used.gpu / MILLI, queue.waiting))
        self._queues.clear()
        self._last = None

    def note_queues(self) -> None:
        """Has the entry record every queue's use, and not only that of the queues that it names."""
        leaves = [queue for queue in self.state.queues.by_path.values() if queue.leaf]
        self._queues.update((queue, self.step >> BLOCK_BITS) for queue in leaves)

    def _next_step(self, request: Request, author: str | None = None) -> int:
        step = self.step = self.step + 1
        block = step >> BLOCK_BITS
        last = self._last
        if last is None or last.app is not request.app or last.kind is not request.kind or block != self._last_block:
            self._last, self._last_block = request, block
            self._mentions.add((request.app.name, block))
            self._queues.add((request.kind.queue, block))
        if author is not None:
            self._mentions.add((author, block))
        return step

    def event(
        self,
        type: str,
        detail: object,
        about: Request | None = None,
        *,
        app: str | None = None,
        request: str | None = None,
        container: str | None = None,
        node: str | None = None,
    ) -> int:
        """Returns its step."""
        author, queue = self._head.by, None
        if about is not None:
            app, request, queue = about.app.name, about.id, about.kind.queue.path
            self._next_step(about, author)
        else:
            self.step += 1
            self._mentions.update((name, self.step >> BLOCK_BITS) for name in (app, author) if name is not None)
        subjects = (app, request, container, node, queue)
        who = (author, self._head.note if self._cause is None else None, self._cause)
        self._events.append((self.step, self.time_ms, type, *subjects, *who, rows.to_json(detail)))
        return self.step

    def _stir(self, place: str, step: int | None) -> None:
        if step is not None and self.state.waits.queues:
            self.stirs[place] = step

    # Inputs

    def _input(self, raw: RawInput, made: list[Any]) -> None:
        """Requests and releases, which come in numbers, are noted in the rows of their facts."""
        self._head, self._cause = _NO_HEAD, None
        if raw.topic not in _COMMANDS:
            return
        try:
            head = self._head = _HEAD.decode(raw.data)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            return
        if made and type(made[0]) is facts.Rejected:
            self._head = Head(head.type[:32], _cut(head.by, limits.NAME_CHARS), _cut(head.note, limits.NOTE_CHARS))
        elif head.type != "request" and head.type != "sync" and (head.type != "release" or head.note is not None):
            said = msgspec.to_builtins(to_received(raw).message)
            subjects = {name: said.pop(name, None) for name in ("app", "container", "node")}
            subjects["request"] = said.pop("id", None) if head.type in ("resize", "cancel") else None
            detail = {name: value for name, value in said.items() if name not in ("type", "by", "note", "ref")}
            about = self.state.request(subjects["app"] or "", subjects["request"] or "") if _changes(made) else None
            self._cause = self.event(head.type, detail, about, **subjects)

    def _rejected(self, fact: facts.Rejected) -> None:
        apply(self.state, fact)
        detail = {"input": self._head.type or None, "code": fact.code, "message": fact.message, "source": fact.source}
        self.event("rejected", detail, app=fact.app, request=fact.request)

    # Requests and containers

    def _request(self, fact: facts.RequestFact | facts.Accepted) -> Request:
        return self.state.apps[fact.app].requests[fact.id]

    def _accepted(self, fact: facts.Accepted) -> None:
        if fact.launch is not None:
            rows.hide_env(fact)
        apply(self.state, fact)
        self.add_request(self.state.apps[fact.app].requests[fact.id])

    def add_request(self, request: Request) -> None:
        spec = self._specs.get(request.kind.spec)
        if spec is None:
            spec = self._specs[request.kind.spec] = rows.spec_row(request.kind.spec)
        head = self._head
        step = self._next_step(request, head.by)
        self._requests.append(rows.request_row(request, spec[0], step, head.by or "", head.note or ""))

    def _placed(self, fact: facts.Placed) -> None:
        state = self.state
        request = state.apps[fact.app].requests[fact.id]
        woken = None
        if self.stirs and request.reason is not None:
            woken = {node: stirs.woken_by(self.stirs, request, node) for node in {spot.node for spot in fact.spots}}
        apply(state, fact)
        for spot in fact.spots:
            container = state.containers[spot.container]
            self._containers.append(
                rows.container_row(container, self._next_step(request), woken[spot.node] if woken else 0)
            )

    def add_container(self, id: str) -> None:
        container = self.state.containers[id]
        self._containers.append(rows.container_row(container, self._next_step(container.request), 0))

    def _stopping(self, fact: facts.Stopping) -> None:
        apply(self.state, fact)
        container = self.state.containers[fact.container]
        detail = {"reason": fact.reason, "deadline": fact.deadline_ms / 1000, "for": fact.cause}
        self.event("stopping", detail, container.request, container=container.id, node=container.node.name)

    def _ended(self, fact: facts.Ended) -> None:
        container = self.state.containers[fact.container]
        apply(self.state, fact)
        author = self._head.by
        step = self._next_step(container.request, author)
        outcome = (fact.reason, fact.exit_code, int(fact.requeued), author or "")
        self._endings.append((step, self.time_ms, *outcome, int(fact.container[1:])))
        if self.state.waits.queues:
            self.stirs[stirs.FREED + container.node.name] = step
            for queue in container.request.kind.queue.chain:
                self.stirs[stirs.QUEUE + queue.path] = step

    def _finished(self, fact: facts.Finished) -> None:
        request = self.state.apps[fact.app].requests[fact.id]
        apply(self.state, fact)
        step = self._next_step(request)
        self._finishes.append((step, self.time_ms, fact.status, request.count, request.number))
        for dependent in request.dependents.values() if request.dependents else ():
            if dependent.reason is not None and dependent.reason.code == "dependency":
                self._stir(f"{stirs.REQUEST}{dependent.number}", step)

    def _waiting(self, fact: facts.Waiting) -> None:
        apply(self.state, fact)
        detail = msgspec.Raw(msgspec.json.encode({"code": fact.code, "field": fact.field, "message": fact.message}))
        for app, id in fact.requests:
            self.event("waiting", detail, self.state.apps[app].requests[id])

    def _repeated(self, fact: facts.Repeated) -> None:
        apply(self.state, fact)
        self.event("repeated", {}, self.state.request(fact.app, fact.id), app=fact.app, request=fact.id)

    def _resized(self, fact: facts.Resized) -> None:
        apply(self.state, fact)
        self._stir(f"{stirs.REQUEST}{self._request(fact).number}", self._cause)

    def _withdrawn(self, fact: facts.Withdrawn) -> None:
        request = self._request(fact)
        step = self.event("withdrawn", {"waiting": request.pending, "for": fact.cause}, request)
        if request.waits:
            self._stir(stirs.YIELDED, step)
        apply(self.state, fact)

    def _advanced(self, fact: facts.Relaxed | facts.Promoted) -> None:
        apply(self.state, fact)
        request = self._request(fact)
        if isinstance(fact, facts.Relaxed):
            step = self.event("relaxed", {"locality": "rack" if fact.level == 1 else "any"}, request)
        else:
            step = self.event("promoted", {}, request)
        self._stir(f"{stirs.REQUEST}{request.number}", step)

    def _held(self, fact: facts.Held) -> None:
        apply(self.state, fact)
        if fact.victims:  # Other holds are renewed with every release.
            self.event("preempting", {"nodes": fact.nodes, "victims": fact.victims}, self._request(fact))

    def _restricted(self, fact: facts.Restricted) -> None:
        apply(self.state, fact)
        self._stir(stirs.APP + fact.app, self._cause)

    # The cluster and its nodes

    def _ruled(self, fact: facts.Configured | facts.Paused) -> None:
        apply(self.state, fact)
        self._stir(stirs.CLUSTER, self._cause)

    def _described(self, fact: facts.Described) -> None:
        old = self.state.nodes.by_name.get(fact.node)
        before = node_row(old) if old is not None and old.live else None
        boot = old.described.boot if old is not None and old.described is not None else None
        apply(self.state, fact)
        node = self.state.nodes.by_name[fact.node]
        after = node_row(node)
        detail = {name: getattr(after, name) for name in _NODE_FIELDS}
        if before is not None:
            detail = {name: value for name, value in detail.items() if value != getattr(before, name)}
            detail |= {"boot": fact.boot} if fact.boot != boot else {}
        self._stir(stirs.NODE + node.name, self.event("changed" if before else "joined", detail, node=node.name))
        self.add_node(node)

    def _labelled(self, fact: facts.Labelled) -> None:
        apply(self.state, fact)
        self._stir(stirs.NODE + fact.node, self._cause)
        self.add_node(self.state.nodes.by_name[fact.node])

    def add_node(self, node: Node) -> None:
        if node.described is not None:
            self._nodes.append(rows.node_row(node, self.step, self.time_ms))

    def _undrained(self, fact: facts.Undrained) -> None:
        apply(self.state, fact)
        self._stir(stirs.NODE + fact.node, self._cause)

    def _other(self, fact: Any) -> None:
        """The rest of a node's life, and the plan."""
        apply(self.state, fact)
        tag = fact.__struct_config__.tag
        if tag in _UNTOLD:
            return
        step = self._cause
        if tag not in _TOLD_BY_THEIR_INPUT:
            detail = _named(fact)
            step = self.event(tag, detail, app=detail.pop("app", None), node=detail.pop("node", None))
        if tag not in ("draining", "dismissed", "forgotten", "drained", "silenced", "lost"):
            self._stir(stirs.PLAN, step)


def _changes(made: list[Any]) -> bool:
    """Only then is the request that an input names sure to be in a partial state."""
    return bool(made) and type(made[0]) is not facts.Applied


def _cut(text: str | None, length: int) -> str | None:
    return text and text[:length]


def _named(value: Any) -> Any:
    """Structs as objects, also those that are stored by position."""
    if isinstance(value, msgspec.Struct):
        return {name: _named(field) for name, field in msgspec.structs.asdict(value).items() if field is not None}
    return [_named(item) for item in value] if isinstance(value, list | tuple) else value
