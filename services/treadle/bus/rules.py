"""What both buses hold to: how long records are kept, how large one may be, and how long a call may take."""

from collections.abc import Mapping, Sequence
from typing import Final

from treadle.bus.interface import MAX_RECORD_BYTES, Message, RecordTooLarge
from treadle_schemas import topics

HOUR: Final = 3600
DAY: Final = 24 * HOUR

KEPT_FOR_EVER: Final = (topics.JOURNAL, topics.SNAPSHOTS)
RETENTION_SECONDS: Final = {
    topics.LEASE: HOUR,
    topics.HEARTBEATS: DAY,
    **dict.fromkeys((topics.ALLOCATIONS, topics.OUTCOMES, topics.LOGS, topics.USAGE), 7 * DAY),
    **dict.fromkeys((topics.CONFIG, topics.LABELS, topics.REQUESTS), 30 * DAY),
}

DEADLINE_SECONDS: Final = 30
"""Losing one of three brokers stalls a write for up to 16 s, and loses nothing."""


def check_sizes(messages: Mapping[str, Sequence[Message]]) -> None:
    for topic, batch in messages.items():
        for key, value in batch:
            # A character takes at most four bytes, so few keys need encoding.
            if len(value) + (4 * len(key) if key else 0) > MAX_RECORD_BYTES:
                size = len(value) + len(key_bytes(key or ""))
                if size > MAX_RECORD_BYTES:
                    raise RecordTooLarge(
                        f"{topic}: a record of {size:,} bytes is over the limit of {MAX_RECORD_BYTES:,}"
                    )


def key_bytes(key: str) -> bytes:
    return key.encode(errors="replace")
