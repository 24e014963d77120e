"""Going on from a snapshot, where the entries before it were trimmed before the store had read them."""

import logging

from treadle.bus import Bus
from treadle.journal import Bookmark, Follower, Trimmed
from treadle.projection import rows
from treadle.projection.database import Batch, Database
from treadle.projection.past import Past
from treadle.projection.recorder import Recorder
from treadle.projection.sources import BLOCK_BITS

log = logging.getLogger(__package__)

_OPEN = """
SELECT 1, c.number, app, queue FROM containers c JOIN requests r ON r.number = request JOIN specs USING (spec)
WHERE ended IS NULL
UNION ALL SELECT 0, number, app, queue FROM requests JOIN specs USING (spec) WHERE finished IS NULL
"""


async def adopt(bus: Bus, database: Database, after: Bookmark, step: int) -> tuple[Batch, Bookmark, int]:
    """The rows that bridge the gap, the place where the journal goes on, and the last step."""
    async with await Follower.oldest(bus) as follower:
        state, bookmark = follower.state, follower.bookmark
    if bookmark.sequence <= after.sequence:
        raise Trimmed(f"journal: entry {after.sequence + 1} was trimmed, and no good snapshot takes its place")
    log.warning(
        "entries %d to %d were trimmed; the audit goes on from a snapshot", after.sequence + 1, bookmark.sequence
    )
    requests = {request.number: request for app in state.apps.values() for request in app.requests.values()}
    for request in requests.values():
        rows.hide_env(request.accepted)

    # What was open in the store and is gone from the snapshot has ended, nobody knows when or how.
    closed: Batch = {rows.END_CONTAINER: [], rows.END_REQUEST: []}
    mentions: set[tuple[str, int]] = set()
    for is_container, number, app, queue in await database.read(_OPEN):
        if f"c{number}" not in state.containers if is_container else number not in requests:
            step += 1
            outcome = ("unknown", None, 0, "") if is_container else ("unknown", None)
            closed[rows.END_CONTAINER if is_container else rows.END_REQUEST].append(
                (step, state.now_ms, *outcome, number)
            )
            parents = [queue.rsplit(".", depth)[0] for depth in range(queue.count(".") + 1)]
            mentions.update((name, step >> BLOCK_BITS) for name in (app, *parents))

    recorder = Recorder(state, step, {})
    recorder.event("gap", {"first": after.sequence + 1, "last": bookmark.sequence})
    for node in state.nodes.by_name.values():
        recorder.add_node(node)
    for number in sorted(requests):
        recorder.add_request(requests[number])
    for id in state.containers:
        recorder.add_container(id)
    recorder.note_queues()
    recorder.end_entry(bookmark.sequence, None)
    batch = recorder.take() | closed | {"INSERT OR IGNORE INTO mentions (name, block) VALUES (?, ?)": list(mentions)}
    Past(database, state, 0, 0).checkpoint(batch, bookmark.sequence, recorder.step, lasting=True)
    return batch, bookmark, recorder.step
