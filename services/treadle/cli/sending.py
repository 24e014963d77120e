"""The one way in which a command sends an input: it fills in `by`, and waits for the outcome."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from treadle.cli.options import run
from treadle.cli.tables import print_json
from treadle.cli.terminal import printable
from treadle.client import Answer, connect
from treadle_schemas.inputs import Input
from treadle_schemas.outputs import Applied

note_option = click.option("--note", metavar="TEXT", help="Why, for the audit.")


def send(bus_url: str, cluster: str, message: Input | Mapping[str, Any]) -> Answer:
    """With no scheduler, the command ends with exit code 3. Pass the answer to `report`."""

    async def sent() -> Answer:
        async with connect(bus_url, cluster) as client:
            [answer] = await client.send_all([message])
            return answer

    return run(sent())


def report(answer: Answer, as_json: bool, words: str | Callable[[Answer], str]) -> None:
    """Print the answer as JSON, or else `words`. A rejection ends the command with exit code 1."""
    if as_json:
        print_json(answer)
    answer.checked()
    if not as_json:
        if isinstance(answer.outcome, Applied) and answer.outcome.remark:
            say(answer.outcome.remark)
        click.echo(printable(words if isinstance(words, str) else words(answer), lines=True))


def say(words: str) -> None:
    """An aside, on standard error."""
    click.echo(f"treadle: {printable(words)}", err=True)
