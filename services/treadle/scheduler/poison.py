"""No input may stop every leader in turn. If the core raises: restore, retry singly, and reject the culprit."""

import logging
import traceback
from typing import Final

import msgspec

from treadle.bus import Positions
from treadle.core.decide import INPUTS, PLACING, TIMERS, Culprit
from treadle.journal.entries import to_received
from treadle.scheduler.clock import Clock
from treadle.scheduler.outbox import Outbox
from treadle.scheduler.recorder import OWN, Recorder, Taken
from treadle_schemas import topics
from treadle_schemas.inputs import Cancel, Unreadable
from treadle_schemas.journal import RawInput

log = logging.getLogger(__package__)

RETRY_SECONDS: Final = 30
_APOLOGY: Final = "the scheduler failed on this input, which is a bug in Treadle; its log has the details"


class Guard:
    """Stands in front of the recorder, and never raises what the core raised."""

    def __init__(self, recorder: Recorder, outbox: Outbox, clock: Clock) -> None:
        self._recorder, self._outbox, self._clock = recorder, outbox, clock
        self._ceiling, self._retry_at = PLACING, 0.0
        self._culprit: tuple[str, str] | None = None

    @property
    def ceiling(self) -> int:
        """The last phase that is known to work."""
        if self._ceiling != PLACING and self._clock.steady() >= self._retry_at:
            self._ceiling, self._outbox.beat.fault = PLACING, None
        return self._ceiling

    async def record(self, inputs: list[Taken], upto: int, reached: Positions | None = None) -> None:
        if await self._attempt(inputs, upto, reached):
            return
        # First without inputs: none must be blamed for a fault in what was accepted earlier.
        for alone in ([], *([taken] for taken in inputs)):
            await self._isolate(alone, upto)
            await self._outbox.pace()

    async def _isolate(self, alone: list[Taken], upto: int) -> None:
        cancelled = set()
        while not await self._attempt(alone, upto):
            phase, culprit = min(upto, self._ceiling), self._culprit
            if culprit and culprit not in cancelled and self._recorder.state.request(*culprit):
                cancelled.add(culprit)
                await self._attempt(_cancellation(*culprit), INPUTS)
            elif alone or phase == INPUTS:
                self._recorder.record([_refused(taken) for taken in alone], INPUTS)
                return
            else:
                self._ceiling = TIMERS if phase == PLACING else INPUTS
                self._retry_at = self._clock.steady() + RETRY_SECONDS
                self._outbox.beat.fault = f"the core failed while {'placing' if phase == PLACING else 'firing timers'}"
                log.error("%s; inputs go on, and it is tried again in %d s", self._outbox.beat.fault, RETRY_SECONDS)

    async def _attempt(self, inputs: list[Taken], upto: int, reached: Positions | None = None) -> bool:
        try:
            self._recorder.record(inputs, min(upto, self._ceiling), reached)
        except Exception as error:
            self._culprit = (error.app, error.id) if isinstance(error, Culprit) else None
            # The exception's text is left out, as it may quote an input's `env`.
            cause = error.__cause__ or error
            stack = "".join(traceback.format_tb(cause.__traceback__)).rstrip()
            log.error("the core raised %s on %s; restoring the state\n%s", type(cause).__name__, _which(inputs), stack)
        else:
            return True
        await self._recorder.restore()
        return False


def _which(inputs: list[Taken]) -> str:
    return f"{inputs[0][0].topic}, offset {inputs[0][0].offset}" if len(inputs) == 1 else f"{len(inputs)} inputs"


def _refused(taken: Taken) -> Taken:
    raw, received = taken
    app, request, ref = (getattr(received.message, name, None) for name in ("app", "id", "ref"))
    refusal = Unreadable(code="internal", message=_APOLOGY, app=app, request=request, ref=ref)
    raw = msgspec.structs.replace(raw, refusal=refusal)
    return raw, to_received(raw)


def _cancellation(app: str, request: str) -> list[Taken]:
    """What runs of the request stays, and nothing more of it is placed."""
    cancel = msgspec.json.encode(Cancel(app=app, id=request, keep_running=True, by="scheduler", note=_APOLOGY))
    refusal = Unreadable(code="internal", message=_APOLOGY, app=app, request=request)
    raws = [RawInput(topics.REQUESTS, 0, OWN, b"", refusal), RawInput(topics.REQUESTS, 0, OWN, cancel)]
    return [(raw, to_received(raw)) for raw in raws]
