"""When a snapshot is due. It is written by a process of its own, from the journal, so the leader never pauses."""

import asyncio
import logging
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Final

from treadle.bus import Bus
from treadle.errors import TreadleError
from treadle.journal.snapshots import manifests
from treadle.scheduler.recorder import Recorder

log = logging.getLogger(__package__)

LEAST_JOURNAL_BYTES = 4 * 1024 * 1024
CHECK_SECONDS = 30.0
LONGEST_PAUSE_SECONDS: Final = 3600


async def keep_snapshots(bus: Bus, recorder: Recorder, write: Callable[[Bus], Awaitable[object]]) -> None:
    """Have one written whenever the journal has grown by twice the size of the last.

    So snapshots take room in proportion to the journal, and the tail that a start must fold in proportion to the state.
    """
    due_at, pause = LEAST_JOURNAL_BYTES, CHECK_SECONDS
    while True:
        await asyncio.sleep(pause)
        if recorder.journal_bytes < due_at:
            continue
        try:
            async with aclosing(manifests(bus)) as found:
                if newest := await anext(found, None):
                    due_at = newest[0].journal_bytes + max(2 * newest[0].size, LEAST_JOURNAL_BYTES)
            if recorder.journal_bytes >= due_at:
                await write(bus)
            pause = CHECK_SECONDS
        except (TreadleError, OSError) as error:
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            log.warning("no snapshot was written: %s", error)


async def write_in_child(bus: Bus) -> None:
    # A session of its own keeps a terminal's Ctrl-C from it, and -P the working folder's modules.
    command = [sys.executable, "-P", "-m", "treadle", "snapshot", "--bus", bus.url, "--cluster", bus.cluster]
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe, start_new_session=True)
    try:
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, child.pid, min(os.nice(0) + 10, 19))
        said, complaint = (text.decode(errors="replace").strip() for text in await child.communicate())
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode:
        raise TreadleError(complaint.rpartition("\n")[2] or f"`treadle snapshot` ended with {child.returncode}")
    log.info("%s", said)
