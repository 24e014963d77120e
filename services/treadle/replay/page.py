"""A report as one HTML page that loads nothing and runs no script."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from importlib.resources import files
from itertools import pairwise

from treadle.files import File, open_output
from treadle.replay.curves import Mark
from treadle.replay.plots import Axis, Points, chart, round_step, time_step
from treadle.replay.report import all_waits, quantiles_ms
from treadle.replay.tally import Tally
from treadle.replay.wording import Table, percent, seconds

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_SHARES = Axis(1, 0.25, percent)


def write_page(path: File, title: str, tables: list[Table], tallies: dict[str, Tally]) -> None:
    """`tallies` are by the name of their run, and have been summarised."""
    style = files("treadle.replay").joinpath("page.css").read_text(encoding="utf-8")
    keys = "".join(f'<span class="key run-{i}">{escape(name)}</span>' for i, name in enumerate(tallies) if name)
    summary, *details = map(_table, tables)
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>{style}</style>
<h1>{escape(title)}</h1>
{summary}
<h2>Plots {keys}</h2>
<div class="plots">{"".join(_charts(list(tallies.values())))}</div>
{"".join(details)}
</html>
"""
    with open_output(path) as file:
        file.write(page.encode(errors="replace"))


def _table(table: Table) -> str:
    def cell(value: object) -> str:
        text = f"{value:,.2f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else value
        return f"<td>{'-' if text is None else escape(str(text))}</td>"

    heading = f"<h2>{escape(table.title)}</h2>" if table.title else ""
    header = "".join(f"<th>{escape(name)}</th>" for name in table.header) if any(table.header) else ""
    rows = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in table.rows)
    return f'{heading}<div class="table"><table><tr>{header}</tr>{rows}</table></div>\n'


def _charts(tallies: list[Tally]) -> Iterator[str]:
    # A run that took no time is drawn as one second of its final levels.
    length = max((tally.now_ms - tally.start_ms) / 1000 for tally in tallies) or 1
    time = Axis(length, time_step(length), seconds)
    for name in sorted({name for tally in tallies for name in tally.curves.levels}):
        lines = [_steps(tally, partial(_share, name)) or _final_share(tally, name) for tally in tallies]
        axis = _SHARES._replace(end=max(1, _top(lines)))
        yield chart(f"Utilisation: {name} allocated", lines, time, axis if axis.end < 2 else _axis(lines, percent))
    lines = [_steps(tally, _backlog) or [(0, tally.backlog), (1, tally.backlog)] for tally in tallies]
    yield chart("Backlog: containers that wait", lines, time, _axis(lines, "{:,.0f}".format))
    lines = [_waits(tally) for tally in tallies]
    waits = _axis(lines, seconds, time_step(_top(lines) or 1))
    yield chart("Waits: the share of containers that started within each", lines, _SHARES, waits)


def _top(lines: list[Points]) -> float:
    return max((value for points in lines for _, value in points), default=0)


def _axis(lines: list[Points], label: Callable[[float], str], step: float = 0) -> Axis:
    top = _top(lines) or 1
    step = step or max(1, round_step(top))
    return Axis(math.ceil(top / step) * step, step, label)


def _steps(tally: Tally, mean: Callable[[Mark, Mark], float]) -> Points:
    tally.curves.mark()
    return [
        ((mark.time_ms - tally.start_ms) / 1000, mean(*pair)) for pair in pairwise(tally.curves.marks) for mark in pair
    ]


def _share(name: str, first: Mark, second: Mark) -> float:
    (used_before, offered_before), (used, offered) = first.areas.get(name, (0, 0)), second.areas.get(name, (0, 0))
    return (used - used_before) / (offered - offered_before) if offered > offered_before else 0


def _final_share(tally: Tally, name: str) -> Points:
    level = tally.curves.levels.get(name)
    return [(time, level.used / level.capacity) for time in (0, 1)] if level and level.capacity else []


def _backlog(first: Mark, second: Mark) -> float:
    return (second.backlog_area - first.backlog_area) / (second.time_ms - first.time_ms)


def _waits(tally: Tally) -> Points:
    shares = [step / 400 for step in range(401)]
    waits = all_waits(tally)
    return [(share, ms / 1000) for share, ms in zip(shares, quantiles_ms(waits, shares), strict=True)] if waits else []
