"""Every failure as one kind of JSON object, with the status that tells a caller whether to try again."""

import logging
from typing import Any, Final

from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from litestar.openapi import ResponseSpec
from msgspec import Struct

from treadle.core.values.quantities import Invalid
from treadle.errors import Refused, TreadleError, Unreachable

_log: Final = logging.getLogger(__name__)
_CODES: Final = {401: "unauthorized", 403: "forbidden", 404: "not_found", 410: "gone", 413: "limit", 503: "unavailable"}


class Problem(Struct, tag="error", omit_defaults=True):
    """A failure of the call itself. An input that the scheduler refuses is a `rejected` instead."""

    code: str
    message: str
    field: str | None = None


def problems(meanings: dict[int, str] | None = None) -> dict[int, ResponseSpec]:
    """For the API's description: these failures, and those that any route may have."""
    common = {400: "A parameter is wrong", 401: "No valid token", 503: "A service does not answer; try again"}
    return {
        status: ResponseSpec(Problem, description=meaning, generate_examples=False)
        for status, meaning in (common | (meanings or {})).items()
    }


def to_response(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    field, headers = None, None
    match error:
        case ValidationException(extra=[{"key": field, "message": fault}, *_]):
            status, message = 400, f"{field}: {fault}"
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers
        case Invalid():
            status, message, field = 404 if error.code == "not_found" else 400, str(error), error.field
        case Refused():
            status, message = 404, str(error)
        case Unreachable():
            status, message, headers = 503, str(error), {"Retry-After": "1"}
        case TreadleError():
            status, message = 503, str(error)
        case _:
            _log.error("%s %r failed", request.method, request.url.path, exc_info=error)
            return Response(Problem("internal", "the gateway failed; its log says why"), status_code=500)
    return Response(Problem(_CODES.get(status, "invalid"), message, field), status_code=status, headers=headers)
