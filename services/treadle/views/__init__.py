"""A state as pages of rows, for the commands and the gateway. No row holds a value of `env`."""

from treadle.views.fleet import labels, nodes, queues, summary
from treadle.views.rows import (
    AppRow,
    ContainerRow,
    DemandRow,
    LabelRow,
    NodeRow,
    Page,
    QueueRow,
    RequestRow,
    Summary,
    Used,
)
from treadle.views.work import app, apps, containers, demand, requests

__all__ = [
    "AppRow",
    "ContainerRow",
    "DemandRow",
    "LabelRow",
    "NodeRow",
    "Page",
    "QueueRow",
    "RequestRow",
    "Summary",
    "Used",
    "app",
    "apps",
    "containers",
    "demand",
    "labels",
    "nodes",
    "queues",
    "requests",
    "summary",
]
