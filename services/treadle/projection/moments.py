"""A time, as a place in the store."""

import time
from typing import NamedTuple

from treadle.core.values.quantities import instant_in_words
from treadle.errors import TreadleError
from treadle.projection.database import Database
from treadle.projection.past import Past


class Moment(NamedTuple):
    """`entry` and `step` are the last by then."""

    entry: int
    step: int
    time_ms: int
    is_now: bool

    async def past(self, database: Database) -> Past:
        past = await Past.after(database, self.entry)
        past.state.advance(self.time_ms)  # An idle journal stands still, and the clock does not.
        return past


async def moment(database: Database, at_ms: int | None) -> Moment:
    """None is now."""
    sql = "SELECT entry, step, time_ms FROM entries WHERE time_ms <= ? ORDER BY time_ms DESC, entry DESC LIMIT 1"
    entry, step, time_ms = next(iter(await database.read(sql, (2**62 if at_ms is None else at_ms,))), (0, 0, 0))
    if at_ms is None:
        return Moment(entry, step, max(time_ms, time.time_ns() // 1_000_000), True)
    sql = "SELECT time_ms, facts IS NULL FROM entries WHERE entry > ? ORDER BY entry LIMIT 1"
    for next_ms, is_snapshot in await database.read(sql, (entry,)):
        if is_snapshot and (at_ms > time_ms or not entry):
            raise TreadleError(
                f"{instant_in_words(at_ms)}: that part of the journal was trimmed before the audit store had read it; "
                f"ask about {instant_in_words(next_ms + 999)} or later"
            )
    return Moment(entry, step, at_ms, False)
