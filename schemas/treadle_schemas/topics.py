"""The topics, without the cluster's prefix."""

from typing import Final

HEARTBEATS: Final = "heartbeats"
LABELS: Final = "labels"
CONFIG: Final = "config"
REQUESTS: Final = "requests"
ALLOCATIONS: Final = "allocations"
OUTCOMES: Final = "outcomes"
LOGS: Final = "logs"
USAGE: Final = "usage"
JOURNAL: Final = "journal"
SNAPSHOTS: Final = "snapshots"
LEASE: Final = "lease"

INPUTS: Final = (CONFIG, HEARTBEATS, LABELS, REQUESTS)
PARTITIONED: Final = (HEARTBEATS, ALLOCATIONS, OUTCOMES, LOGS, USAGE)
SINGLE: Final = (LABELS, CONFIG, REQUESTS, JOURNAL, SNAPSHOTS, LEASE)
ALL: Final = PARTITIONED + SINGLE
