"""The whole cluster at a glance: its health, its totals, and every node in a few bytes."""

import re
from collections import defaultdict
from typing import Any, Final

from litestar import Request, get
from litestar.di import NamedDependency
from msgspec import Struct

from treadle import views
from treadle.bus import BusDown
from treadle.core.values.expr import parse
from treadle.core.values.model import Node
from treadle.gateway.listings import Source, Where
from treadle.gateway.mirror import Mirror
from treadle.gateway.moments import At
from treadle.gateway.problems import problems
from treadle.gateway.tokens import Token
from treadle.views.fleet import status
from treadle.views.rows import NodeStatus

_DIGITS: Final = re.compile(r"\d+")


class Health(Struct):
    status: str
    scheduler: bool
    """Whether one leads."""


class Cluster(Struct):
    """`summary` is of the moment asked for, and the rest of now. `sequence` rises with every change."""

    name: str
    demo: bool
    now: float
    since: float | None
    """The earliest moment that can be shown."""
    sequence: int
    bus_up: bool
    leader: str | None
    fault: str | None
    writes: bool
    """Whether the caller's token may."""
    summary: views.Summary


Share = float | None
Cell = tuple[str, NodeStatus, bool, int, Share, Share, Share]


class Rack(Struct):
    """A node is: name, status, whether it meets `where`, containers, and the used share of CPU, memory and GPU."""

    rack: str
    nodes: list[Cell]


class Map(Struct):
    nodes: int
    matched: int
    racks: list[Rack]


@get("/healthz", summary="Whether the gateway reaches the bus", responses=problems())
async def health(mirror: NamedDependency[Mirror]) -> Health:
    pulse = await mirror.pulse()
    if not pulse.bus_up:
        raise BusDown("the bus does not answer")
    return Health("ok", pulse.beat is not None)


@get("/v1/cluster", summary="Totals, and who leads", responses=problems())
async def cluster(request: Request[str, Token, Any], moments: Source, at: At = None) -> Cluster:
    mirror = moments.mirror
    pulse, since_ms = await mirror.pulse(), await moments.since_ms()
    summary = views.summary(await moments.state(at))
    return Cluster(
        name=mirror.bus.cluster,
        demo=request.app.state.demo,
        now=mirror.now_ms() / 1000,
        since=None if since_ms is None else since_ms / 1000,
        sequence=mirror.follower.bookmark.sequence,
        bus_up=pulse.bus_up,
        leader=pulse.beat.leader if pulse.beat else None,
        fault=pulse.beat.fault if pulse.beat else None,
        writes=request.auth.writes,
        summary=summary,
    )


@get("/v1/map", summary="Every node's load, by rack", responses=problems())
async def racks(moments: Source, where: Where = None, at: At = None) -> Map:
    book = (await moments.state(at)).nodes
    described = book.having("node")
    matching = set(book.each(book.matching(parse(where, "where")) if where and where.strip() else described))
    cells: defaultdict[str, list[Cell]] = defaultdict(list)
    for node in sorted(book.each(described), key=lambda node: _by_number(node.name)):
        cells[node.rack].append(_cell(node, node in matching))
    return Map(
        described.bit_count(), len(matching), [Rack(rack, cells[rack]) for rack in sorted(cells, key=_by_number)]
    )


def _by_number(name: str) -> str:
    """Sorts n2 before n10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), name)


def _cell(node: Node, matches: bool) -> Cell:
    total, free = node.total, node.free
    shares = _share(free.cpu, total.cpu), _share(free.memory, total.memory), _share(free.gpu, total.gpu)
    return node.name, status(node), matches, len(node.containers) + node.unseen, *shares


def _share(free: int, total: int) -> Share:
    return (total - free) * 1000 // total / 1000 if total else None
