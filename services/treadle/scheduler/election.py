"""When a standby may take over: once the beats have stopped while the bus and this process were both well."""

import logging
from typing import Final

from treadle.bus import Bus, BusDown
from treadle.journal import Beat
from treadle.journal.lease import BEAT_SECONDS, LEASE, LEASE_SECONDS, last_beat, read_beat
from treadle.scheduler.clock import Clock
from treadle_schemas import topics

log = logging.getLogger(__package__)

JITTER_SECONDS: Final = 0.3
POLL_SECONDS: Final = 0.2
PROBE_DEADLINE_SECONDS: Final = 1.0
SLOW_TURN_SECONDS: Final = 1.0


async def wait_for_vacancy(bus: Bus, clock: Clock, jitter: float, newcomer: bool) -> Beat | None:
    """Return, with the last beat seen, when nobody seems to lead. `jitter`, from 0 to 1, keeps standbys apart.

    A `newcomer` trusts the beats from before it came. One that has just lost the lead does not, since the
    scheduler that took it may not have sent a beat yet.
    """
    ends = await bus.ends(topics.LEASE)
    beat, patience = None, LEASE_SECONDS
    if newcomer:
        last = await last_beat(bus, ends[LEASE])
        if last is None or (beat := read_beat(last)).resigned:
            return beat
        if clock.wall() - last.time > LEASE_SECONDS:
            patience = 1.5 * BEAT_SECONDS  # Long enough to learn that it was only the clocks that differ.
    reader = await bus.reader(ends)
    try:
        announced = None
        quiet_since = turn = clock.steady()
        while True:
            wait = patience + jitter * (JITTER_SECONDS if patience else JITTER_SECONDS / 3)
            if records := await reader.read(min(POLL_SECONDS, max(0, quiet_since + wait - clock.steady()))):
                beat = read_beat(records[-1])
                patience = 0 if beat.resigned else LEASE_SECONDS
                if announced != beat.leader and not beat.resigned:
                    log.info("standing by: %s leads", announced := beat.leader)
            try:
                quiet = not records and reader.reached(await bus.ends(topics.LEASE, timeout=PROBE_DEADLINE_SECONDS))
            except BusDown:
                quiet = False
            slow, turn = clock.steady() - turn > SLOW_TURN_SECONDS, clock.steady()
            if slow or not quiet:
                quiet_since = turn
            elif turn - quiet_since >= wait:
                return beat
    finally:
        await reader.close()
