"""The checks on every call.

The token travels in a header and never in a cookie, so another site cannot make a browser send it.
"""

from typing import Any, Final

from litestar.connection import ASGIConnection
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException
from litestar.handlers import BaseRouteHandler
from litestar.middleware import AbstractAuthenticationMiddleware, AuthenticationResult

from treadle.gateway.tokens import Tokens

Connection = ASGIConnection[Any, Any, Any, Any]

HEADERS: Final = {
    # Trusted Types make the browser refuse any text that the page would hand to its HTML parser.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Bearer(AbstractAuthenticationMiddleware):
    """Sets `request.auth` to the caller's token."""

    async def authenticate_request(self, connection: Connection) -> AuthenticationResult:
        tokens: Tokens = connection.app.state.tokens
        scheme, _, secret = connection.headers.get("Authorization", "").partition(" ")
        token = tokens.find(secret.strip().encode()) if scheme.lower() == "bearer" else None
        if token is None:
            raise NotAuthorizedException(
                "send `Authorization: Bearer TOKEN`; the token is TREADLE_TOKEN, or else in the file `token` "
                "of the gateway's data folder",
                headers={"WWW-Authenticate": "Bearer"},
            )
        return AuthenticationResult(token.name, token)


async def may_write(connection: Connection, _: BaseRouteHandler) -> None:
    if not connection.auth.writes:
        raise PermissionDeniedException("this token may only read; use one that may write")
    if _is_cross_site(connection):
        raise PermissionDeniedException("a page of another site may not write; call from a server or a script")


def _is_cross_site(connection: Connection) -> bool:
    headers = connection.headers
    if site := headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    # Browsers leave that header out on plain HTTP, except to loopback.
    return "Origin" in headers and headers["Origin"].partition("://")[2] != headers.get("Host")
