"""`treadle import`."""

import gc
from collections.abc import Iterator
from itertools import islice

import click
import msgspec

from treadle.cli.terminal import printable
from treadle.core.values.quantities import Invalid, amount
from treadle.errors import TreadleError
from treadle.files import open_output
from treadle.replay.importers import openb, rumen, swf
from treadle.replay.importers.records import Event


@click.group("import")
def import_group() -> None:
    """Convert a foreign trace to an event file, or a queue file to a configuration, on stdout.

    Any file may be gzipped, and - is stdin. What is left out or assumed is listed on stderr.
    """


@import_group.command("openb")
@click.argument("files", nargs=-1, required=True)
@click.option("--packing", is_flag=True, help="Offer shuffled tasks one by one, up to 130% of the GPUs; none leaves.")
@click.option("--seed", type=int, metavar="N", help="The seed of --packing.  [default: 1]")
def import_openb(files: tuple[str, ...], packing: bool, seed: int | None) -> None:
    """Alibaba's GPU trace: a CSV of nodes and a CSV of tasks, in any order."""
    if seed is not None and not packing:
        raise click.UsageError("--seed needs --packing")
    _write(openb.convert(files, packing, 1 if seed is None else seed, _note))


@import_group.command("swf")
@click.argument("file")
@click.option("--processors", type=click.IntRange(1), metavar="N", help="The machine's size.  [default: the header's]")
@click.option("--queues", is_flag=True, help="Keep the log's queues, as q1, q2 and so on. Else all jobs share one.")
def import_swf(file: str, processors: int | None, queues: bool) -> None:
    """A log in the Standard Workload Format: each job a gang on one-core nodes."""
    _write(swf.convert(file, processors, queues, _note))


@import_group.command("rumen")
@click.argument("files", nargs=-1, required=True)
@click.option("--node-cpu", default=rumen.NODE["cpu"], type=click.IntRange(1), show_default=True, help="Cores a node.")
@click.option("--node-memory", default=rumen.NODE["memory"], show_default=True, help="Memory a node.")
def import_rumen(files: tuple[str, ...], node_cpu: int, node_memory: str) -> None:
    """Hadoop's Rumen: a trace and, if there is one, its topology, in any order."""
    try:
        amount("memory", node_memory, "--node-memory")
    except Invalid as error:
        raise TreadleError(str(error)) from None
    _write(rumen.convert(files, {"cpu": node_cpu, "memory": node_memory}, _note))


@import_group.command("capacity-scheduler")
@click.argument("file")
def import_capacity_scheduler(file: str) -> None:
    """YARN's capacity-scheduler.xml, to a configuration in TOML."""
    from treadle.replay.importers import capacity

    toml, notes = capacity.convert(file)
    for note in notes:
        _note(note)
    comments = "".join(f"# {printable(note)}\n" for note in notes)
    with open_output("-") as out:
        out.write(f"{comments}\n{toml}".lstrip().encode())


def _note(text: str) -> None:
    click.echo(printable(text), err=True)


def _write(events: Iterator[Event]) -> None:
    gc.disable()  # A trace is millions of objects, and none is in a cycle.
    encoder = msgspec.json.Encoder()
    with open_output("-") as out:
        while some := list(islice(events, 5000)):
            out.write(encoder.encode_lines(some))
