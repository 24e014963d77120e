"""Cutting a page out of a collection, so that rows are made only for what is on it."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

from treadle.core.values.quantities import Invalid
from treadle.views.rows import Page, Row

Item = TypeVar("Item")


def by_name(names: Iterable[str], row: Callable[[str], Row], after: str | None, limit: int) -> Page[Row]:
    """The cursor is a name, so nothing is missed or repeated when others come and go between two pages."""
    ordered = sorted(names)
    start = 0 if after is None else bisect_right(ordered, after)
    chosen = ordered[start : start + limit]
    return Page([row(name) for name in chosen], chosen[-1] if start + limit < len(ordered) else None, len(ordered))


def by_position(
    items: Iterable[Item], row: Callable[[Item], Row], after: str | None, limit: int, total: int | None
) -> Page[Row]:
    """For collections that are too large to sort for each page."""
    if after is not None and not (after.isascii() and after.isdigit() and len(after) < 16):
        raise Invalid("after", "is not from this list; pass the `next` of the page before")
    start = int(after or 0)
    chosen = list(islice(items, start, start + limit + 1))
    return Page([row(item) for item in chosen[:limit]], str(start + limit) if len(chosen) > limit else None, total)
