"""What the importers of traces have in common."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final

from treadle.errors import TreadleError

Event = dict[str, Any]
"""One line of an event file."""

Note = Callable[[str], None]
"""Tells the user what an importer left out or assumed."""

TRACE_BYTES: Final = 512 << 20
"""A trace is sorted in memory."""

_NUMBER: Final = re.compile(r"[-+]?(\d{1,18}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)


def ignore(_note: str) -> None:
    """A `Note` for callers that want none."""


def number(text: str, place: str, line: int, field: str) -> int | float:
    """A cell's number, as an integer if it is one."""
    if text.isascii() and text.isdigit() and len(text) <= 18:
        return int(text)
    if not _NUMBER.fullmatch(text) or abs(float(text)) >= 1e18:
        raise TreadleError(f'{place}:{line}: {field}: cannot read "{text[:40]}"; write a plain number, such as 1024')
    value = float(text)
    return int(value) if value.is_integer() else value


def declare_queues(names: Iterable[str]) -> Iterator[Event]:
    """A configuration with these queues. `if_version` keeps it from replacing one that the user has given."""
    if queues := sorted(set(names) - {"default"}):
        yield {"type": "configure", "if_version": 0, "config": {"queues": {name: {} for name in queues}}}
