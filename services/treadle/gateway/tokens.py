"""Who may use the gateway. A token is a secret with a name, and the audit shows that name."""

import hmac
import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from treadle.errors import TreadleError
from treadle.files import read_text
from treadle.home import home

_MOST_BYTES: Final = 4096
_SECRET: Final = re.compile(r"[!-~]+")


class Token(msgspec.Struct, frozen=True):
    name: str
    secret: str
    writes: bool


class Tokens:
    """`admin`, `reader`, and one that may write for each file in the folder `tokens`."""

    def __init__(self) -> None:
        folder = home()
        self.admin = Token("admin", _given_or_made("TREADLE_TOKEN", folder / "token"), writes=True)
        reader = Token("reader", _given_or_made("TREADLE_READ_TOKEN", folder / "read-token"), writes=False)
        named = [Token(path.name, _read(path), writes=True) for path in sorted(folder.glob("tokens/[!.]*"))]
        by_secret: dict[str, Token] = {}
        for token in (self.admin, reader, *named):
            if (twin := by_secret.setdefault(token.secret, token)) is not token:
                raise TreadleError(f'the tokens "{twin.name}" and "{token.name}" are the same; change one')
        self._all = list(by_secret.values())

    def find(self, secret: bytes) -> Token | None:
        found = [token for token in self._all if hmac.compare_digest(token.secret.encode(), secret)]
        return found[0] if found else None


def _given_or_made(variable: str, path: Path) -> str:
    if given := os.environ.get(variable):
        return _checked(given, variable)
    if not path.exists():
        # A link appears whole or not at all, so two gateways that start together agree.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as file, suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=file, flush=True)
            os.fsync(file.fileno())
            os.link(file.name, path)
    return _read(path)


def _read(path: Path) -> str:
    return _checked(read_text(path, _MOST_BYTES), str(path))


def _checked(text: str, place: str) -> str:
    if not _SECRET.fullmatch(secret := text.strip()):
        raise TreadleError(f"{place}: a token is one word of ASCII characters; make one with `openssl rand -hex 32`")
    return secret
