"""`POST /v1/events`: inputs go to the bus, and the scheduler's verdicts come back."""

import codecs
from typing import Any, Final

import msgspec
from litestar import Request, Response, post
from litestar.di import NamedDependency
from litestar.exceptions import HTTPException
from litestar.openapi import ResponseSpec

from treadle.client import Answer, Client
from treadle.client.answers import to_rejected
from treadle.core.policy.heartbeats import description
from treadle.core.state import State
from treadle.core.values.quantities import Invalid
from treadle.gateway.access import may_write
from treadle.gateway.metrics import Metrics
from treadle.gateway.mirror import Mirror
from treadle.gateway.problems import Problem, problems
from treadle.gateway.tokens import Token
from treadle_schemas import limits
from treadle_schemas.decode import ANY, decode
from treadle_schemas.inputs import Command, Heartbeat, Unreadable
from treadle_schemas.outputs import Output, Rejected, redacted

BODY_BYTES: Final = 8 * 1024 * 1024
INPUTS_IN_A_LIST: Final = 20_000

_STATUS: Final = {"invalid": 400, "not_found": 404, "conflict": 409, "no_room": 409, "limit": 413, "internal": 422}
_LIST: Final = msgspec.json.Decoder(list[msgspec.Raw])


class Taken(msgspec.Struct, tag="applied", gc=False):
    """The `applied` of an input, and the outputs that came with it, such as `accepted`, `reserved` or `state`."""

    time: float
    seq: int
    ref: str
    outputs: list[Output]


class Sent(msgspec.Struct, tag="sent", gc=False):
    """A heartbeat is on the bus. The scheduler does not answer heartbeats."""


Verdict = Taken | Sent | Rejected


def _rejections() -> dict[int, ResponseSpec]:
    body: Any = Rejected | list[Verdict] | Problem
    codes = {status: " or ".join(c for c, s in _STATUS.items() if s == status) for status in _STATUS.values()}
    return {s: ResponseSpec(body, description=f"Rejected as {c}", generate_examples=False) for s, c in codes.items()}


@post(
    "/v1/events",
    summary="Send an input, or a list of them, and wait for the verdict",
    description="A list is answered by a list in the same order, with the status of its first rejection, if any. "
    "The other inputs of that list have taken effect.",
    status_code=200,
    guards=[may_write],
    request_max_body_size=BODY_BYTES,
    responses=problems({403: "The token may only read"}) | _rejections(),
)
async def events(
    request: Request[str, Token, Any],
    client: NamedDependency[Client],
    mirror: NamedDependency[Mirror],
    metrics: NamedDependency[Metrics],
) -> Response[Verdict | list[Verdict]]:
    try:
        body = (await request.body()).removeprefix(codecs.BOM_UTF8)
    except HTTPException as error:
        if error.status_code != 413:
            raise
        return _too_much(f"the body has over {BODY_BYTES:,} bytes")
    listed = _split(body)
    if listed and len(listed) > INPUTS_IN_A_LIST:
        return _too_much(f"the list has {len(listed):,} inputs, and the limit is {INPUTS_IN_A_LIST:,}")
    records = [body] if listed is None else map(bytes, listed)
    checked = [_checked(record, request.auth.name, mirror.follower.state) for record in records]
    with metrics.answer_seconds.time():
        answers = await client.send_all([record for record in checked if isinstance(record, bytes)])
    mirror.expect(max((answer.outcome.seq for answer in answers if answer.outcome), default=0))
    sent = map(_verdict, answers)
    verdicts = [next(sent) if isinstance(record, bytes) else record for record in checked]
    status = next((_STATUS[verdict.code] for verdict in verdicts if isinstance(verdict, Rejected)), 200)
    return Response(verdicts[0] if listed is None else verdicts, status_code=status)


def _split(body: bytes) -> list[msgspec.Raw] | None:
    """None unless the body is a list. What is not JSON at all is then rejected as one input."""
    try:
        return _LIST.decode(body)
    except (msgspec.DecodeError, RecursionError):
        return None


def _checked(record: bytes, name: str, state: State) -> bytes | Rejected:
    """The record to send. A heartbeat has no `ref` to match a rejection by, so the scheduler's check is made here."""
    message = decode(ANY, record)
    if isinstance(message, Heartbeat):
        try:
            description(state, state.nodes.by_name.get(message.node), message)
        except Invalid as error:
            message = Unreadable(code=error.code, field=error.field, message=str(error))
    if isinstance(message, Unreadable):
        return to_rejected(message)
    return _signed(message, name) if isinstance(message, Command) else record


def _signed(message: Command, name: str) -> bytes:
    """The audit's `by` is the token's name. The caller's own claim cannot be checked, so it moves to the note."""
    if message.by not in (None, name):
        message.note = ": ".join(filter(None, (f"for {message.by}", message.note)))[: limits.NOTE_CHARS]
    message.by = name
    return msgspec.json.encode(message)


def _verdict(answer: Answer) -> Verdict:
    outcome = answer.outcome
    if outcome is None:
        return Sent()
    if isinstance(outcome, Rejected):
        return outcome
    return Taken(outcome.time, outcome.seq, outcome.ref, [redacted(output) for output in answer.outputs])


def _too_much(fault: str) -> Response[Verdict | list[Verdict]]:
    return Response(to_rejected(Unreadable(code="limit", message=f"{fault}; send shorter lists")), status_code=413)
