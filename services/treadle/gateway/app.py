"""All routes, and which of them need a token."""

from importlib.resources import files
from mimetypes import guess_type
from typing import Final

from litestar import Litestar, Response, Router, get
from litestar.datastructures import State
from litestar.di import Provide
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

from treadle.client import Client
from treadle.gateway import audit, listings, overview
from treadle.gateway.access import Bearer
from treadle.gateway.events import events
from treadle.gateway.metrics import Metrics, scrape
from treadle.gateway.mirror import Mirror
from treadle.gateway.moments import Moments
from treadle.gateway.openapi import describing
from treadle.gateway.problems import to_response
from treadle.gateway.stream import stream
from treadle.gateway.tokens import Tokens
from treadle.projection import Store

_PAGE: Final = {file.name: file for file in files("treadle.gateway").joinpath("page").iterdir()}


def make_app(tokens: Tokens, mirror: Mirror, client: Client, store: Store, demo: bool) -> Litestar:
    parts = {"mirror": mirror, "client": client, "moments": Moments(mirror, store), "metrics": Metrics(mirror)}
    dependencies = {name: _provide(part) for name, part in parts.items()}
    api = [events, stream, scrape, overview.cluster, overview.racks, *listings.ROUTES, *audit.ROUTES]
    description = describing([*api, overview.health], dependencies)
    return Litestar(
        [Router("/", route_handlers=[*api, description], middleware=[Bearer]), overview.health, page],
        dependencies=dependencies,
        state=State({"tokens": tokens, "demo": demo}),
        exception_handlers={Exception: to_response},
        openapi_config=None,
        logging_config=None,
    )


def _provide(part: object) -> Provide:
    return Provide(lambda: part, sync_to_thread=False)


@get(["/", "/page/{name:str}"])
async def page(name: FromPath[str] = "index.html") -> Response[bytes]:
    """The page's own files hold nothing of the cluster, and a browser must load them before it can sign in."""
    if name not in _PAGE:
        raise NotFoundException
    return Response(_PAGE[name].read_bytes(), media_type=guess_type(name)[0])
