"""What `simulate` and `replay` have in common: progress, the file of outputs, and the report."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
import msgspec

from treadle.cli.tables import print_table
from treadle.cli.terminal import inert_json, printable
from treadle.core.values.quantities import duration_in_words
from treadle.errors import TreadleError
from treadle.files import open_output
from treadle.replay.tally import Tally
from treadle.replay.wording import Table
from treadle_schemas.outputs import Output

Progress = Callable[[str, Tally | None], None]

events_option = click.option("--events", metavar="OUT", help="Write every output to OUT as JSON Lines; - is stdout.")
report_option = click.option("--report", "page", metavar="FILE.html", help="Write a page with plots to FILE.html.")


def refuse_overwriting(inputs: list[str | None], outputs: list[str | None]) -> None:
    """Opening an output empties it, so a slip of the hand must not name an input there."""
    sources = [source for source in inputs if source and os.path.isfile(source)]
    for target in outputs:
        if target and os.path.isfile(target) and any(os.path.samefile(source, target) for source in sources):
            raise TreadleError(f"{target}: it is an input, and would be overwritten; name another file")


@contextmanager
def output_writer(path: str | None) -> Iterator[Callable[[list[Output]], object]]:
    """A function that writes outputs to `path` as JSON Lines, or nowhere."""
    if path is None:
        yield lambda _outputs: None
        return
    encode_lines = msgspec.json.Encoder().encode_lines
    with open_output(path) as file:
        if path == "-" and sys.stdout.isatty():
            yield lambda outputs: file.write(inert_json(encode_lines(outputs).decode()).encode())
        else:
            yield lambda outputs: file.write(encode_lines(outputs))


@contextmanager
def long_run() -> Iterator[Progress]:
    """A function to call often, with what is being done. On a terminal it keeps one line up to date."""
    # A run makes millions of objects that live long; by default the collector would walk them over and over.
    gc.set_threshold(1_500_000, 20, 20)
    next_time = time.monotonic() + 1
    shown = False

    def show(doing: str, tally: Tally | None) -> None:
        nonlocal next_time, shown
        if time.monotonic() >= next_time:
            if tally is not None:
                elapsed = duration_in_words(tally.now_ms - tally.start_ms)
                doing += f": at {elapsed}, {tally.placed:,} placed, {tally.backlog:,} waiting"
            click.echo(f"\r{doing}\x1b[K", nl=False, err=True)
            next_time, shown = time.monotonic() + 0.2, True

    try:
        yield show if sys.stderr.isatty() else lambda _doing, _tally: None
    finally:
        gc.freeze()
        if shown:
            click.echo("\r\x1b[K", nl=False, err=True)


def print_tables(tables: list[Table], *, err: bool) -> None:
    for title, header, rows in tables:
        if title:
            click.echo(f"\n{title}", err=err)
        if any(header):
            print_table(header, rows, err=err)
        else:
            width = max(len(str(name)) for name, _ in rows)
            click.echo("\n".join(printable(f"{name!s:{width}}  {value}") for name, value in rows), err=err)
