"""`treadle submit`."""

from typing import Any

import click

from treadle.cli import jobs
from treadle.cli.options import bus_options, run
from treadle.cli.request_flags import COMMAND_LINE, fields_of, request_options
from treadle.cli.tables import json_option, print_json
from treadle.cli.terminal import printable
from treadle.client import Answer, connect
from treadle.errors import Refused
from treadle_schemas.inputs import Request
from treadle_schemas.outputs import Finished


class _Submit(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Flags may follow a job file, but what follows a program is the program's."""
        words = self.make_parser(ctx).parse_args(list(args))[0].get("words")
        ctx.allow_interspersed_args = isinstance(words, tuple) and bool(words) and _is_job_file(words[0])
        return super().parse_args(ctx, args)


def _is_job_file(word: str) -> bool:
    return word == "-" or word.lower().endswith((".toml", ".toml.gz"))


@click.command(cls=_Submit, context_settings=COMMAND_LINE)
@click.argument("words", metavar="JOB.toml | -- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@click.option("-f", "--file", metavar="PATH", help="A job file whose name does not end in .toml.")
@click.option("--dry-run", is_flag=True, help="Say where it would go now, or why not. Send nothing.")
@request_options
@json_option
@bus_options
def submit(
    bus_url: str, cluster: str, words: tuple[str, ...], file: str | None, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Submit requests, and return once the scheduler has accepted them.

    Flags override the job file. A container gets 1 core unless you say otherwise.

    \b
    Examples:
      treadle submit -n 100 --memory 2Gi -- python sweep.py
      treadle submit --gpu 8 --where 'gpu.model = H100' --dry-run -- python train.py
      treadle submit job.toml --queue prod
    """
    if file is None and words and _is_job_file(words[0]):
        if len(words) > 1:
            raise click.UsageError("give one job file, or a command")
        file, words = words[0], ()
    fields = fields_of(flags, words)
    if not (file or words or "resources" in fields):
        raise click.UsageError("give a job file or a command, as in `treadle submit -- sleep 60`")
    requests = jobs.from_file(file, fields) if file else [jobs.from_flags(fields)]
    if dry_run:
        from treadle.cli.dry_run import show_dry_run

        show_dry_run(bus_url, cluster, requests, as_json)
    else:
        _report(requests, run(_send(bus_url, cluster, requests)), as_json)


async def _send(bus_url: str, cluster: str, requests: list[Request]) -> list[Answer]:
    async with connect(bus_url, cluster) as client:
        return await client.send_all(requests)


def _report(requests: list[Request], answers: list[Answer], as_json: bool) -> None:
    rows, faults = [], []
    for request, answer in zip(requests, answers, strict=True):
        name = f"{request.app}/{request.id}"
        row = {"app": request.app, "request": request.id, "status": "accepted"}
        words = f"{name}: accepted"
        if rejected := answer.rejected:
            row |= {
                "status": "rejected",
                "code": rejected.code,
                "field": rejected.field or "",
                "message": rejected.message,
            }
            faults.append(f"{name}: {rejected.message}")
        elif finished := [output for output in answer.outputs if isinstance(output, Finished)]:
            row["status"] = finished[0].status
            words = (
                f"{name}: {finished[0].status} already, so nothing starts; to run it again, give another --app or --id"
            )
        rows.append(row)
        if not as_json and row["status"] != "rejected":
            click.echo(printable(words))
    if as_json:
        print_json(rows)
    if faults:
        raise Refused("\n".join(faults))
