"""The table of commands. Each is imported only when it is called, so that `--help` answers at once."""

from importlib import import_module
from typing import Any

import click
from click.shell_completion import CompletionItem

from treadle.cli.terminal import printable
from treadle.errors import TreadleError

# A command is the click object of its own name, in the module `treadle.cli.<module>`.
SECTIONS: dict[str, dict[str, tuple[str, str]]] = {
    "Run work": {
        "dev": ("dev", "Start every service and a local agent"),
        "run": ("run", "Run a command on the cluster and stream its output"),
        "submit": ("submit", "Submit a request from flags or a job file"),
        "cancel": ("cancel", "Withdraw requests and stop their containers"),
        "logs": ("logs", "Print what containers printed"),
        "reserve": ("reserve", "Reserve room for later"),
        "unreserve": ("reserve", "Withdraw a reservation"),
    },
    "Look": {
        "ls": ("listings", "List requests or containers"),
        "nodes": ("listings", "List nodes"),
        "labels": ("listings", "List labels and their values"),
        "queues": ("listings", "List queues and their use"),
        "plan": ("plan", "Show capacity and promises over time"),
        "why": ("why", "Say why a request waits, or why it ran where it did"),
        "history": ("history", "Show what happened, and who did it"),
        "accounting": ("accounting", "Sum up use by queue, user or label"),
    },
    "Operate": {
        "label": ("operate", "Set or hide a node's labels"),
        "drain": ("operate", "Take a node out of service, gracefully"),
        "undrain": ("operate", "Put a node back into service"),
        "forget": ("operate", "Drop all that is known of a lost node"),
        "pause": ("operate", "Stop placing"),
        "resume": ("operate", "Place again"),
        "config": ("config", "Show, check or apply the configuration"),
        "snapshot": ("snapshot", "Write a snapshot of the state now"),
        "trim": ("trim", "Delete the journal before the last two snapshots"),
    },
    "Events and replay": {
        "publish": ("publish", "Send an event file to the cluster"),
        "tail": ("tail", "Print a topic's records"),
        "simulate": ("simulate", "Run an event file in simulated time"),
        "replay": ("replay", "Check the journal, or re-run it under other settings"),
        "import": ("importing", "Convert a foreign trace or queue file"),
    },
    "Services": {
        "scheduler": ("scheduler", "Decide what runs where"),
        "agent": ("agent", "Describe this machine and run its containers"),
        "projection": ("projection", "Keep the audit store"),
        "usage": ("usage", "Roll up what containers really use"),
        "gateway": ("gateway", "Serve REST, metrics and the web page"),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"treadle.cli.{COMMANDS[cmd_name][0]}")
        return next(c for c in vars(module).values() if isinstance(c, click.Command) and c.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), summary) for name, (_, summary) in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=entry[1]) for name, entry in COMMANDS.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TreadleError as error:
            click.echo(f"treadle: {printable(str(error), lines=True)}", err=True)
            ctx.exit(error.exit_code)


def show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        from treadle.core import decide

        kind = "interpreted" if decide.__file__.endswith(".py") else "compiled"
        click.echo(f"treadle {version('treadle')} ({kind} core)")
        ctx.exit()


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "--version", is_flag=True, is_eager=True, expose_value=False, callback=show_version, help="Show the version."
)
def treadle() -> None:
    """Treadle decides which machine runs what, and remembers why.

    Start with `treadle dev`; then, in another terminal, `treadle run -- echo hello`.

    Exit codes: 0 done, 1 refused, 2 could not run, 3 the bus or the scheduler does not answer.
    """


def main() -> None:
    treadle(prog_name="treadle")
