"""`treadle replay`."""

from collections.abc import Callable

import click
import msgspec

from treadle.bus import Bus, open_bus
from treadle.cli.options import bus_options, run
from treadle.cli.reporting import (
    Progress,
    events_option,
    long_run,
    output_writer,
    print_tables,
    refuse_overwriting,
    report_option,
)
from treadle.cli.tables import json_option, print_json
from treadle.cli.times import time_option
from treadle.core.decide import Decision
from treadle.core.values.expr import parse
from treadle.core.values.quantities import Invalid, instant_in_words
from treadle.errors import Refused, TreadleError
from treadle.journal import Entry
from treadle.replay.configfile import read_config
from treadle.replay.page import write_page
from treadle.replay.recording import Recording
from treadle.replay.report import summarise
from treadle.replay.tally import Tally
from treadle.replay.verify import Verdict, verify
from treadle.replay.whatif import Changes, read_nodes, what_if
from treadle.replay.window import Window
from treadle.replay.wording import tables
from treadle_schemas.outputs import Output, redacted

Write = Callable[[list[Output]], object]


@click.command()
@click.option("--verify", "checking", is_flag=True, help="Decide every entry again; exit 1 at the first that differs.")
@click.option("--config", metavar="TOML", help="What if this had been the configuration?")
@click.option("--add-nodes", metavar="FILE", help="What if there had also been the nodes of this event file?")
@click.option("--without-nodes", metavar="EXPR", help="What if the nodes that match this expression had been missing?")
@time_option("--from", "from_ms", help="Begin here, with the state as it was.")
@time_option("--to", "--at", "to_ms", help="End here, and report the state as it was then.")
@events_option
@report_option
@json_option
@bus_options
def replay(
    checking: bool,
    config: str | None,
    add_nodes: str | None,
    without_nodes: str | None,
    from_ms: int | None,
    to_ms: int | None,
    events: str | None,
    page: str | None,
    as_json: bool,
    bus_url: str,
    cluster: str,
) -> None:
    """Report on the journal, check it, or re-run it under other settings. It writes to no topic.

    TIME is RFC 3339 with an offset, seconds since the epoch, or a time ago such as -2h.
    """
    asking = config is not None or add_nodes is not None or without_nodes is not None
    if checking and (asking or page):
        raise click.UsageError("--verify checks what happened; it goes with neither a what-if nor --report")
    try:
        without = None if without_nodes is None else parse(without_nodes, "--without-nodes")
    except Invalid as error:
        raise TreadleError(str(error)) from None
    if from_ms is not None and to_ms is not None and from_ms > to_ms:
        raise TreadleError("--from is later than --to; swap them")
    refuse_overwriting([config, add_nodes, bus_url.removeprefix("sqlite:")], [events, page])
    changes = Changes(
        None if config is None else read_config(config), () if add_nodes is None else read_nodes(add_nodes)
    )
    window = Window(from_ms, to_ms)
    recording = Recording(window, asking, without)

    async def replayed() -> Verdict | dict[str, Tally]:
        async with open_bus(bus_url, cluster) as bus:
            with long_run() as progress, output_writer(events) as write:
                shown: Write = write if events is None else lambda outputs: write(list(map(redacted, outputs)))
                if checking:
                    return await _verify(bus, window, shown, progress)
                return await _tally(bus, recording, changes if asking else None, shown, progress)

    result = run(replayed())
    if isinstance(result, Verdict):
        _print_verdict(result, as_json, events == "-")
    else:
        _print_runs(result, recording, cluster, page, as_json, events == "-")


async def _verify(bus: Bus, window: Window, write: Write, progress: Progress) -> Verdict:
    def watch(entry: Entry, outputs: list[Output]) -> None:
        write(outputs)
        progress(f"verifying entry {entry.sequence:,}", None)

    return await verify(bus, window, watch)


async def _tally(
    bus: Bus, recording: Recording, changes: Changes | None, write: Write, progress: Progress
) -> dict[str, Tally]:
    def watch_record(_entry: Entry, outputs: list[Output]) -> None:
        if changes is None:
            write(outputs)
        progress("reading the journal", recording.tally)

    def watch_what_if(tally: Tally, decision: Decision) -> None:
        write(decision.outputs)
        progress("running it again", tally)

    await recording.read(bus, watch_record)
    if not recording.last:
        fault = "is empty; check --bus and --cluster" if recording.window.to_ms is None else "has no entry that early"
        raise TreadleError(f'the journal of cluster "{bus.cluster}" {fault}')
    if changes is None:
        return {"": recording.tally}
    if recording.without is not None and not recording.matching_nodes:
        raise TreadleError(f"--without-nodes: no node matches {recording.without.text()}; see `treadle labels`")
    return {"recorded": recording.tally, "what-if": await what_if(bus, recording, changes, watch_what_if)}


def _print_verdict(verdict: Verdict, as_json: bool, err: bool) -> None:
    if as_json:
        print_json(verdict, err=err)
    else:
        click.echo(f"entries verified: {verdict.verified:,}, with {verdict.facts:,} facts", err=err)
        if verdict.unchecked:
            click.echo(
                f"entries unchecked, as another version of the policy wrote them: {verdict.unchecked:,}", err=err
            )
    if found := verdict.difference:
        recorded, decided = (msgspec.json.encode(fact).decode()[:1000] for fact in (found.recorded, found.decided))
        place = f"entry {found.entry}, of {instant_in_words(round(found.time * 1000))}, differs at fact {found.fact}"
        raise Refused(f"{place}\n  recorded: {recorded}\n  decided:  {decided}")


def _print_runs(
    tallies: dict[str, Tally], recording: Recording, cluster: str, page: str | None, as_json: bool, err: bool
) -> None:
    end_ms = recording.window.to_ms or 0
    reports = {name: summarise(tally, end_ms) for name, tally in tallies.items()}
    shown = tables(reports)
    shown[0].rows.insert(0, ["from", *(instant_in_words(tally.start_ms) for tally in tallies.values())])
    assumed = len(recording.durations.assumed)
    if "what-if" in reports:
        shown[0].rows.append(["runtimes assumed", None, f"{assumed:,}"])
    if not as_json:
        print_tables(shown, err=err)
    elif "what-if" in reports:
        print_json({"recorded": reports["recorded"], "what_if": reports["what-if"], "assumed": assumed}, err=err)
    else:
        print_json(reports[""], err=err)
    if page is not None:
        write_page(page, f"Replay of cluster {cluster}", shown, tallies)
