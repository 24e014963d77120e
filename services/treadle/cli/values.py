"""Flags that take resources, durations, sizes and labels."""

from collections.abc import Callable
from typing import Any

import click

from treadle.cli.options import Command
from treadle.core.values.quantities import Invalid, amount, duration_ms
from treadle_schemas.values import Quantity


class _Positive(click.ParamType):
    def __init__(self, name: str, parse: Callable[[str], float]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return self._parse(str(value)) or self.fail("it must be above 0", param, ctx)
        except Invalid as error:
            self.fail(str(error).removeprefix(": "), param, ctx)


DURATION = _Positive("duration", lambda text: duration_ms(text, "") / 1000)
SIZE = _Positive("size", lambda text: amount("memory", text, ""))


def labels_of(_context: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    from treadle.agent.scripts import parse_labels

    try:
        return parse_labels(pairs)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def resource_options(verb: str) -> Callable[[Command], Command]:
    """Flags that `resources_of` reads."""

    def add(command: Command) -> Command:
        for option in (
            click.option("--resource", metavar="NAME=N", multiple=True, help=f"{verb} another resource."),
            click.option("--gpu", "--gpus", metavar="N", help=f"{verb} so many GPUs."),
            click.option("--memory", "--mem", metavar="SIZE", help=f"{verb} so much memory, such as 4Gi."),
            click.option("--cpu", "--cpus", metavar="N", help=f"{verb} so many cores."),
        ):
            command = option(command)
        return command

    return add


def resources_of(flags: dict[str, Any]) -> dict[str, Quantity]:
    """Take the resources out of a command's flags."""
    resources: dict[str, Quantity] = {}
    for pair in flags.pop("resource"):
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"cannot read {pair!r}; write NAME=N", param_hint="--resource")
        resources[name] = value
    return resources | {name: value for name in ("cpu", "memory", "gpu") if (value := flags.pop(name)) is not None}
