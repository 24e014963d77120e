"""The state after any entry, at a cost that does not grow with the journal or with the running containers.

A checkpoint holds a partial state. The entries after it are folded into that, and the containers and requests that
they name are fetched from their rows first.
"""

import zlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Final, Self

import msgspec

from treadle.core import partial
from treadle.core.apply import fold
from treadle.core.partial_record import Small
from treadle.core.snapshot import request_record, restore_request
from treadle.core.snapshot_records import RequestRecord
from treadle.core.state import State
from treadle.core.values.model import Container, Node, Request
from treadle.core.values.vectors import NEVER
from treadle.errors import TreadleError
from treadle.projection.database import Batch, Database
from treadle.projection.records import Shelved
from treadle.projection.rows import CONTAINER_COLUMNS, container_number, to_accepted, to_container, to_json, to_spec
from treadle_schemas import facts
from treadle_schemas.terms import Spec

RUNNING: Final = "placed <= :step AND (ended IS NULL OR +ended > :step)"
LIVE: Final = "+accepted <= :step AND (finished IS NULL OR +finished > :step)"
AMONG: Final = "IN (SELECT value FROM json_each(:keys))"

SHED_KEPT: Final = 250_000

_FACTS: Final = msgspec.msgpack.Decoder(list[facts.AnyFact])


def _is_as_accepted(request: Request, record: RequestRecord) -> bool:
    """Whether its row says all: it has started each of its containers once, and they run."""
    count: int = request.accepted.count
    counted = request.count == count and request.next_index == count and request.unseen == count
    return (
        counted and not request.level and request.estimate_ms == request.kind.max_runtime_ms and record.progress is None
    )


def pack(value: object) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value), 1)


def unpack_facts(data: bytes) -> list[Any]:
    return _FACTS.decode(zlib.decompress(data))


class Past:
    """A partial `state`, and the means to fetch what its checkpoint left out."""

    def __init__(self, database: Database, state: State, entry: int, step: int) -> None:
        self._database = database
        self.state = state
        # What this object has itself left out, as much of that is needed again soon: by id, and by number.
        self._shed_containers: dict[str, Container] = {}
        self._shed_requests: dict[int, tuple[RequestRecord, int]] = {}
        self.size = len(state.nodes.by_name) + state.live_requests + len(state.containers)
        self._rebase(entry, step)

    def _rebase(self, entry: int, step: int) -> None:
        state = self.state
        self._entry, self._step, self._accepted, self._allocated = entry, step, state.accepted, state.allocated
        # What has been in the state since the checkpoint must not be fetched again, least of all once it has ended.
        self._requests = {request.number: request for app in state.apps.values() for request in app.requests.values()}
        self._containers = set(map(container_number, state.containers))
        self._specs: dict[str, Spec] = {}

    @classmethod
    async def after(cls, database: Database, entry: int) -> Self:
        found = await database.read(
            "SELECT entry, step, data FROM checkpoints WHERE entry <= ? ORDER BY entry DESC LIMIT 1", (entry,)
        )
        first, step, data = found[0] if found else (0, 0, None)
        rows = await database.read("SELECT time_ms, facts FROM entries WHERE entry > ? AND entry <= ?", (first, entry))
        try:
            state = partial.unpack(msgspec.msgpack.decode(zlib.decompress(data), type=Small)) if data else State()
            entries = [(time_ms, unpack_facts(packed)) for time_ms, packed in rows]
        except (msgspec.DecodeError, zlib.error) as error:
            raise TreadleError(
                f"{database.path}: this release cannot read the state at entry {entry} ({error}); upgrade Treadle, "
                "or run `treadle projection --rebuild --once`"
            ) from None
        past = cls(database, state, first, step)
        await past.prepare([fact for _, made in entries for fact in made])
        for time_ms, made in entries:
            fold(state, time_ms, made)
        return past

    def checkpoint(self, batch: Batch, entry: int, step: int, lasting: bool) -> None:
        """Adds the state to the batch. Nothing may be fetched until that is written."""
        shelved = []
        if len(self._shed_containers) + len(self._shed_requests) > SHED_KEPT:
            self._shed_containers, self._shed_requests = {}, {}
        containers, requests = partial.shed(self.state)
        for container in containers:
            self._shed_containers[container.id] = container
        for request in requests:
            record = request_record(request)
            self._shed_requests[request.number] = (record, request.unseen)
            if request.number <= self._accepted or not _is_as_accepted(request, record):
                now = Shelved(
                    record.count, record.next_index, record.estimate_ms, record.level, record.progress, request.unseen
                )
                shelved.append((request.number, entry, msgspec.msgpack.encode(now)))
        small = partial.pack(self.state)
        batch["INSERT INTO shelf VALUES (?, ?, ?)"] = shelved
        batch["DELETE FROM checkpoints WHERE entry = ? AND NOT lasting"] = [(self._entry,)]
        batch["INSERT INTO checkpoints VALUES (?, ?, ?, ?)"] = [(entry, step, lasting, pack(small))]
        self.size = len(small.records)
        self._rebase(entry, step)

    async def prepare(self, coming: list[Any]) -> None:
        """Fetches what it takes to fold these facts."""
        state = self.state
        numbers: list[int] = []
        keys: list[tuple[str, str]] = []
        nodes: list[Node] = []
        for fact in coming if self._allocated else []:
            kind = type(fact)
            if kind is facts.Ended or kind is facts.Stopping:
                id: str = fact.container
                if id not in state.containers and (number := int(id[1:])) <= self._allocated:
                    if id in self._shed_containers:
                        self._take_back(self._shed_containers[id], number)
                    else:
                        numbers.append(number)
            elif kind is facts.Accepted:
                if fact.ties is not None:
                    keys += [(other.app or "", other.id) for other in fact.ties.after]
            elif kind is facts.Resized or kind is facts.Withdrawn or kind is facts.Repeated:
                keys.append((fact.app, fact.id))
            elif kind is facts.Described and fact.node in state.nodes.by_name:
                nodes.append(state.nodes.by_name[fact.node])
        await self.fetch_requests(keys)
        await self._fetch_containers(f"number {AMONG}", numbers)
        await self.fetch_on(nodes)

    def _take_back(self, container: Container, number: int) -> None:
        owner = container.request.number
        if owner not in self._requests:
            self._admit(*self._shed_requests[owner])
        container.request = self._requests[owner]
        self._take_in(container, number)

    def _take_in(self, container: Container, number: int) -> None:
        self._containers.add(number)
        self._shed_containers.pop(container.id, None)
        partial.take_in(self.state, container)

    def _admit(self, record: RequestRecord, running: int) -> None:
        self._shed_requests.pop(record.number, None)
        request = self._requests[record.number] = restore_request(self.state, record)
        request.unseen = running

    async def fetch_requests(self, keys: Iterable[tuple[str, str]]) -> None:
        """By app and id. Their containers stay unseen."""
        pairs = "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(:keys)"
        await self._fetch_requests(f"(app, id) IN ({pairs})", [key for key in keys if not self.state.request(*key)])

    async def fetch_on(self, nodes: Iterable[Node]) -> None:
        """The containers of these nodes."""
        await self._fetch_containers(f"node {AMONG}", [node.name for node in nodes if node.unseen])

    async def fetch_of(self, requests: Iterable[Request]) -> None:
        """The containers of these requests."""
        await self._fetch_containers(f"request {AMONG}", [request.number for request in requests if request.unseen])

    async def fetch_app(self, name: str) -> None:
        """The app's requests, and their containers."""
        await self._fetch_requests(f"app {AMONG}", [name])
        await self.fetch_of(self.state.apps[name].requests.values() if name in self.state.apps else ())

    async def fetch_soonest(self, count: int) -> None:
        """The containers whose `max_runtime` is up first."""
        soonest = f"SELECT number FROM containers WHERE due_ms >= :keys AND +{RUNNING} ORDER BY due_ms LIMIT {count}"
        await self._fetch_containers(f"number IN ({soonest})", self.state.now_ms)

    async def _read(self, sql: str, keys: Collection[object] | int) -> list[Any]:
        bound = {"keys": keys if isinstance(keys, int) else to_json(keys), "step": self._step, "entry": self._entry}
        return await self._database.read(sql, bound) if keys else []

    async def _fetch_containers(self, condition: str, keys: Collection[object] | int) -> None:
        rows = await self._read(f"SELECT {CONTAINER_COLUMNS} FROM containers WHERE {condition} AND +{RUNNING}", keys)
        rows = [row for row in rows if row[0] not in self._containers]
        await self._fetch_requests(f"number {AMONG}", {row[1] for row in rows if row[1] not in self._requests})
        nodes = self.state.nodes.by_name
        for row in rows:
            self._take_in(to_container(row, self._requests[row[1]], nodes[row[5]]), row[0])

    async def _fetch_requests(self, condition: str, keys: Collection[object]) -> None:
        shelved = "SELECT data FROM shelf WHERE request = number AND entry <= :entry ORDER BY entry DESC LIMIT 1"
        columns = f"number, app, id, count, s.fields, r.fields, accepted_ms, ({shelved})"
        sql = f"SELECT {columns} FROM requests r LEFT JOIN specs s USING (spec) WHERE {condition} AND {LIVE}"
        for row in await self._read(sql, keys):
            if row[0] not in self._requests:
                self._restore(row)

    def _restore(self, row: Sequence[Any]) -> None:
        number, app, id, count, spec, fields, accepted_ms, data = row
        if spec not in self._specs:
            self._specs[spec] = to_spec(spec)
        accepted = to_accepted(app, id, count, self._specs[spec], fields)
        if data is None:
            was = Shelved(count, count, accepted.spec.max_runtime_ms or NEVER, 0, None, count)
        else:
            was = msgspec.msgpack.decode(data, type=Shelved)
        fared = (was.count, was.next_index, was.estimate_ms, was.level, was.progress)
        self._admit(RequestRecord(accepted, number, accepted_ms, *fared), was.running)
