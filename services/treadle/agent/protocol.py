"""What the agent and its keeper say to each other, one JSON object a line. Every order may be repeated."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

SUBMIT_DIR = "TREADLE_SUBMIT_DIR"
"""A variable of a request. If `cwd` equals it, nobody chose that folder, and a node may do without it."""


class Setup(Struct, tag="setup"):
    """What holds for the containers that start from now on."""

    env: dict[str, str]
    cwd: str
    log_limit_bytes: int
    cgroup: str | None


class Start(Struct, tag="start"):
    """Launch this, unless it has a receipt."""

    container: str
    command: tuple[str, ...]
    cwd: str | None
    env: dict[str, str]
    memory: int | None


class Stop(Struct, tag="stop"):
    """SIGTERM now, SIGKILL after `grace` seconds. A repeat can only shorten that."""

    container: str
    grace: float


class Quit(Struct, tag="quit"):
    """Stop everything, and count it as lost."""


class Holding(Struct, tag="holding"):
    """The keeper's greeting."""

    format: int
    containers: list[str]


class Printed(Struct, tag="printed"):
    containers: list[str]


class Ended(Struct, tag="ended"):
    """No process of the container is left. Without an exit code it was lost, or never launched."""

    container: str
    exit_code: int | None


class Usage(Struct, tag="usage"):
    containers: dict[str, dict[str, int | float | str]]


Order = Setup | Start | Stop | Quit
News = Holding | Printed | Ended | Usage
Line = TypeVar("Line")

_ENCODER = msgspec.json.Encoder()


def encode(lines: Iterable[Order | News]) -> bytes:
    return _ENCODER.encode_lines(lines)


class Lines(Generic[Line]):
    """Decodes a stream that arrives in arbitrary pieces."""

    def __init__(self, decoder: msgspec.json.Decoder[Line]) -> None:
        self._decoder = decoder
        self._rest = b""

    def feed(self, data: bytes) -> list[Line]:
        whole, _, self._rest = (self._rest + data).rpartition(b"\n")
        return self._decoder.decode_lines(whole)
