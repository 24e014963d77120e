"""How a reader hears of another process's commit at once, without polling.

Every open bus listens on a named pipe in one folder. After a commit the writer sends one byte for each changed topic
to every pipe. This is only a hint: readers also look by themselves now and then, so a lost ring costs a little time.
"""

import asyncio
import errno
import os
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from treadle_schemas.topics import ALL


class Bell:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = folder
        self._path = folder / uuid.uuid4().hex
        self._listeners: defaultdict[int, set[asyncio.Event]] = defaultdict(set)
        # A pipe that nobody has open counts as left behind, so it stays hidden until it is open.
        hidden = self._path.with_name("." + self._path.name)
        os.mkfifo(hidden, 0o600)
        self._pipe = os.open(hidden, os.O_RDWR | os.O_NONBLOCK)
        hidden.rename(self._path)
        asyncio.get_running_loop().add_reader(self._pipe, self._hear)

    @contextmanager
    def listening(self, topic: str) -> Iterator[asyncio.Event]:
        listeners, rung = self._listeners[ALL.index(topic)], asyncio.Event()
        listeners.add(rung)
        try:
            yield rung
        finally:
            listeners.remove(rung)

    def ring(self, topics: Iterable[str]) -> None:
        changed = bytes(map(ALL.index, topics))
        with suppress(OSError), os.scandir(self._folder) as entries:
            for entry in entries:
                if not entry.name.startswith("."):
                    _write(entry.path, changed)

    def _hear(self) -> None:
        for topic in set(os.read(self._pipe, 65536)):
            for rung in self._listeners[topic]:
                rung.set()

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._pipe)
        self._path.unlink(missing_ok=True)
        os.close(self._pipe)


def _write(path: str, changed: bytes) -> None:
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, changed)
        finally:
            os.close(pipe)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its process was killed.
            Path(path).unlink(missing_ok=True)
