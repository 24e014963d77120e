"""Matching the scheduler's outcomes to the inputs that caused them."""

import asyncio
import time
from collections.abc import Iterable

import msgspec

from treadle.errors import Refused
from treadle_schemas import inputs, outputs
from treadle_schemas.outputs import Applied, Output, Rejected
from treadle_schemas.values import Source

Subject = tuple[str, str, str]
Key = tuple[str | None, str]
"""An app, if the input names one, and a ref."""


class Rejection(Refused):
    """An input changed nothing. The text names the field and the fix."""

    def __init__(self, rejected: Rejected) -> None:
        super().__init__(rejected.message)
        self.rejected = rejected
        self.code = rejected.code
        self.field = rejected.field


def to_rejected(bad: inputs.Unreadable) -> Rejected:
    """For an input that is refused before it is sent."""
    return Rejected(time.time(), 0, bad.code, bad.message, Source(), bad.field, bad.app, bad.request, bad.ref)


class Answer(msgspec.Struct, gc=False):
    """What became of one input."""

    outcome: Applied | Rejected | None = None
    """None for a heartbeat, which gets no answer."""
    outputs: list[Output] = []
    """What came with it: a request's `accepted` or `finished`, a `reserved`, the parts of a `state`."""

    @property
    def rejected(self) -> Rejected | None:
        return self.outcome if isinstance(self.outcome, Rejected) else None

    def checked(self) -> "Answer":
        if self.rejected:
            raise Rejection(self.rejected)
        return self


class Call:
    """Inputs that are sent together."""

    def __init__(self) -> None:
        self.waits: list[Wait] = []
        self.unanswered = 0
        self.done = asyncio.Event()


class Wait(msgspec.Struct, eq=False):
    call: Call
    key: Key
    subject: Subject | None
    answer: Answer


class Switchboard:
    """Callers may choose their own refs, so one can have several waits. Only one app's answers come in order."""

    def __init__(self) -> None:
        self._by_ref: dict[Key, list[Wait]] = {}
        self._by_subject: dict[Subject, list[Wait]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_ref)

    def expect(self, call: Call, ref: str, message: inputs.Command) -> Answer:
        wait = Wait(call, (getattr(message, "app", None), ref), _asked_about(message, ref), Answer())
        call.waits.append(wait)
        call.unanswered += 1
        self._by_ref.setdefault(wait.key, []).append(wait)
        if wait.subject:
            self._by_subject.setdefault(wait.subject, []).append(wait)
        return wait.answer

    def deliver(self, arrived: Iterable[Output]) -> None:
        for output in arrived:
            if isinstance(output, (Applied, Rejected)):
                if waits := self._by_ref.get((output.app, output.ref or "")):
                    self._settle(waits[0], output)
            elif (subject := _told_about(output)) and (waits := self._by_subject.get(subject)):
                waits[0].answer.outputs.append(output)

    def abandon(self, call: Call) -> None:
        for wait in call.waits:
            if wait.answer.outcome is None:
                self._remove(wait)
        call.waits.clear()

    def _settle(self, wait: Wait, outcome: Applied | Rejected) -> None:
        self._remove(wait)
        answer = wait.answer
        answer.outcome = outcome
        # News of the same subject from an earlier decision had another cause.
        answer.outputs = [o for o in answer.outputs if o.time == outcome.time and isinstance(outcome, Applied)]
        wait.call.unanswered -= 1
        if not wait.call.unanswered:
            wait.call.done.set()

    def _remove(self, wait: Wait) -> None:
        self._by_ref[wait.key].remove(wait)
        if not self._by_ref[wait.key]:
            del self._by_ref[wait.key]
        if wait.subject:
            self._by_subject[wait.subject].remove(wait)
            if not self._by_subject[wait.subject]:
                del self._by_subject[wait.subject]


def _asked_about(message: inputs.Command, ref: str) -> Subject | None:
    if isinstance(message, (inputs.Request, inputs.Resize, inputs.Cancel)):
        return "request", message.app, message.id or ""
    if isinstance(message, (inputs.Reserve, inputs.Unreserve)):
        return "reservation", message.app, message.id
    return ("state", message.app or "", ref) if isinstance(message, inputs.Sync) else None


def _told_about(output: Output) -> Subject | None:
    if isinstance(output, (outputs.Accepted, outputs.Finished)):
        return "request", output.app, output.request
    if isinstance(output, (outputs.Reserved, outputs.ReservationMoved, outputs.ReservationDropped)):
        return "reservation", output.app, output.reservation
    return ("state", output.app or "", output.ref or "") if isinstance(output, outputs.State) else None
