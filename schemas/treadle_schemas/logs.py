"""What an agent's processes print, on the topic `logs`, keyed by container."""

from typing import Literal

from msgspec import Struct

Stream = Literal["stdout", "stderr"]


class Log(Struct, tag="log", kw_only=True, omit_defaults=True, gc=False):
    """A piece of one container's output: `text` if it is UTF-8, else `data`.

    `offset` counts the stream's bytes before this piece. A piece may come twice after a restart of the agent, and a
    jump in `offset` means that output was not kept. A container's final record has `last`, and no output.
    """

    time: float
    container: str
    app: str
    request: str
    index: int
    attempt: int
    node: str
    stream: Stream | None = None
    offset: int = 0
    text: str = ""
    data: bytes = b""
    last: bool = False

    @property
    def content(self) -> bytes:
        return self.data or self.text.encode()
