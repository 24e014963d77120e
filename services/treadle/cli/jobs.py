"""From a job file, flags, or both, to checked requests."""

import os
from pathlib import PurePath
from typing import Any

import msgspec

from treadle.agent.protocol import SUBMIT_DIR
from treadle.cli.request_flags import reference
from treadle.client.connection import user_name
from treadle.core.values.expr import parse
from treadle.core.values.quantities import Invalid, container_amounts, duration_ms
from treadle.errors import TreadleError
from treadle.files import name_of, read_toml
from treadle_schemas.decode import explain, suggest
from treadle_schemas.inputs import Request

Table = dict[str, Any]

_SHORT = ("cpu", "memory", "gpu")
_FIELDS = ["requests", *_SHORT, *Request.__struct_fields__]


def from_flags(flags: Table) -> Request:
    return _request({"app": user_name(), **flags}, "")


def from_file(path: str, flags: Table) -> list[Request]:
    """The top level is one request, or holds the defaults of each `[[requests]]` table. Flags beat both."""
    top: Table = read_toml(path, dict)
    if not top:
        raise TreadleError(f"{name_of(path)}: it is empty; a job needs at least `command`")
    tables = top.pop("requests", None) if "requests" in top else top.pop("request", [{}])
    tables = [tables] if isinstance(tables, dict) else tables
    if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
        raise TreadleError(f"{name_of(path)}: requests: write each request under its own [[requests]]")
    # Ids in a file are fixed, so only a new app makes a second submission run again.
    app = _fresh("job" if path == "-" else PurePath(path).name.partition(".")[0])
    requests: dict[tuple[str, str], Request] = {}
    for number, table in enumerate(tables, 1):
        place = f"{name_of(path)}: " + (f"request {number}: " if len(tables) > 1 else "")
        request = _request(_merged({"app": app}, *(_spelled_out(layer, place) for layer in (top, table)), flags), place)
        if requests.setdefault((request.app, request.id), request) is not request:
            raise TreadleError(f'{place}id: "{request.id}" is used twice; give each request its own')
    return _dependencies_first(requests, name_of(path))


def _fresh(name: str) -> str:
    return f"{name[:40] or 'job'}-{os.urandom(4).hex()}"


def _spelled_out(table: Table, place: str) -> Table:
    """Expand the short forms that a job file allows."""
    table = dict(table)
    if unknown := table.keys() - _FIELDS:
        raise TreadleError(f"{place}{min(unknown)}: unknown field; {suggest(min(unknown), _FIELDS)}")
    if isinstance(resources := table.get("resources", {}), dict):
        short = {name: table.pop(name) for name in _SHORT if name in table}
        if twice := short.keys() & resources.keys():
            raise TreadleError(f"{place}{min(twice)}: it is also under `resources`; give it once")
        table["resources"] = resources | short
    if isinstance(table.get("command"), str):
        raise TreadleError(
            f'{place}command: no shell reads it, so write a list: ["python", "a.py"] or ["sh", "-c", "…"]'
        )
    if isinstance(table.get("command"), list):
        table["command"] = [_text(word) for word in table["command"]]
    if isinstance(table.get("env"), dict):
        table["env"] = {name: _text(value) for name, value in table["env"].items()}
    for name in table.keys() & {"app", "id"}:
        table[name] = _text(table[name])
    for name in table.keys() & {"nodes", "racks", "after"}:
        table[name] = table[name] if isinstance(table[name], list) else [table[name]]
    if "after" in table:
        table["after"] = [reference(item) if isinstance(item, str) else item for item in table["after"]]
    return table


def _text(value: object) -> object:
    return msgspec.json.encode(value).decode() if isinstance(value, (int, float)) else value


def _merged(*layers: Table) -> Table:
    merged: Table = {}
    for layer in layers:
        for name, value in layer.items():
            deep = name in ("resources", "env") and isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if deep else value
    return merged


def _request(fields: Table, place: str) -> Request:
    try:
        request = msgspec.convert({"id": "?", "user": user_name(), "resources": {}, **fields}, Request, strict=False)
    except msgspec.ValidationError as error:
        raise TreadleError(place + explain(error, Request).message) from None
    if "id" not in fields:
        request.id = _fresh(PurePath(request.command[0]).name if request.command else "request")
    if request.command or not request.resources:
        request.resources = {"cpu": 1, **request.resources}
    if request.command:
        _locate(request)
    try:
        _check(request)
    except Invalid as error:
        raise TreadleError(f"{place}{error}") from None
    return request


def _locate(request: Request) -> None:
    try:
        if request.cwd is None:
            request.cwd = os.getcwd()
            request.env = {**(request.env or {}), SUBMIT_DIR: request.cwd}
        request.cwd = os.path.abspath(request.cwd)
        request.cwd.encode()
    except (FileNotFoundError, UnicodeEncodeError):
        raise TreadleError("the current folder is gone, or its name is not UTF-8; give --cwd") from None


def _check(request: Request) -> None:
    """What needs no cluster is found before any request of a file is sent."""
    container_amounts(request.resources)
    for field in ("where", "prefer"):
        if (text := getattr(request, field)) is not None:
            parse(text, field)
    for field in ("max_runtime", "grace"):
        duration_ms(getattr(request, field) or 0, field)


def _dependencies_first(requests: dict[tuple[str, str], Request], file: str) -> list[Request]:
    """The scheduler must know a request before one that names it. Otherwise the file's order stays."""
    ordered: dict[tuple[str, str], Request] = {}
    for first in requests:
        path = {first: None}
        while path:
            request = requests[key := next(reversed(path))]
            named = [(other.app or request.app, other.id) for other in request.after] + [
                (request.app, request.owner or "")
            ]
            needed = next((other for other in named if other in requests and other not in ordered), None)
            if needed is None:
                ordered.setdefault(key, request)
                del path[key]
            elif needed in path:
                raise TreadleError(
                    f'{file}: after: "{needed[1]}" waits for itself, through "{request.id}"; break the cycle'
                )
            else:
                path[needed] = None
    return list(ordered.values())
