"""A node's files. The agent and its keeper share them."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Final
from urllib.parse import quote

import msgspec

FORMAT: Final = 1
"""Of everything in the folder, and of what the agent and the keeper say to each other."""


class Receipt(msgspec.Struct, omit_defaults=True):
    """Proof that a container was launched. Its file is made first, so that nothing is ever launched twice."""

    format: int
    pid: int | None = None
    exit_code: int | None = None


def file_name(name: str) -> str:
    """Any name from the bus as one harmless path component."""
    return quote(name, safe="").replace(".", "%2E")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / "state.json"
        self.receipts = path / "receipts"
        self.logs = path / "logs"
        self.work = path / "work"

    def create(self) -> None:
        for path in (self.receipts, self.logs, self.work):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def receipt(self, container: str) -> str:
        return f"{self.receipts}/{file_name(container)}"

    def log(self, container: str) -> str:
        return f"{self.logs}/{file_name(container)}"

    def read_receipt(self, container: str) -> Receipt | None:
        """The last whole line counts."""
        try:
            with open(self.receipt(container), "rb") as file:
                lines = file.read().split(b"\n")[:-1]
        except FileNotFoundError:
            return None
        with suppress(IndexError, msgspec.DecodeError):
            return msgspec.json.decode(lines[-1], type=Receipt)
        return Receipt(FORMAT)

    def add_to_receipt(self, container: str, receipt: Receipt) -> None:
        # No fsync: after a power cut the node has a new `boot`, and all its containers count as lost.
        descriptor = os.open(self.receipt(container), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, msgspec.json.encode(receipt) + b"\n")
        finally:
            os.close(descriptor)

    def drop_receipt(self, container: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.receipt(container))
