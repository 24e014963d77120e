"""The only way in which anything leaves `journal` or `snapshots`."""

from treadle.bus import Bus
from treadle.errors import Refused
from treadle.journal import snapshots
from treadle.journal.entries import JOURNAL
from treadle_schemas.journal import Manifest


async def trim(bus: Bus, *, before_ms: int | None = None, dry_run: bool = False) -> Manifest:
    """Delete what precedes the older of two good snapshots, and no entry from `before_ms` on. Returns that snapshot."""
    good: list[Manifest] = []
    async for manifest, offset in snapshots.manifests(bus):
        if good and (
            manifest.sequence >= good[0].sequence or (before_ms is not None and manifest.time_ms >= before_ms)
        ):
            continue
        if await snapshots.load(bus, manifest, offset):
            good.append(manifest)
        if len(good) == 2:
            if not dry_run:
                first = min(kept.first_offset for kept in good)
                await bus.trim({JOURNAL: manifest.journal_offset, snapshots.SNAPSHOTS: first})
            return manifest
    older = "" if before_ms is None else ", one of them from before that time"
    raise Refused(
        f"nothing was trimmed: it takes two good snapshots{older}, and there {'is one' if good else 'are none'}; "
        "the scheduler writes them as the journal grows, and `treadle snapshot` writes one now"
    )
