"""The bus file: its tables, its format version, and the two connections to it.

Every write is one statement, and so its own transaction. No cancelled coroutine can leave a transaction open, and a
busy event loop never keeps other processes from writing.
"""

import asyncio
import os
import sqlite3
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Final, TypeAlias

import aiosqlite

from treadle.bus.interface import BusDown, BusError
from treadle.bus.rules import DEADLINE_SECONDS

FORMAT: Final = 1
_APPLICATION_ID: Final = int.from_bytes(b"Trdl")
_CHECKPOINT_BYTES: Final = 4 << 20
_RETRY_SECONDS: Final = 0.001
_TURN_SECONDS: Final = 0.01
_GAP_SECONDS: Final = 2 * _RETRY_SECONDS
_SETTINGS: Final = (
    "journal_mode = WAL",  # which a copy made with VACUUM INTO has lost
    "synchronous = FULL",
    "temp_store = MEMORY",
    "wal_autocheckpoint = 0",
    f"journal_size_limit = {_CHECKPOINT_BYTES}",  # so that the log's size tells when to checkpoint
)

_TABLES: Final = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS clusters (name TEXT PRIMARY KEY, epoch INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS topics (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, start INTEGER NOT NULL DEFAULT 0, stop INTEGER NOT NULL DEFAULT 0
);
-- `records` is a MessagePack array of values; `stop` is the offset after the last of them.
CREATE TABLE IF NOT EXISTS batches (
    id INTEGER PRIMARY KEY, topic INTEGER NOT NULL, stop INTEGER NOT NULL, time REAL NOT NULL, size INTEGER NOT NULL,
    records BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS batches_in_order ON batches (topic, stop, time, size);
CREATE TRIGGER IF NOT EXISTS appended AFTER INSERT ON batches BEGIN
    UPDATE topics SET stop = max(stop, new.stop) WHERE id = new.topic;
END;
CREATE TRIGGER IF NOT EXISTS trimmed AFTER UPDATE OF start ON topics BEGIN
    DELETE FROM batches WHERE topic = new.id AND stop <= new.start;
END;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""

Rows: TypeAlias = list[Any]


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._connections = AsyncExitStack()
        self._writing = asyncio.Lock()
        self._turn_began = self._wrote_at = 0.0

    async def open(self) -> None:
        # Whoever can write the file can run commands. It is opened only to create it: closing a descriptor of an
        # existing one would drop the locks that SQLite holds for this process.
        with suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)
        # When aiosqlite fails to connect, its thread outlives the loop and prints a traceback.
        if not self.path.is_file() or not os.access(self.path, os.R_OK | os.W_OK):
            raise BusError(f"{self.path}: not a file that you may read and write; give --bus another path")
        await self._patiently(self._connect)
        [(application, version, tables)] = await self.read(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if not tables:
            await self._patiently(self._create)
        elif application != _APPLICATION_ID:
            raise BusError(f"{self.path}: this SQLite file is not a Treadle bus; give --bus another path")
        elif version > FORMAT:
            raise BusError(
                f"{self.path}: the bus file has format {version}, and this version of Treadle reads up to {FORMAT}; "
                "upgrade Treadle"
            )
        for setting in _SETTINGS:
            await self.write(f"PRAGMA {setting}")

    async def _connect(self) -> None:
        connect = partial(aiosqlite.connect, self.path, timeout=0, isolation_level=None)
        # Reads have their own connection, so that they do not queue behind a write that waits for the disk.
        self._reader = await self._connections.enter_async_context(connect())
        # A cached statement would hold on to the records that it last wrote.
        self._writer = await self._connections.enter_async_context(connect(cached_statements=0))

    async def _create(self) -> None:
        await self._writer.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;" + _TABLES)

    async def close(self) -> None:
        await self._connections.aclose()

    async def read(self, sql: str, parameters: Sequence[object] = ()) -> Rows:
        return list(await self._patiently(lambda: self._reader.execute_fetchall(sql, parameters)))

    async def write(self, sql: str, parameters: Sequence[object] = ()) -> Rows:
        async def attempt() -> Any:
            async with self._writing:
                await self._take_turns()
                with suppress(OSError, sqlite3.OperationalError):  # If the trouble lasts, the write reports it.
                    if Path(f"{self.path}-wal").stat().st_size > _CHECKPOINT_BYTES:
                        await self._checkpoint()
                rows = await self._writer.execute_fetchall(sql, parameters)
                self._wrote_at = time.monotonic()
                return rows

        return list(await self._patiently(attempt))

    async def _take_turns(self) -> None:
        """SQLite keeps no queue for its lock, so a process that never pauses would shut the scheduler out."""
        now = time.monotonic()
        if now - self._wrote_at > _GAP_SECONDS:
            self._turn_began = now
        elif now - self._turn_began > _TURN_SECONDS:
            await asyncio.sleep(_GAP_SECONDS)
            self._turn_began = time.monotonic()

    async def shrink(self) -> None:
        """Hand free pages back to the file system."""
        async with self._writing:
            # The pragma frees one page a step, and only `executescript` steps it to its end.
            await self._patiently(lambda: self._writer.executescript("PRAGMA incremental_vacuum"))
            await self._patiently(self._checkpoint)

    async def _checkpoint(self) -> None:
        # SQLite up to 3.51.2 can corrupt a file when one connection checkpoints while another writes. So automatic
        # checkpoints are off, and this one runs while we hold the write lock.
        try:
            await self._writer.execute_fetchall("BEGIN IMMEDIATE")
            await self._reader.execute_fetchall("PRAGMA wal_checkpoint(PASSIVE)")
        finally:
            await self._writer.rollback()

    async def _patiently(self, call: Callable[[], Awaitable[Any]]) -> Any:
        """Wait for locks here. SQLite's own wait cannot be cancelled, and its naps miss the gaps between writes."""
        began = time.monotonic()
        while True:
            try:
                return await call()
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code != sqlite3.SQLITE_BUSY or time.monotonic() - began > DEADLINE_SECONDS:
                    raise self._explain(code, error) from error
            await asyncio.sleep(_RETRY_SECONDS if time.monotonic() - began < 1 else 10 * _RETRY_SECONDS)

    def _explain(self, code: int, error: sqlite3.Error) -> Exception:
        match code:
            case sqlite3.SQLITE_BUSY:
                return BusDown(f"{self.path}: another process has held the lock for {DEADLINE_SECONDS} s")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return BusDown(f"{self.path}: {error}; check that the disk has room")
            case sqlite3.SQLITE_NOTADB:
                return BusError(f"{self.path}: this file is not a Treadle bus; give --bus another path")
            case _:
                return BusError(f"{self.path}: {error}")
