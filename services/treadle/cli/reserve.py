"""`treadle reserve` and `treadle unreserve`."""

import time
from typing import Any

import click
import msgspec

from treadle.bus import open_bus
from treadle.cli.options import bus_options, run
from treadle.cli.request_flags import app_and_id, names_of, reference
from treadle.cli.sending import note_option, report, send
from treadle.cli.tables import json_option
from treadle.cli.values import resource_options, resources_of
from treadle.client import Answer
from treadle.client.connection import user_name
from treadle.core.values.quantities import duration_in_words, instant_in_words
from treadle.errors import TreadleError
from treadle.files import name_of, read_toml, to_struct
from treadle_schemas import topics
from treadle_schemas.decode import explain
from treadle_schemas.inputs import Received, Reserve, Unreserve
from treadle_schemas.outputs import Applied, Rejected, Reserved

_OF_A_STAGE = ("count", "duration", "where")


@click.command()
@click.argument("name", metavar="[[APP/]ID]", required=False)
@click.option("-f", "--file", metavar="PATH", help="A TOML file with the fields of `reserve`, for several stages.")
@click.option("--app", metavar="NAME", help="The application. Default: your user name.")
@click.option("-n", "--count", type=int, help="So many containers, together. Default: 1.")
@resource_options("Give each container")
@click.option("--duration", "--for", metavar="DURATION", help="For so long, as in 6h.")
@click.option("--where", metavar="EXPR", help="Only on nodes that match, as in 'gpu.model = A100 & ib'.")
@click.option("--node", "--nodes", "nodes", metavar="A,B", multiple=True, help="Only on these nodes.")
@click.option("--rack", "--racks", "racks", metavar="A,B", multiple=True, help="Only in these racks.")
@click.option("--deny-node", metavar="A,B", multiple=True, help="Never on these nodes.")
@click.option("--deny-rack", metavar="A,B", multiple=True, help="Never in these racks.")
@click.option("--earliest", metavar="TIME", help="Start no sooner: +1h or 2030-01-31T09:00:00Z. Default: now.")
@click.option("--deadline", metavar="TIME", help="End no later. Default: whenever it fits.")
@click.option("--every", metavar="DURATION", help="Repeat the window at this interval, until `unreserve`.")
@click.option("--queue", metavar="PATH", help="The queue to charge. Default: default.")
@click.option("--users", "--user", metavar="A,B", multiple=True, help="Who may draw on it from other apps.")
@click.option("--dry-run", is_flag=True, help="Say when it would be granted, or why not. Send nothing.")
@note_option
@json_option
@bus_options
def reserve(
    bus_url: str, cluster: str, name: str | None, file: str | None, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Have containers promised for later, as early as they fit.

    A container gets 1 core unless you say otherwise. Requests draw on the reservation with `--reservation APP/ID`.
    From any app, you may draw on one that you made.

    \b
    Examples:
      treadle reserve train -n 8 --gpu 8 --where 'gpu.model = A100 & ib' --duration 6h --deadline +3d
      treadle reserve etl/nightly --cpu 64 --duration 1h --earliest 2030-01-31T02:00:00Z --every 1d
      treadle reserve -f pipeline.toml --dry-run
    """
    if name is not None and file is None and (name == "-" or name.lower().endswith((".toml", ".toml.gz"))):
        name, file = None, name
    message = _message(name, file, flags)
    answer = _tried(bus_url, cluster, message) if dry_run else send(bus_url, cluster, message)
    report(answer, as_json, lambda answer: _in_words(message, answer, dry_run))


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in fields.items() if value not in (None, [], {})}


def _message(name: str | None, file: str | None, flags: dict[str, Any]) -> Reserve:
    deny = {kind: names_of(flags.pop(f"deny_{kind[:-1]}"), f"--deny-{kind[:-1]}") for kind in ("nodes", "racks")}
    stage = {field: flags.pop(field) for field in _OF_A_STAGE} | {
        "resources": resources_of(flags),
        "deny": _given(deny),
    }
    stage = _given(stage | {kind: names_of(flags.pop(kind), f"--{kind}") for kind in ("nodes", "racks")})
    fields = _given(flags | {"users": names_of(flags["users"], "--users")})
    if name is not None:
        fields |= reference(name)
    if file is not None:
        if stage:
            raise click.UsageError(f"the stages come from {name_of(file)}; leave out the flags that describe one")
        message = to_struct({"app": user_name(), **read_toml(file, dict), **fields}, Reserve, file)
    elif name is None or not {"resources", "duration"} <= stage.keys():
        raise click.UsageError(
            "give an id, resources and a duration, as in `treadle reserve demo --cpu 4 --duration 1h`"
        )
    else:
        stage["resources"] = {"cpu": 1, **stage["resources"]}  # as a command gets from `run` and `submit`
        try:
            message = msgspec.convert({"app": user_name(), **fields, "stages": [stage]}, Reserve)
        except msgspec.ValidationError as error:
            raise TreadleError(explain(error, Reserve).message.removeprefix("stages[0].")) from None
    # Each submission of a job file is an app of its own.
    message.users = (*message.users, user_name())
    return message


def _tried(bus_url: str, cluster: str, message: Reserve) -> Answer:
    """What the real core answers, on a private copy of the cluster's state."""
    from treadle.cli.dry_run import settle
    from treadle.core.state import State
    from treadle.journal import state_at

    async def load() -> State:
        async with open_bus(bus_url, cluster) as bus:
            return await state_at(bus)

    state = run(load())
    now_ms = max(state.now_ms, time.time_ns() // 1_000_000)
    settle(state, [], now_ms)
    message.ref = "dry-run"
    outputs = settle(state, [Received(topics.REQUESTS, 0, 0, message)], now_ms)
    outcome = next(output for output in outputs if isinstance(output, (Applied, Rejected)))
    return Answer(outcome, [output for output in outputs if isinstance(output, Reserved)])


def _in_words(message: Reserve, answer: Answer, dry_run: bool) -> str:
    reserved = next(output for output in reversed(answer.outputs) if isinstance(output, Reserved))
    name, lines = f"{message.app}/{message.id}", []
    for stage in reserved.stages:
        start_ms, ahead_ms = round(stage.start * 1000), round(stage.start - reserved.time) * 1000
        lines.append(
            f"{name}{f' stage {stage.stage}' if len(message.stages) > 1 else ''}: "
            f"{'would be reserved' if dry_run else 'reserved'} from {instant_in_words(start_ms)} "
            f"({f'in {duration_in_words(ahead_ms)}' if ahead_ms > 0 else 'now'}) "
            f"to {instant_in_words(round(stage.end * 1000))}{f', every {message.every}' if message.every else ''}"
        )
    return "\n".join(lines)


@click.command()
@click.argument("name", metavar="[APP/]ID")
@click.argument("id", metavar="", required=False)
@note_option
@json_option
@bus_options
def unreserve(bus_url: str, cluster: str, name: str, id: str | None, note: str | None, as_json: bool) -> None:
    """Withdraw a reservation. Requests that wait on it are cancelled; running containers stay.

    The app defaults to your user name.
    """
    app, id = app_and_id(name, id)
    message = Unreserve(app=user_name(), id=app, note=note) if id is None else Unreserve(app=app, id=id, note=note)
    report(send(bus_url, cluster, message), as_json, f"{message.app}/{message.id}: withdrawn")
