"""`treadle why`."""

from typing import Final

import click

from treadle.cli.auditing import ask, shown_time
from treadle.cli.history import line
from treadle.cli.options import bus_options
from treadle.cli.tables import json_option, print_json
from treadle.cli.terminal import printable
from treadle.cli.times import at_option
from treadle.core.values.quantities import duration_in_words
from treadle.projection import Explanation
from treadle.projection.wording import resources_in_words
from treadle_schemas.why import Choice, Removal, Wait

_SOURCES: Final = {
    "hold": "when the room that is held for it frees, going by max_runtime",
    "preemption": "when the containers that it has preempted are gone",
    "reservation": "when its reservation opens",
    "locality_wait": "when locality_wait is up",
    "max_runtime": "going by the max_runtime of what runs",
}
Lines = list[tuple[str, str]]


@click.command()
@click.argument("app")
@click.argument("id", required=False)
@bus_options
@click.option("--container", metavar="ID", help="Why this container got its node.")
@at_option
@json_option
def why(
    app: str, id: str | None, bus_url: str, cluster: str, container: str | None, at_ms: int | None, as_json: bool
) -> None:
    """Say why a request waits and what would let it start, or why it ran where it did.

    Without ID it is about the app's first requests that wait, or else its newest; --json then gives a list.
    """
    found = ask(bus_url, cluster, lambda store: store.why(app, id, at_ms, container))
    if as_json:
        print_json(found if id is None else found[0])
    else:
        click.echo("\n\n".join(map(_text, found)))


def _text(told: Explanation) -> str:
    state = f"waits: {told.code}" if told.wait else {"running": "runs"}.get(told.status, told.status)
    asks = f"{told.count:,} x {resources_in_words(told.resources)} in queue {told.queue}"
    lines = [("asks", f"{asks}, since {shown_time(told.accepted)}")]
    if told.finished is None and told.count > 1:
        lines.append(("containers", f"{told.running:,} running, {told.waiting:,} waiting"))
    if told.used:
        lines.append(("uses", resources_in_words({"cpu": told.used.cpu, "memory": told.used.memory}) + " each"))
    lines += _wait(told.wait) if told.wait else []
    for choice in told.choices:
        lines += _choice(choice, told.accepted)
    lines += _titled("before", [line(event) for event in told.story])
    text = [f"{told.app}/{told.request} {state}", *(f"  {title:<12}{words}" for title, words in lines)]
    return "\n".join(map(printable, text))


def _titled(title: str, lines: list[str]) -> Lines:
    return [("" if position else title, words) for position, words in enumerate(lines)]


def _funnel(nodes: int, removed: list[Removal]) -> list[str]:
    width = len(f"{nodes:,}") + 1
    lines = [f"{nodes:>{width},} live", *(f"{-each.nodes:>{width},} {each.words}" for each in removed)]
    return [*lines, f"{nodes - sum(each.nodes for each in removed):>{width},} left"]


def _wait(wait: Wait) -> Lines:
    lines = [("reason", wait.message), *_titled("nodes", _funnel(wait.nodes, wait.removed))]
    ahead = [
        f"{each.app}/{each.request} ({each.waiting:,} waiting, queue {each.queue}, priority {each.priority})"
        + (", which holds room" if each.holds else "")
        for each in wait.ahead
    ]
    ahead += [f"and {wait.ahead_count - len(ahead):,} more"] * (wait.ahead_count > len(ahead))
    lines += _titled("ahead", ahead or ["nothing in its queue"])
    if wait.expected_from is None:
        lines.append(("starts", "at no known time"))
    else:
        lines.append(("starts", f"by {shown_time(wait.expected_start)}, {_SOURCES[wait.expected_from]}"))
    if wait.change is not None:
        lines += _titled("to start", [wait.change.words, *(f"or {each.words}" for each in wait.other_changes)])
    return lines


def _choice(choice: Choice, accepted: float) -> Lines:
    after = duration_in_words(round((choice.time - accepted) * 1000))
    passed = "".join(f", {each.nodes:,} {each.words}" for each in choice.removed)
    lines = [f"on {choice.node} after {after}: {choice.message}"]
    return _titled(choice.container, [*lines, f"{choice.candidates:,} of {choice.nodes:,} nodes had room{passed}"])
