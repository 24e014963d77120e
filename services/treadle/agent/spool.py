"""One stream of a container's output on disk, in numbered segments, of which the oldest go first."""

import os
from contextlib import suppress
from typing import Final

SEGMENT_BYTES: Final = 1 << 20


def _segment(folder: str, stream: str, number: int) -> str:
    return f"{folder}/{stream}.{number:08}"


class Spool:
    """Makes no file until there is output."""

    def __init__(self, folder: str, stream: str, limit_bytes: int) -> None:
        self._folder, self._stream = folder, stream
        self._segments = max(2, limit_bytes // SEGMENT_BYTES)
        self._size = 0
        self._dropped = 0

    def write(self, data: bytes) -> None:
        """A full disk costs output, never the container."""
        note = f"\ntreadle: {self._dropped:,} bytes could not be written to disk\n".encode() if self._dropped else b""
        rest = note + data
        try:
            while rest:
                rest = rest[self._write_some(rest) :]
            self._dropped = 0
        except OSError:
            self._dropped += min(len(rest), len(data))

    def _write_some(self, data: bytes) -> int:
        number, within = divmod(self._size, SEGMENT_BYTES)
        if not within:
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            with suppress(FileNotFoundError):
                os.unlink(_segment(self._folder, self._stream, number - self._segments))
        with open(_segment(self._folder, self._stream, number), "ab" if within else "wb", buffering=0) as file:
            written = file.write(data[: SEGMENT_BYTES - within])
        self._size += written
        return written


def read(folder: str, stream: str, offset: int, most: int) -> tuple[int, bytes]:
    """The first bytes that are kept at or after `offset`, and where they start."""
    number, within = divmod(offset, SEGMENT_BYTES)
    try:
        with open(_segment(folder, stream, number), "rb", buffering=0) as file:
            return offset, os.pread(file.fileno(), most, within)
    except FileNotFoundError:
        names = os.listdir(folder) if os.path.isdir(folder) else []
        kept = [int(suffix) for name in names if (suffix := name.removeprefix(f"{stream}.")).isdecimal()]
        later = [other for other in kept if other > number]
        return read(folder, stream, min(later) * SEGMENT_BYTES, most) if later else (offset, b"")
