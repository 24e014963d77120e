"""Commits what was decided, and the leader's beats, while the leader decides on.

Deciding ahead of the commit is safe, because nobody sees a decision before it is committed, commits keep their order,
and the first that fails ends the leadership together with its memory.
"""

import asyncio
from contextlib import suppress
from typing import Final

import msgspec

from treadle.bus import Message, Writer
from treadle.journal import Beat
from treadle.journal.lease import BEAT_SECONDS
from treadle.scheduler.clock import Clock
from treadle_schemas import topics

AHEAD_SECONDS: Final = 0.1
"""How long deciding may go on beside one commit. This bounds the size of a commit, and how late a beat can be."""


class Outbox:
    def __init__(self, writer: Writer, clock: Clock, beat: Beat) -> None:
        self._writer, self._clock = writer, clock
        self.beat = beat
        """The next beat. It is committed together with all that was added before."""
        self._waiting: dict[str, list[Message]] = {}
        self._began = 0.0
        self._committing = False
        self._added, self._progress = asyncio.Event(), asyncio.Event()

    def add(self, messages: dict[str, list[Message]]) -> None:
        """These go into one commit."""
        for topic, more in messages.items():
            if more:
                self._waiting.setdefault(topic, []).extend(more)
        self._added.set()

    def resign(self) -> None:
        """Make `run` commit what waits, tell the standbys, and return."""
        self.beat.resigned = True
        self._added.set()

    async def pace(self) -> None:
        """Let the commit go on, and wait for it if deciding is too far ahead."""
        await asyncio.sleep(0)
        while self._waiting and self._clock.steady() - self._began > AHEAD_SECONDS:
            await self._progress.wait()

    async def flush(self) -> None:
        """Wait until all that was added is committed, and at least one beat."""
        while self._waiting or self._committing or not self.beat.commits:
            await self._progress.wait()

    async def run(self) -> None:
        """Raises `Fenced` if a commit fails."""
        beat, beat_due, resigned = self.beat, self._clock.steady(), False
        while not resigned:
            if not self._added.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(beat_due - self._clock.steady()):
                        await self._added.wait()
            self._added.clear()
            messages, self._waiting = self._waiting, {}
            began = self._began = self._clock.steady()
            resigned = beat.resigned
            if began >= beat_due or resigned or not messages:
                beat.time_ms, beat_due = self._clock.now_ms(), began + BEAT_SECONDS
                messages[topics.LEASE] = [(None, msgspec.msgpack.encode(beat))]
            self._tell(committing=True)
            await self._writer.commit(messages)
            beat.last_commit_seconds = self._clock.steady() - began
            beat.commit_seconds += beat.last_commit_seconds
            beat.commits += 1
            self._tell(committing=False)

    def _tell(self, committing: bool) -> None:
        self._committing = committing
        self._progress.set()
        self._progress.clear()
