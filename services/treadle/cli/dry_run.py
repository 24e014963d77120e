"""`treadle submit --dry-run`: the real core decides, on a private copy of the cluster's state."""

import time
from collections import Counter

import click
import msgspec

from treadle.bus import open_bus
from treadle.cli.options import run
from treadle.cli.tables import print_json
from treadle.cli.terminal import printable
from treadle.core.decide import decide
from treadle.core.state import State
from treadle.errors import Refused
from treadle.journal import state_at
from treadle_schemas import topics
from treadle_schemas.inputs import Received, Request
from treadle_schemas.outputs import Allocated, Finished, Output, Rejected, Stopping, Waiting

_NODES_SHOWN = 10


class Forecast(msgspec.Struct):
    app: str
    request: str
    count: int
    nodes: Counter[str]
    """How many containers would start on each."""
    code: str | None = None
    message: str | None = None
    """Why the rest would not."""
    rejected: bool = False


def show_dry_run(bus_url: str, cluster: str, requests: list[Request], as_json: bool) -> None:
    async def load() -> State:
        async with open_bus(bus_url, cluster) as bus:
            return await state_at(bus)

    forecasts, stops = forecast(run(load()), requests)
    if as_json:
        print_json({"requests": forecasts, "preempts": [stop.container for stop in stops]})
    else:
        lines = [line for one in forecasts if not one.rejected for line in _in_words(one)]
        lines += [f"would preempt {stop.container} of {stop.app}/{stop.request} on {stop.node}" for stop in stops]
        for line in lines:
            click.echo(printable(line))
    if faults := [f"{one.app}/{one.request}: {one.message}" for one in forecasts if one.rejected]:
        raise Refused("\n".join(faults))


def forecast(state: State, requests: list[Request]) -> tuple[list[Forecast], list[Stopping]]:
    now_ms = max(state.now_ms, round(time.time() * 1000))
    settle(state, [], now_ms)  # What is due anyway is not these requests' doing.
    outputs = settle(state, [Received(topics.REQUESTS, 0, n, request) for n, request in enumerate(requests)], now_ms)
    forecasts = {(r.app, r.id): Forecast(r.app, r.id, r.count, Counter()) for r in requests}
    for output in outputs:
        if not (one := forecasts.get((getattr(output, "app", ""), getattr(output, "request", "")))):
            continue
        if isinstance(output, Allocated):
            one.nodes[output.node] += 1
        elif isinstance(output, Finished):
            one.code, one.message = "finished", f"a request with this id has finished: {output.status}"
        elif isinstance(output, (Rejected, Waiting)):
            one.code, one.message, one.rejected = output.code, output.message, isinstance(output, Rejected)
    for one in forecasts.values():
        if one.nodes.total() == one.count:
            one.code = one.message = None
        elif one.message is None:
            one.code, one.message = "known", "this request was submitted before; see `treadle why`"
    return list(forecasts.values()), [o for o in outputs if isinstance(o, Stopping) and o.reason == "preempted"]


def settle(state: State, inputs: list[Received], now_ms: int) -> list[Output]:
    outputs = list((decision := decide(state, inputs, now_ms)).outputs)
    while decision.more:
        outputs += (decision := decide(state, [], now_ms)).outputs
    return outputs


def _in_words(one: Forecast) -> list[str]:
    name, placed, lines = f"{one.app}/{one.request}", one.nodes.total(), []
    if placed:
        nodes = [f"{node} ({count})" if count > 1 else node for node, count in one.nodes.most_common(_NODES_SHOWN)]
        more = f" and {len(one.nodes) - _NODES_SHOWN:,} more nodes" if len(one.nodes) > _NODES_SHOWN else ""
        lines.append(f"{name}: {placed:,} of {one.count:,} would start now, on {', '.join(nodes)}{more}")
    if one.code in ("finished", "known"):
        lines.append(f"{name}: nothing would change, as {one.message}")
    elif one.message:
        lines.append(f"{name}: {one.count - placed:,} of {one.count:,} would wait: {one.message}")
    return lines
