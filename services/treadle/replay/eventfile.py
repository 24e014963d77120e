"""Event files: JSON Lines of inputs, with `at`, `runtime` and `node_lost` added for simulation."""

from collections.abc import Iterable, Iterator
from typing import Any, Final

import msgspec

from treadle.core.values.quantities import Invalid, duration_in_words, duration_ms
from treadle.files import File, open_input
from treadle_schemas import limits
from treadle_schemas.decode import decode
from treadle_schemas.inputs import (
    FILE,
    TOPIC_OF,
    Cancel,
    Drain,
    Heartbeat,
    NodeLost,
    Received,
    Release,
    Request,
    Unreadable,
    Unreserve,
)

BATCH_LINES: Final = 2000
_LINE_BYTES: Final = 2 * limits.LARGE_RECORD_BYTES
_STOPPERS: Final = (Cancel, Drain, NodeLost, Release, Unreserve)


class Batch:
    """Consecutive lines of one instant. `runtimes` holds milliseconds, by position in `inputs`."""

    def __init__(self, at_ms: int) -> None:
        self.at_ms = at_ms
        self.inputs: list[Received] = []
        self.runtimes: dict[int, int] = {}


def read_lines(path: File) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number. Of a line far over the limit, only the start is kept."""
    with open_input(path) as file:
        readline = file.readline
        number = 0
        while line := readline(_LINE_BYTES):
            number += 1
            rest = line
            while len(rest) == _LINE_BYTES and not rest.endswith(b"\n"):
                rest = readline(_LINE_BYTES)
            if line := line.strip():
                yield number, line


def read_batches(path: File) -> Iterator[Batch]:
    """An event file's lines as inputs. A line that cannot be read is an `Unreadable`."""
    return batches(read_lines(path))


def batches(lines: Iterable[tuple[int, bytes]], start_ms: int = 0) -> Iterator[Batch]:
    """Groups numbered lines. A batch ends with a line that may stop containers, so that the next finds them gone."""
    batch = Batch(start_ms)
    for number, line in lines:
        message: Any = decode(FILE, line)
        is_request = isinstance(message, Request)
        at: Any = _lenient_at(line) if type(message) is Unreadable else message.at
        try:
            if at is not None:
                at_ms = _instant(at, batch.at_ms)
                if at_ms != batch.at_ms:
                    if batch.inputs:
                        yield batch
                    batch = Batch(at_ms)
            runtime = message.runtime if is_request else None
            if runtime is not None:
                batch.runtimes[len(batch.inputs)] = duration_ms(runtime, "runtime")
        except Invalid as fault:
            message = _refusal(message, fault)
        batch.inputs.append(Received(FILE, 0, number, message))
        if len(batch.inputs) == BATCH_LINES or (not is_request and isinstance(message, _STOPPERS)):
            yield batch
            batch = Batch(batch.at_ms)
    if batch.inputs:
        yield batch


def to_record(line: bytes) -> tuple[str, str | None, bytes] | Unreadable | None:
    """A line as the bus takes it: topic, key and value. None for `node_lost`, which only a simulation knows."""
    message = decode(FILE, line)
    if isinstance(message, Unreadable):
        return message
    if isinstance(message, NodeLost):
        return None
    return record_of(message, None if b'"at"' in line or b'"runtime"' in line else line)


def record_of(message: Any, value: bytes | None = None) -> tuple[str, str | None, bytes]:
    """The topic, key and value of an input, without the additions for simulation."""
    if value is None:
        additions = {name: None for name in ("at", "runtime") if hasattr(message, name)}
        value = msgspec.json.encode(msgspec.structs.replace(message, **additions))
    return TOPIC_OF[message.__struct_config__.tag], message.node if isinstance(message, Heartbeat) else None, value


def _instant(at: int | float | str, previous_ms: int) -> int:
    at_ms = duration_ms(at, "at")
    if at_ms < previous_ms:
        fault = f"{duration_in_words(at_ms)} is before an earlier line's {duration_in_words(previous_ms)}"
        raise Invalid("at", f"{fault}; put the lines in the order of their times")
    return at_ms


def _lenient_at(line: bytes) -> int | float | str | None:
    """A bad line still moves the clock, as the lines after it may leave their `at` out."""
    try:
        at = msgspec.json.decode(line, type=dict).get("at")
    except (ValueError, RecursionError):
        return None
    return at if type(at) in (int, float, str) else None


def _refusal(message: Any, fault: Invalid) -> Unreadable:
    if isinstance(message, Unreadable):
        return message
    app, request, ref = (getattr(message, name, None) for name in ("app", "id", "ref"))
    return Unreadable(message=str(fault), code=fault.code, field=fault.field, app=app, request=request, ref=ref)
