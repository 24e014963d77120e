"""Requests, containers and nodes as rows of the store, and back.

Python binds None several times slower than a number or a text, so the busy statements take 0 or "" for null.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, Final

import msgspec

from treadle.core.values.model import Container, Node, Request
from treadle.core.values.quantities import MILLI, amounts
from treadle.core.values.vectors import NEVER, Vector
from treadle.projection.records import Own
from treadle.views.fleet import resources
from treadle_schemas.facts import Accepted
from treadle_schemas.terms import Launch, Spec, Spot, Ties

ADD_SPEC: Final = "INSERT OR IGNORE INTO specs VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
ADD_REQUEST: Final = (
    "INSERT OR IGNORE INTO requests (number, app, id, spec, count, accepted_ms, fields, accepted, author, note) "
    "VALUES (?, ?, ?, ?, ?, ?, nullif(?, ''), ?, nullif(?, ''), nullif(?, ''))"
)
CONTAINER_COLUMNS: Final = "number, request, ordinal, attempt, failures, node, seq, placed_ms, due_ms, gpus, locality"
ADD_CONTAINER: Final = (
    f"INSERT OR IGNORE INTO containers ({CONTAINER_COLUMNS}, placed, woken_by) "
    "VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?, ''), nullif(?, ''), ?, nullif(?, 0))"
)
END_CONTAINER: Final = (
    "UPDATE containers SET ended = ?, ended_ms = ?, reason = ?, exit_code = ?, requeued = ?, ended_by = nullif(?, '') "
    "WHERE number = ?"
)
END_REQUEST: Final = "UPDATE requests SET finished = ?, finished_ms = ?, status = ?, final_count = ? WHERE number = ?"
ADD_NODE: Final = "INSERT OR REPLACE INTO nodes VALUES (?, ?, ?, ?, ?)"

_JSON: Final = msgspec.json.Encoder()


def to_json(value: object) -> str:
    return _JSON.encode(value).decode()


def container_number(id: str) -> int:
    return int(id[1:])


def spec_row(spec: Spec) -> tuple[Any, ...]:
    fields = to_json(msgspec.to_builtins(spec) | {"resources": resources(spec.resources)})
    # A hash needs no look-up, and is the same in every rebuild.
    key = int.from_bytes(blake2b(fields.encode(), digest_size=8).digest(), signed=True)
    each = Vector(spec.resources)
    return key, spec.queue, spec.user, spec.priority, each.cpu / MILLI, each.memory, each.gpu / MILLI, fields


def to_spec(fields: str) -> Spec:
    written = msgspec.json.decode(fields)
    return msgspec.convert(written | {"resources": amounts(written["resources"])}, Spec)


def request_row(request: Request, spec: int, step: int, author: str, note: str) -> tuple[Any, ...]:
    accepted = request.accepted
    launch, ties, fields = accepted.launch, accepted.ties, ""
    if request.names_places or launch is not None or ties is not None:
        own = Own(accepted.nodes, accepted.racks)
        if launch is not None:
            own.command, own.cwd, own.env = launch.command, launch.cwd, tuple(launch.env or ())
        if ties is not None:
            own.after, own.owner = ties.after, ties.owner
        fields = to_json(own)
    return (
        request.number,
        accepted.app,
        accepted.id,
        spec,
        accepted.count,
        request.accepted_ms,
        fields,
        step,
        author,
        note,
    )


def to_accepted(app: str, id: str, count: int, spec: Spec, fields: str | None) -> Accepted:
    accepted = Accepted(app, id, count, spec)
    if fields is not None:
        own = msgspec.json.decode(fields, type=Own)
        accepted.nodes, accepted.racks = own.nodes, own.racks
        if own.command is not None or own.cwd is not None or own.env:
            accepted.launch = Launch(own.command, own.cwd, dict.fromkeys(own.env, "") or None)
        if own.after or own.owner is not None:
            accepted.ties = Ties(own.after, own.owner)
    return accepted


def hide_env(accepted: Accepted) -> None:
    """Do this before a request enters any state or row of the store."""
    if accepted.launch is not None and accepted.launch.env:
        accepted.launch.env = dict.fromkeys(accepted.launch.env, "")


def container_row(container: Container, step: int, woken_by: int) -> tuple[Any, ...]:
    spot, end_ms = container.spot, container.end_ms
    return (
        int(spot.container[1:]),
        container.request.number,
        spot.index,
        spot.attempt,
        container.failures,
        spot.node,
        container.seq,
        container.start_ms,
        0 if end_ms == NEVER else end_ms,
        to_json(spot.gpus) if spot.gpus else "",
        spot.locality or "",
        step,
        woken_by,
    )


def to_gpus(text: str | None) -> tuple[int, ...] | None:
    return None if text is None else tuple(msgspec.json.decode(text))


def to_container(row: Sequence[Any], request: Request, node: Node) -> Container:
    number, _, index, attempt, failures, _, seq, start_ms, due_ms, gpus, locality = row
    spot = Spot(f"c{number}", node.name, index, attempt, locality, to_gpus(gpus))
    container = Container(spot, request, node, start_ms, due_ms or NEVER, seq)
    container.failures = failures
    return container


def node_row(node: Node, step: int, time_ms: int) -> tuple[Any, ...]:
    labels = dict(sorted(node.labels.items()))
    return node.name, step, time_ms, to_json(resources(node.total.amounts())), to_json(labels)
