"""Line charts as inline SVG."""

import math
from collections.abc import Callable
from html import escape
from typing import NamedTuple

WIDTH, HEIGHT = 560, 230
LEFT, RIGHT, TOP, BOTTOM = 62, 26, 10, 26
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_DAY = 86_400

Points = list[tuple[float, float]]


class Axis(NamedTuple):
    """From 0 to `end`, with a labelled line at each `step`."""

    end: float
    step: float
    label: Callable[[float], str]

    def ticks(self) -> list[float]:
        return [i * self.step for i in range(math.floor(self.end / self.step + 1e-9) + 1)]


def round_step(span: float) -> float:
    """1, 2 or 5 times a power of ten, of which at most five cover the span."""
    power: float = 10 ** math.floor(math.log10(span / 5))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= span * (1 - 1e-9))


def time_step(seconds: float) -> float:
    """A step that a clock would show."""
    if seconds < 5:
        return max(0.001, round_step(seconds))
    return next((step for step in _TIME_STEPS if step * 6 >= seconds), 0) or _DAY * max(1, round_step(seconds / _DAY))


def chart(title: str, lines: list[Points], x_axis: Axis, y_axis: Axis) -> str:
    """A figure. The style sheet colours line `i` by its class `run-i`."""

    def x(value: float) -> str:
        return f"{LEFT + value / x_axis.end * (WIDTH - LEFT - RIGHT):.1f}"

    def y(value: float) -> str:
        return f"{HEIGHT - BOTTOM - value / y_axis.end * (HEIGHT - TOP - BOTTOM):.1f}"

    parts = []
    for tick in y_axis.ticks():
        parts.append(f'<path class="grid" d="M{LEFT} {y(tick)}H{WIDTH - RIGHT}"/>')
        parts.append(f'<text class="y" x="{LEFT - 8}" y="{y(tick)}">{escape(y_axis.label(tick))}</text>')
    for tick in x_axis.ticks():
        parts.append(f'<path class="grid" d="M{x(tick)} {y(0)}v5"/>')
        parts.append(f'<text class="x" x="{x(tick)}" y="{HEIGHT - 6}">{escape(x_axis.label(tick))}</text>')
    for number, points in enumerate(lines):
        path = " ".join(f"{x(across)},{y(up)}" for across, up in points)
        parts.append(f'<polyline class="run-{number}" points="{path}"/>')
    svg = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'
    return f"<figure><figcaption>{escape(title)}</figcaption>{svg}</figure>"
