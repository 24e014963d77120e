"""The agent's end of the socket to its keeper, which it starts if none is running."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from treadle.agent import protocol
from treadle.agent.folder import Folder
from treadle.agent.protocol import Lines, News, Order

_NEWS: msgspec.json.Decoder[News] = msgspec.json.Decoder(News)


def inherited_env() -> dict[str, str]:
    """The agent's environment without Treadle's own variables, among which are its bus credentials and token."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("TREADLE_") and (name + value).encode(errors="ignore").decode() == name + value
    }


class Link:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._lines = Lines(_NEWS)

    async def open(self) -> None:
        self.close()
        if self._process:
            self._process.poll()
        connection = socket.socket(socket.AF_UNIX)
        with _short_path(self._folder) as path:
            try:
                connection.connect(path)
            except (FileNotFoundError, ConnectionRefusedError):
                self._start_keeper(path, connection)
        self._lines = Lines(_NEWS)
        self._streams = await asyncio.open_unix_connection(sock=connection)

    def _start_keeper(self, path: str, connection: socket.socket) -> None:
        with suppress(FileNotFoundError):
            os.unlink(path)
        with socket.socket(socket.AF_UNIX) as listener, open(self._folder.path / "keeper.log", "ab") as log:
            listener.bind(path)
            listener.listen()
            connection.connect(path)  # First, so that the keeper never waits for an agent that has died meanwhile.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "treadle.agent.keeper", self._folder.path, str(listener.fileno())],
                env=inherited_env(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )

    def send(self, orders: Iterable[Order]) -> None:
        """What a dead keeper misses is sent again to the next."""
        if self._streams and not self._streams[1].is_closing() and (data := protocol.encode(orders)):
            self._streams[1].write(data)

    async def receive(self) -> list[News] | None:
        """None if the keeper is gone."""
        assert self._streams
        with suppress(ConnectionError):
            if data := await self._streams[0].read(1 << 20):
                return self._lines.feed(data)
        return None

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None


@contextmanager
def _short_path(folder: Folder) -> Iterator[str]:
    """A socket's path may have about a hundred bytes, which a data folder easily exceeds."""
    descriptor = os.open(folder.path, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/socket" if sys.platform == "linux" else str(folder.path / "socket")
    finally:
        os.close(descriptor)
