"""The flags with which `run` and `submit` describe a request."""

import os
from typing import Any

import click

from treadle.cli.options import Command
from treadle.cli.sending import note_option
from treadle.cli.values import resource_options, resources_of

COMMAND_LINE = {"allow_interspersed_args": False}
"""What follows the program's name is the program's, also without `--`."""

_OPTIONS = (
    click.option("--app", metavar="NAME", help="The application. Default: your user name."),
    click.option("--id", metavar="NAME", help="The request. Default: a new one, named after the program."),
    click.option("-n", "--count", type=int, help="So many containers. Default: 1."),
    resource_options("Give each container"),
    click.option("--queue", metavar="PATH", help="Default: default."),
    click.option("--priority", type=int, help="Higher goes first within the queue."),
    click.option("--where", metavar="EXPR", help="Only on nodes that match, as in 'gpu.model = A100 & !spot'."),
    click.option("--prefer", metavar="EXPR", help="On nodes that match, if one has room."),
    click.option("--node", "--nodes", "nodes", metavar="A,B", multiple=True, help="Only on these nodes."),
    click.option("--rack", "--racks", "racks", metavar="A,B", multiple=True, help="Only in these racks."),
    click.option("--relax", type=click.Choice(["none", "rack", "any"]), help="Where else, after a wait."),
    click.option("--deny-node", metavar="A,B", multiple=True, help="Never on these nodes."),
    click.option("--deny-rack", metavar="A,B", multiple=True, help="Never in these racks."),
    click.option("--gang", is_flag=True, default=None, help="All containers start together."),
    click.option("--same", metavar="KEY", help="All containers share this label's value."),
    click.option("--spread", metavar="KEY[=MAX]", help="At most MAX (1) containers for each value of this label."),
    click.option("--role", type=click.Choice(["task", "driver"]), help="A driver also obeys `driver_where`."),
    click.option("--max-runtime", metavar="DURATION", help="Stop each container after this long. Lets it backfill."),
    click.option("--max-running", type=int, help="At most so many containers at a time."),
    click.option("--after", metavar="[APP/]ID", multiple=True, help="Wait until this request has succeeded."),
    click.option("--after-any", metavar="[APP/]ID", multiple=True, help="Wait until this request has finished."),
    click.option("--reservation", metavar="[APP/]ID", help="Draw on this reservation."),
    click.option("--stage", type=int, help="The reservation's stage. Default: 0."),
    click.option("--retries", type=int, help="Further attempts after a non-zero exit."),
    click.option("--requeue/--no-requeue", default=None, help="Run again if lost, drained or preempted. Default: yes."),
    click.option("--grace", metavar="DURATION", help="From SIGTERM to SIGKILL. Default: 30s."),
    click.option("--cwd", metavar="PATH", help="The folder on the node. Default: the current one."),
    click.option("-e", "--env", metavar="NAME[=VALUE]", multiple=True, help="Set a variable, or pass on your own."),
    note_option,
)


def request_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def fields_of(flags: dict[str, Any], command: tuple[str, ...]) -> dict[str, Any]:
    """The fields of a request that were given, as a job file would spell them."""
    for text in (*command, *(v for value in flags.values() for v in (value if isinstance(value, tuple) else [value]))):
        _require_utf8(text)
    fields = dict(flags)
    fields["resources"] = resources_of(fields)
    fields["command"] = list(command)
    fields["nodes"], fields["racks"] = names_of(flags["nodes"], "--node"), names_of(flags["racks"], "--rack")
    deny = {
        "nodes": names_of(fields.pop("deny_node"), "--deny-node"),
        "racks": names_of(fields.pop("deny_rack"), "--deny-rack"),
    }
    fields["deny"] = {kind: names for kind, names in deny.items() if names}
    fields["env"] = dict(map(_variable, flags["env"]))
    fields["after"] = [reference(text) for text in flags["after"]]
    fields["after"] += [{**reference(text), "on": "any"} for text in fields.pop("after_any")]
    if flags["reservation"]:
        named = reference(flags["reservation"])
        fields["reservation"], fields["reservation_app"] = named["id"], named.get("app")
    if flags["spread"]:
        key, _, most = flags["spread"].partition("=")
        fields["spread"] = {"by": key, "max": int(most) if most.isdecimal() else most or 1}
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def reference(text: str) -> dict[str, str]:
    app, _, id = text.rpartition("/")
    return {"app": app, "id": id} if app else {"id": id}


def app_and_id(app: str, id: str | None) -> tuple[str, str | None]:
    """`APP ID`, or `APP/ID` as `submit` prints it. A slash at the end names a whole app whose name has one."""
    if id is None and "/" in app:
        app, _, id = app.rpartition("/")
        return app, id or None
    return app, id


def names_of(lists: tuple[str, ...], flag: str) -> list[str]:
    names = [name.strip() for text in lists for name in text.split(",") if name.strip()]
    if lists and not names:  # An unset shell variable must not lift a constraint.
        raise click.BadParameter("it names nothing", param_hint=flag)
    return names


def _variable(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not equals and name not in os.environ:
        raise click.BadParameter(f"{name} is not set here; write {name}=VALUE", param_hint="--env")
    return name, _require_utf8(value if equals else os.environ[name])


def _require_utf8(value: Any) -> Any:
    if isinstance(value, str) and value.encode(errors="ignore").decode() != value:
        raise click.UsageError("an argument or variable is not UTF-8, which messages must be")
    return value
