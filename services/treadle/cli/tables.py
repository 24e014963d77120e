"""Rows as a table for people, as JSON for programs, or as CSV for spreadsheets."""

import csv
import sys
from collections.abc import Iterable, Sequence

import click
import msgspec
from wcwidth import wcswidth

from treadle.cli.terminal import inert_json, printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, err: bool = False) -> None:
    """Aligned columns; numbers stand to the right, and None shows as a dash."""
    body = list(rows)
    numeric = [all(isinstance(row[i], (int, float, type(None))) for row in body) for i in range(len(header))]
    cells = [[title.upper() for title in header], *([_cell(value) for value in row] for row in body)]
    widths = [max(_width(row[i]) for row in cells) for i in range(len(header))]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric, strict=True))
        lines.append("  ".join(padded).rstrip())
    click.echo("\n".join(lines), err=err)


def print_json(value: object, *, err: bool = False, indent: int = 2) -> None:
    """One JSON value. With `indent=-1` it takes one line."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    click.echo(inert_json(text), err=err)


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    writer = csv.writer(sys.stdout)
    writer.writerow(header)
    writer.writerows([_inert(value) if isinstance(value, str) else value for value in row] for row in rows)


def _inert(text: str) -> str:
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.2f}".rstrip("0").rstrip(".")
    return f"{value:,}" if type(value) is int else printable(str(value))


def _width(text: str) -> int:
    return len(text) if text.isascii() else int(wcswidth(text))
