"""The gateway's socket. It is bound before the framework is imported, so a bad address is refused at once."""

import errno
import socket
from typing import Final
from urllib.parse import quote

from treadle.errors import TreadleError
from treadle.gateway.tokens import Tokens

LOOPBACK: Final = "127.0.0.1"
DEFAULT_LISTEN: Final = f"{LOOPBACK}:7420"


class Listener:
    def __init__(self, bound: socket.socket, tokens: Tokens) -> None:
        # Connections inherit this. Without it an answer's body may wait 40 ms for its headers to be acknowledged.
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = bound
        self.tokens = tokens
        host, port = bound.getsockname()[:2]
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @property
    def link(self) -> str:
        """Signs a browser in. Browsers keep what follows `#` to themselves, so it reaches no proxy's log."""
        return f"{self.url}/#token={quote(self.tokens.admin.secret, safe='')}"


def listen(address: str | None) -> Listener:
    """Bind `HOST:PORT`; without a host, loopback. Without an address: the default port, or else any that is free."""
    host, _, port = (address or DEFAULT_LISTEN).rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise TreadleError(f'--listen: "{address}" has no port from 0 to 65535; write it like {DEFAULT_LISTEN}')
    host = host.strip("[]") or LOOPBACK
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    tokens = Tokens()
    try:
        return Listener(socket.create_server((host, int(port)), family=family), tokens)
    except (OSError, TypeError) as error:  # A name that cannot be encoded is a TypeError.
        if address is None and isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            return listen(f"{LOOPBACK}:0")
        fault = str(getattr(error, "strerror", error)).partition(" (while")[0].lower()
        raise TreadleError(f"--listen: cannot listen on {host}:{port} ({fault}); choose another address") from None
