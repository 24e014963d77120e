"""The records of `usage`: what heartbeats reported of each container, summed over a window."""

from typing import Final

from msgspec import Struct

FORMAT: Final = 1


class Sums(Struct, gc=False):
    """`cpu` and `memory` are sums over the `samples`, in cores and bytes; divide for the means."""

    samples: int = 0
    cpu: float = 0
    cpu_peak: float = 0
    memory: float = 0
    memory_peak: float = 0


class Window(Struct, tag="usage", gc=False):
    """One node's heartbeats from `start` to `end`, on one `partition` of `heartbeats` and up to `offset`.

    A window is published again as it grows. Of those with one node, partition and start, the highest offset counts.
    A window of many containers comes in several records.
    """

    format: int
    node: str
    partition: int
    start: float
    end: float
    offset: int
    containers: dict[str, Sums]
