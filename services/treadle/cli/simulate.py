"""`treadle simulate`."""

from collections.abc import Iterator
from itertools import chain, islice

import click

from treadle.cli.reporting import (
    events_option,
    long_run,
    output_writer,
    print_tables,
    refuse_overwriting,
    report_option,
)
from treadle.cli.tables import json_option, print_json
from treadle.cli.terminal import printable
from treadle.core.decide import Decision
from treadle.core.values.quantities import Invalid, duration_ms
from treadle.errors import TreadleError
from treadle.files import name_of
from treadle.replay.configfile import read_config
from treadle.replay.eventfile import Batch, read_batches
from treadle.replay.report import summarise
from treadle.replay.simulator import Simulator
from treadle.replay.tally import Tally
from treadle.replay.wording import tables
from treadle_schemas.inputs import Configure


@click.command()
@click.argument("file")
@click.option("--config", metavar="TOML", help="Start with this configuration.")
@click.option("--until", metavar="SECONDS", help="Stop after this instant: seconds, or a duration such as 2h.")
@events_option
@report_option
@json_option
def simulate(
    file: str, config: str | None, until: str | None, events: str | None, page: str | None, as_json: bool
) -> None:
    """Run an event file in simulated time, until nothing more can happen, and print a report.

    FILE holds one input a line, as JSON; it may be gzipped, and - is stdin. A line may say when it
    happens ("at": 60), and a request how long its containers run ("runtime": "1h").
    """
    try:
        until_ms = None if until is None else duration_ms(until, "--until")
    except Invalid as error:
        raise TreadleError(str(error)) from None
    refuse_overwriting([file, config], [events, page])
    settings = None if config is None else read_config(config)
    batches = read_batches(file)
    first = list(islice(batches, 1))  # A file that cannot be read must leave an earlier OUT as it is.
    tally = Tally()
    with long_run() as progress, output_writer(events) as write:

        def watch(now_ms: int, decision: Decision) -> None:
            tally.add(now_ms, decision.facts)
            write(decision.outputs)
            progress("simulating", tally)

        def lines() -> Iterator[Batch]:
            for batch in chain(first, batches):
                yield batch if settings is None else _under_config(batch, file)

        simulator = Simulator(watch)
        if settings is not None:
            simulator.configure(settings)
        simulator.run(lines(), until_ms)
        report = summarise(tally, until_ms or 0)
    if as_json:
        print_json(report, err=events == "-")
    else:
        print_tables(tables({"": report}, name_of(file)), err=events == "-")
    if page is not None:
        from treadle.replay.page import write_page

        write_page(page, f"Simulation of {name_of(file)}", tables({"": report}, name_of(file)), {"": tally})


def _under_config(batch: Batch, file: str) -> Batch:
    """A `configure` line with `if_version` 0 is the file's default, which `--config` replaces. Any other applies."""
    kept = Batch(batch.at_ms)
    for position, line in enumerate(batch.inputs):
        if isinstance(line.message, Configure):
            if line.message.if_version == 0:
                continue
            click.echo(printable(f"{name_of(file)}:{line.offset}: this line replaces --config from here on"), err=True)
        if position in batch.runtimes:
            kept.runtimes[len(kept.inputs)] = batch.runtimes[position]
        kept.inputs.append(line)
    return kept
