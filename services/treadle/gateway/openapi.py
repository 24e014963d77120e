"""`GET /openapi.json`: the API's description, generated from the routes and the structs."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, Final

import msgspec
from litestar import Litestar, get
from litestar.di import Provide
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import ControllerRouterHandler

from treadle_schemas.inputs import Input

_INPUT_PREFIX: Final = "input."


def describing(routes: Sequence[ControllerRouterHandler], dependencies: dict[str, Provide]) -> ControllerRouterHandler:
    @cache
    def description() -> dict[str, Any]:
        bearer = Components(security_schemes={"token": SecurityScheme(type="http", scheme="bearer")})
        config = OpenAPIConfig("Treadle", version("treadle"), components=bearer, security=[{"token": []}])
        # An app of its own, because the one that serves must not have Litestar's open pages of documentation.
        app = Litestar(routes, dependencies=dependencies, openapi_config=config, logging_config=None)
        # Litestar writes `int | float` as oneOf, which no whole number meets, as it is both.
        text = msgspec.json.encode(app.openapi_schema.to_schema()).replace(b'"oneOf":', b'"anyOf":')
        described: dict[str, Any] = msgspec.json.decode(text)
        described["paths"]["/healthz"]["get"]["security"] = []
        _add_inputs(described)
        return described

    @get("/openapi.json")
    async def openapi() -> dict[str, Any]:
        return description()

    return openapi


def _add_inputs(described: dict[str, Any]) -> None:
    """The route reads its body as bytes, so that each input of a list gets its own verdict."""
    template = f"#/components/schemas/{_INPUT_PREFIX}{{name}}"
    (one,), components = msgspec.json.schema_components([Input], ref_template=template)
    described["components"]["schemas"] |= {_INPUT_PREFIX + name: schema for name, schema in components.items()}
    body = {"application/json": {"schema": {"anyOf": [one, {"type": "array", "items": one}]}}}
    described["paths"]["/v1/events"]["post"]["requestBody"] = {"required": True, "content": body}
