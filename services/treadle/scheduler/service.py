"""A scheduler's life: follow the journal, lead when nobody does, and start afresh when a commit fails."""

import asyncio
import gc
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, Final
from zlib import crc32

from treadle.bus import Bus, BusDown, PositionExpired
from treadle.journal import Beat, Follower, Trimmed
from treadle.scheduler.clock import Clock
from treadle.scheduler.election import wait_for_vacancy
from treadle.scheduler.intake import Intake
from treadle.scheduler.leader import Leader
from treadle.scheduler.outbox import Outbox
from treadle.scheduler.recorder import Recorder
from treadle.scheduler.snapshotting import keep_snapshots, write_in_child
from treadle_schemas.journal import FORMAT

log = logging.getLogger(__package__)

HANDOVER_SECONDS: Final = 5
RETRY_SECONDS: Final = 0.5
DRIFT_WARNING_SECONDS: Final = 60


async def serve(bus: Bus, *, leading: asyncio.Event | None = None, accepted_gaps: Collection[str] = ()) -> None:
    """Be one of the cluster's schedulers until cancelled. Raises `TreadleError` if a person must act."""
    thresholds = gc.get_threshold()
    # A full collection stops the world for a second a million containers, and finds nothing: what ends is not in a
    # cycle. Only a whole state is, so there is one collection when a state is dropped.
    gc.set_threshold(50_000, 10, 2**30)
    try:
        await Scheduler(bus, leading or asyncio.Event(), accepted_gaps).run()
    finally:
        gc.set_threshold(*thresholds)


@dataclass
class Scheduler:
    """All that it needs of the world is given here, so that it also runs on simulated time."""

    bus: Bus
    leading: asyncio.Event = field(default_factory=asyncio.Event)
    accepted_gaps: Collection[str] = ()
    name: str = field(default_factory=lambda: f"{socket.gethostname()}:{os.getpid()}")
    clock: Clock = field(default_factory=Clock)
    write_snapshot: Callable[[Bus], Awaitable[object]] = write_in_child
    _rest_until: float = field(default=0, init=False)

    async def run(self) -> None:
        newcomer, complaint = True, None
        while True:
            try:
                await self.bus.check_retention()
                await self._stand_and_lead(newcomer)
            except (BusDown, PositionExpired) as error:
                earlier, complaint = complaint, str(error)
                if self.leading.is_set():
                    log.warning("no longer leading: %s", complaint)
                elif complaint != earlier:
                    log.warning("not leading: %s", complaint)
            finally:
                self.leading.clear()
            newcomer = False
            await asyncio.sleep(RETRY_SECONDS)
            gc.collect()  # Not sooner: until this task has waited, the error's traceback holds the old state.

    async def _stand_and_lead(self, newcomer: bool) -> None:
        async with await Follower.latest(self.bus) as follower:
            try:
                last = await _first(self._stand(newcomer), follower.follow())
            except Trimmed:
                raise BusDown("the journal was trimmed past this standby") from None
            await self._lead(follower, last)

    async def _stand(self, newcomer: bool) -> Beat | None:
        await asyncio.sleep(max(0, self._rest_until - self.clock.steady()))
        jitter = crc32(f"{self.name} {self.clock.now_ms()}".encode()) / 2**32
        return await wait_for_vacancy(self.bus, self.clock, jitter, newcomer)

    async def _lead(self, follower: Follower, last: Beat | None) -> None:
        """Fence first: only then does the journal's end stand still."""
        async with AsyncExitStack() as stack:
            writer = await self.bus.fence()
            stack.push_async_callback(writer.close)
            beat = Beat(FORMAT, self.name, since_ms=self.clock.now_ms(), positions=last.positions if last else [])
            outbox, intake = Outbox(writer, self.clock, beat), Intake(self.bus, self.clock)
            stack.push_async_callback(intake.close)
            committing = asyncio.create_task(outbox.run())
            stack.push_async_callback(self._hand_over, outbox, committing)
            await _first(self._take_over(follower, intake, outbox), _outcome(committing))

    async def _take_over(self, follower: Follower, intake: Intake, outbox: Outbox) -> None:
        await follower.catch_up()
        await follower.close()
        self.clock.not_before(follower.state.now_ms)
        recorder = Recorder(self.bus, self.clock, outbox, follower)
        leader = Leader(intake, recorder, outbox, self.clock)
        try:
            await leader.start(self.accepted_gaps)
            await outbox.flush()
            self._announce(recorder)
            await _first(leader.run(), keep_snapshots(self.bus, recorder, self.write_snapshot))
        finally:
            self._rest_until = recorder.rest_until

    def _announce(self, recorder: Recorder) -> None:
        self.leading.set()
        sizes = f"nodes: {len(recorder.state.nodes.by_name):,}, containers: {len(recorder.state.containers):,}"
        log.info("leading as %s after entry %d (%s)", self.name, recorder.sequence, sizes)
        if abs(drift := self.clock.now_ms() / 1000 - self.clock.wall()) > DRIFT_WARNING_SECONDS:
            log.warning("the cluster's time differs from this machine's clock by %+.0f s", drift)

    async def _hand_over(self, outbox: Outbox, committing: asyncio.Task[None]) -> None:
        outbox.resign()
        try:
            await asyncio.wait([committing], timeout=HANDOVER_SECONDS)
        finally:
            await _end([committing])
        if self.leading.is_set() and not committing.cancelled() and not committing.exception():
            log.info("resigned after entry %d", outbox.beat.sequence)


async def _outcome(task: asyncio.Task[None]) -> None:
    """Wait for a task, and leave it running if the wait is cancelled."""
    await asyncio.wait([task])
    task.result()


async def _first(*jobs: Coroutine[Any, Any, Any]) -> Any:
    """Run the jobs until one ends, and end as it did."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await _end(tasks)
    return [task.result() for task in tasks if not task.cancelled()][0]  # noqa: RUF015 (any that failed must raise)


async def _end(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
