"""Times on the command line, read and shown."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import click

from treadle.core.values.quantities import Invalid, duration_ms, instant_ms
from treadle.errors import TreadleError

Command = TypeVar("Command", bound=Callable[..., Any])


def _read(_: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    now_ms, name = time.time_ns() // 1_000_000, option.opts[0]
    try:
        return now_ms - duration_ms(text[1:], name) if text.startswith("-") else instant_ms(text, now_ms, name)
    except Invalid as error:
        raise TreadleError(str(error).replace('"+1h"', '"-1h" for an hour ago')) from None


def time_option(*names: str, help: str) -> Callable[[Command], Command]:
    """An option that the command receives in milliseconds since the epoch, or as None."""
    return click.option(*names, metavar="TIME", callback=_read, help=help)


at_option = time_option("--at", "at_ms", help="As it was then: -1h, 2030-01-31T09:00:00Z, or seconds since the epoch.")
