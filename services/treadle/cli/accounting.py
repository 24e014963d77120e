"""`treadle accounting`."""

import click

from treadle.cli.auditing import ask
from treadle.cli.options import bus_options
from treadle.cli.tables import json_option, print_csv, print_json, print_table
from treadle.cli.times import time_option
from treadle.errors import TreadleError
from treadle.projection import Account

_HELD = ("containers", "core_hours", "gib_hours", "gpu_hours")
_USED = ("used_core_hours", "cpu_efficiency", "used_gib_hours", "memory_efficiency")


@click.command()
@bus_options
@click.option(
    "--by",
    metavar="WHAT",
    multiple=True,
    help="queue, user, app, or a label of the nodes, such as gpu.model. Give several to split further.  "
    "[default: queue,user]",
)
@time_option("--from", "--since", "from_ms", help="The period's start: -30d, 2030-01-01T00:00:00Z, or seconds.")
@time_option("--to", "--until", "--at", "to_ms", help="Its end. Default: now.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def accounting(
    bus_url: str, cluster: str, by: tuple[str, ...], from_ms: int | None, to_ms: int | None, as_json: bool, as_csv: bool
) -> None:
    """Sum up what containers held in a period and, where `treadle usage` ran, what they really used.

    A container counts under the labels that its node had when it started.
    """
    if as_json and as_csv:
        raise TreadleError("--json and --csv: choose one")
    if from_ms is not None and to_ms is not None and from_ms > to_ms:
        raise TreadleError("--from is later than --to; swap them")
    keys = list(dict.fromkeys(key.strip() for each in by for key in each.split(",") if key.strip())) or [
        "queue",
        "user",
    ]
    accounts = ask(bus_url, cluster, lambda store: store.accounting(keys, from_ms, to_ms))
    if as_json:
        return print_json(accounts)
    other = sorted({name for account in accounts for name in account.other_hours})
    used = _USED if as_csv or any(account.used_core_hours is not None for account in accounts) else ()

    def cells(account: Account) -> list[object]:
        held = [*(getattr(account, name) for name in _HELD), *(account.other_hours.get(name, 0) for name in other)]
        return [*account.group.values(), *held, *(getattr(account, name) for name in used)]

    header = [*keys, *_HELD, *(f"{name}_hours" for name in other), *used]
    (print_csv if as_csv else print_table)(header, map(cells, accounts))
