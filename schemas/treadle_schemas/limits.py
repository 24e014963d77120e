"""How large an input may be. Past a limit it is rejected, with the code `limit` where the schema cannot say so."""

from typing import Final

RECORD_BYTES: Final = 256 * 1024
LARGE_RECORD_BYTES: Final = 768 * 1024
"""For a heartbeat or a configuration."""
NAME_CHARS: Final = 256
NOTE_CHARS: Final = 4096
NODE_NAME_BYTES: Final = 128
"""A gang's `peers` lists every member's address or node, and must fit in one record."""
GANG_SIZE: Final = 4096
COUNT: Final = 1_000_000_000
LABELS_ON_A_NODE: Final = 512
RESOURCE_NAMES: Final = 64
GPUS_ON_A_NODE: Final = 1024
AMOUNT: Final = 2**53
EXPRESSION_CHARS: Final = 16_384
EXPRESSION_DEPTH: Final = 64
QUEUES: Final = 10_000
QUEUE_DEPTH: Final = 16
LIVE_REQUESTS: Final = 5_000_000
NODES: Final = 200_000
PLAN_HORIZON_MS: Final = 5 * 365 * 86_400_000
"""A reservation's first window, and a maintenance window, end at most so far from now."""
STAGES: Final = 64
STAGES_IN_THE_PLAN: Final = 20_000
RESERVED_CONTAINERS: Final = 100_000
"""In one reservation."""
SHORTEST_PERIOD_MS: Final = 1000
MAINTENANCE_WINDOWS_ON_A_NODE: Final = 64
DURATION_MS: Final = 100 * 365 * 86_400_000
