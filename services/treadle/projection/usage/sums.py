"""Windows into the store, where each container has one running sum. No repeat of a window can skew it."""

from collections.abc import Iterable
from typing import Any, Final

import msgspec

from treadle.bus import Record
from treadle.errors import TreadleError
from treadle_schemas.usage import FORMAT, Window

ADD_USAGE: Final = """
INSERT INTO usage_sums VALUES (?1, ?2, ?4, ?5, ?7, ?6, ?8, ?3, ?4, ?5, ?7) ON CONFLICT DO UPDATE SET
    samples = samples + ?4 - open_samples * (open_start = ?3),
    cpu = cpu + ?5 - open_cpu * (open_start = ?3),
    memory = memory + ?7 - open_memory * (open_start = ?3),
    cpu_peak = max(cpu_peak, ?6),
    memory_peak = max(memory_peak, ?8),
    open_start = ?3, open_samples = ?4, open_cpu = ?5, open_memory = ?7
WHERE (?3, ?4) > (open_start, open_samples)
"""

_WINDOW: Final = msgspec.json.Decoder(Window)


def usage_rows(records: Iterable[Record]) -> list[tuple[Any, ...]]:
    rows = []
    for record in records:
        try:
            window = _WINDOW.decode(record.value)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            continue
        if window.format > FORMAT:
            raise TreadleError(
                f"usage, offset {record.offset}: has format {window.format}, and this release reads up to {FORMAT}; "
                "upgrade Treadle"
            )
        for id, sums in window.containers.items():
            if 0 < sums.samples < 2**32 and 0 <= window.partition < 2**32:
                rows.append((id, window.partition, window.start, *msgspec.structs.astuple(sums)))
    return rows
