"""The store's file: where it is, its format, and the lock that makes one process its writer."""

import asyncio
import fcntl
import hashlib
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Final, TypeAlias

import aiosqlite

from treadle.bus import Bus
from treadle.errors import TreadleError
from treadle.home import home
from treadle.projection.sources import HISTORY_VIEW

FORMAT: Final = 1
LOCK_POLL_SECONDS: Final = 0.01
_BUNDLE: Final = 64
_APPLICATION_ID: Final = int.from_bytes(b"Trda")

Batch: TypeAlias = dict[str, list[tuple[Any, ...]]]
"""Statements, in order, each with its rows."""


def store_path(bus: Bus) -> Path:
    return home() / "audit" / f"{bus.cluster}-{hashlib.sha256(bus.url.encode()).hexdigest()[:8]}.db"


def _bundled(sql: str, rows: Sequence[Sequence[Any]]) -> list[tuple[str, Sequence[Sequence[Any]]]]:
    """A plain insert takes many rows in one statement, which spares SQLite opening its indexes for each."""
    _, is_insert, row = sql.partition(" VALUES ")
    if not is_insert or " ON CONFLICT " in row:
        return [(sql, rows)]
    whole = len(rows) - len(rows) % _BUNDLE
    bundles = [list(chain.from_iterable(rows[start : start + _BUNDLE])) for start in range(0, whole, _BUNDLE)]
    return [(sql + f", {row}" * (_BUNDLE - 1), bundles), (sql, rows[whole:])]


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._open = AsyncExitStack()

    async def open(self) -> None:
        with self._explained():
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            self._lock = self._open.enter_context(self.path.with_suffix(".lock").open("a"))
            # Readers must see no transaction that is under way, so they have their own connection.
            self._reader, self._writer = [
                await self._open.enter_async_context(aiosqlite.connect(self.path, timeout=30, isolation_level=None))
                for _ in range(2)
            ]
            while not await self._is_made():
                await self._make()
            await self._writer.executescript("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536")
            await self._writer.executescript("PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 0")

    async def close(self) -> None:
        await self._open.aclose()

    async def _is_made(self) -> bool:
        [(application, version)] = await self.read("SELECT * FROM pragma_application_id, pragma_user_version")
        if application not in (0, _APPLICATION_ID):
            raise TreadleError(f"{self.path}: this SQLite file is not an audit store; move it away")
        if version > FORMAT:
            raise TreadleError(
                f"{self.path}: the audit store has format {version}, and this release reads up to {FORMAT}; "
                "upgrade Treadle"
            )
        return bool(version)

    async def _make(self) -> None:
        if not self.try_lock():
            return await asyncio.sleep(LOCK_POLL_SECONDS)
        try:
            if not await self._is_made():
                tables = Path(__file__).with_name("schema.sql").read_text()
                marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
                await self._writer.executescript(
                    "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;"
                    f"BEGIN IMMEDIATE; {tables} {HISTORY_VIEW}; {marks} COMMIT"
                )
        finally:
            self.unlock()

    def try_lock(self) -> bool:
        """Only the holder writes. The lock goes with its process, however that ends."""
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_UN)

    async def read(self, sql: str, parameters: Sequence[object] | Mapping[str, object] = ()) -> list[Any]:
        with self._explained():
            return list(await self._reader.execute_fetchall(sql, parameters))

    async def write(self, batch: Batch) -> None:
        """All of it or none."""
        with self._explained():
            try:
                await self._writer.execute("BEGIN IMMEDIATE")
                for statement in batch.items():
                    for sql, rows in _bundled(*statement):
                        if rows:
                            await self._writer.executemany(sql, rows)
                await self._writer.commit()
            except BaseException:
                await self._writer.rollback()
                raise

    async def set_aside(self, copy: Path) -> None:
        """Moves what the store holds to another file. This one stays, as others may have it open."""
        with self._explained():
            await self._writer.execute("VACUUM INTO ?", (str(copy),))
        tables = await self.read("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        ours = Path(__file__).with_name("schema.sql").read_text()
        await self.write({f"DELETE FROM {name}": [()] for (name,) in tables if f"CREATE TABLE {name} (" in ours})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TreadleError(f"{self.path}: cannot open the audit store ({error.strerror})") from None
        except sqlite3.Error as error:
            damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)
            fix = "move it away, and it is built anew from the journal" if damaged else "check its disk"
            raise TreadleError(f"{self.path}: the audit store fails ({error}); {fix}") from error
